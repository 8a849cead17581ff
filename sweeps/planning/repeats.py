"""The repeats that a sweep gives each setting: its seeds and folds, and the order in which they run."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

from ..core.errors import Problem, counted, suggest
from ..core.scoring.objective import FOLD, REPEATED
from ..core.scoring.repeats import counted_repeats
from ..core.task import MOST_FOLDS
from ..file.settings import MAX_TRIALS, Settings
from ..own.search_spaces import Choice, Interval, Point, Space, canonical, flatten
from ..policies.names import is_auto, is_off


def with_fold_axis(settings: Settings) -> Settings:
    """Adds the axis that a built-in task's `params.folds` stands for, unless the folds are chosen already."""
    folds = settings.params.get("folds")
    is_count = isinstance(folds, int | float) and folds in range(2, MOST_FOLDS + 1)
    if not is_count or FOLD in settings.space or settings.params.get(FOLD) is not None:
        return settings
    return settings.model_copy(update={"space": settings.space | {FOLD: list(range(int(folds or 0)))}})


class Repeats:
    """The axes of `objective.over` that a space has.

    Every setting runs on all values of those that are lists. A sampler draws from a range like any other.
    """

    def __init__(self, settings: Settings, space: Space) -> None:
        self._settings, is_grid = settings, settings.search.sampler == "grid"
        axes = [axis for axis in space.axes if axis.name in settings.objective.over]
        self._ranges = [axis.name for axis in axes if not isinstance(axis.domain, Choice)]
        self.listed = {
            axis.name: axis.domain.values
            for axis in axes
            if not isinstance(axis.domain, Interval) and (is_grid or axis.name not in self._ranges)
        }
        """The values of each axis that all settings share."""
        self.count = math.prod(map(len, self.listed.values()))
        self.are_raced = self.count > 1 and not (self._ranges or is_off(settings.prune))
        self.forbid_pruning = bool(self._ranges) and is_auto(settings.prune)
        """Without a race, to prune single trials would leave only the lucky ones in a mean."""

    @property
    def settings_to_draw(self) -> int:
        """How many a sampler draws, since `search.trials` counts each repeat."""
        return max(1, (self._settings.search.trials or 1) // self.count)

    @cached_property
    def in_order(self) -> list[Point]:
        """All repeats. Over several axes each differs from the last in all, so that a few show all noise."""
        names = sorted(self.listed, key=lambda name: -len(self.listed[name]))
        values = [self.listed[name] for name in names]
        return (
            [
                {
                    name: own[(step + shift) % len(own)]
                    for name, own, shift in zip(names, values, shifts, strict=True)
                }
                for shifts in itertools.product([0], *(range(len(own)) for own in values[1:]))
                for step in range(len(values[0]))
            ]
            if names
            else [{}]
        )

    def of(self, point: Point) -> list[Point]:
        """The points of all repeats of this one's setting."""
        if self.count == 1:
            return [point]
        points = (point | {name: one[name] for name in one if name in point} for one in self.in_order)
        return list({canonical(one): one for one in points}.values())

    def problems(self) -> Iterator[Problem]:
        """What is wrong with `objective.over`, and what the user should know of the repeats."""
        settings = self._settings
        known = [*settings.space, *flatten(settings.params), *REPEATED]
        for place, name in enumerate(settings.objective.over):
            if name not in known and (settings.space or settings.search.sampler == "grid"):
                cause = f"objective.over names `{name}`, which is no axis"
                yield Problem(cause, suggest(name, known), ("objective", "over", place))
        if self.forbid_pruning:
            cause = f"`{self._ranges[0]}` is a range, so its trials are averaged, and none is raced or pruned"
            yield Problem(cause, "To race them, list the values, as in [0, 1, 2].", kind="note")
        if self.count == 1 or settings.search.sampler == "grid":
            return
        if self.count > MAX_TRIALS:
            cause = f"each setting has {self.count:,} repeats, and a sweep at most {MAX_TRIALS:,} trials"
            yield Problem(cause, "Use fewer values.", ("objective", "over"))
        elif trials := settings.search.trials:
            drawn, repeats = self.settings_to_draw, counted_repeats(self.count, self.listed)
            runs = f"{'up to ' * self.are_raced}{drawn * self.count} runs"
            cause = f"search.trials is {trials}, which makes {counted(drawn, 'setting')} on {repeats}: {runs}"
            yield Problem(cause, f"For each further setting, add {self.count} to it.", kind="notice")
