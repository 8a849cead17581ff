"""The settings that differ between trials, as the report places them on its plots."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sweeps.results import Results, show
from sweeps.results.insights import differing_settings, is_number, settings_of

_MOST_LISTED = 12
"""Of the numbers of a range. A list of a sweep file may have any length."""


@dataclass(frozen=True)
class Axis:
    name: str
    positions: list[float | None]
    """For each trial: its number, or else the index of its value. None where it does not have the setting."""
    labels: list[str | None]
    ticks: list[tuple[float, str]] | None
    """Each position with its label, in order. None for a range of many numbers."""
    is_numeric: bool
    is_log: bool

    @property
    def varies(self) -> bool:
        return len(set(self.positions)) > 1


def axes_of(results: Results) -> list[Axis]:
    settings = [settings_of(trial) for trial in results.trials]
    return [_axis(name, settings, results.details.ranges.get(name)) for name in differing_settings(results)]


def _axis(name: str, settings: list[dict[str, Any]], is_log_range: bool | None) -> Axis:
    values = {repr(own[name]): own[name] for own in settings if name in own}
    is_numeric = all(is_number(value) and math.isfinite(value) for value in values.values())
    keys = sorted(values, key=lambda key: (0, values[key], "") if is_number(values[key]) else (1, 0, key))
    position = {key: values[key] if is_numeric else place for place, key in enumerate(keys)}
    shown = Counter(show(value) for value in values.values())
    label = {key: key if shown[show(value)] > 1 else show(value) for key, value in values.items()}
    numbers = sorted(set(position.values()))
    is_whole = all(isinstance(number, int) for number in numbers)
    is_listed = is_log_range is None or not is_numeric or (is_whole and len(numbers) <= _MOST_LISTED)
    is_log = is_numeric and numbers[0] > 0 and (_suits_log(numbers) if is_log_range is None else is_log_range)
    own_keys = [repr(own[name]) if name in own else None for own in settings]
    return Axis(
        name,
        [None if key is None else position[key] for key in own_keys],
        [None if key is None else label[key] for key in own_keys],
        list({position[key]: label[key] for key in keys}.items()) if is_listed else None,
        is_numeric,
        is_log,
    )


def _suits_log(numbers: list[float]) -> bool:
    """Whether a log scale spreads a list more evenly, as it does 16, 32, 64."""

    def narrowest(scale: Callable[[float], float]) -> float:
        gaps = [scale(later) - scale(earlier) for earlier, later in itertools.pairwise(numbers)]
        return min(gaps) / (sum(gaps) or 1)

    return len(numbers) > 2 and narrowest(math.log) > narrowest(float)
