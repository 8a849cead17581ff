"""Advice for a winner that is at an end of an axis: the `--set` that searches beyond it."""

import contextlib
import itertools
import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import StatisticsError, linear_regression, median
from typing import Any

from ..core.scoring.objective import further_metrics, is_feasible
from ..core.scoring.ranking import Setting
from ..own.search_spaces import canonical
from . import Results, TrialResult, settings_in, show
from .effects import Effect
from .insights import is_number

_EDGE_SHARE = 0.05
_LEAST_LEAD = {Effect.LARGE: 0.01, Effect.SMALL: 0.01, Effect.UNTESTED: 0.1}
"""Over the other values of an axis, as a share of the winner's lead over the median trial."""


@dataclass(frozen=True)
class Edge:
    """An axis whose best value is at one of its ends."""

    axis: str
    side: str
    option: str
    """The `--set` that extends the axis."""


def edges(results: Results, effects: dict[str, Effect]) -> Iterator[Edge]:
    """The axes that matter, and on which the winner has the lowest or the highest value."""
    if not (best := results.best) or results.details.parts:
        return
    for name, written in results.details.manifest.settings.space.items():
        value = best.point.get(name)
        if name.startswith("parallel.") or not (is_number(value) and _matters(results, name, effects)):
            continue
        written = written if isinstance(written, dict) else {"choice": written}
        kind = next(kind for kind in ("choice", "int", "uniform", "loguniform") if kind in written)
        searched = _with_added(results, name, written[kind], is_list=kind == "choice")
        if found := _extended("loguniform" if written.get("log") else kind, searched, value):
            side, values = found
            if not _may_be_feasible(results, name, values[0 if side == "lowest" else -1]):
                continue
            axis = _flow(values) if written.keys() == {"choice"} else _flow(written | {kind: values})
            yield Edge(name, side, f"--set {shlex.quote(f'space.{name}={axis}')}")


def _with_added(results: Results, axis: str, values: Any, is_list: bool) -> Any:
    """A list, or the ends of a range, with the values that `sweep add` has tried beyond it."""
    if not (isinstance(values, list) and all(map(is_number, values))):
        return values
    added = [one.point[axis] for one in results.trials if one.is_added and is_number(one.point.get(axis))]
    whole = sorted([*values, *added])
    return whole if is_list else [whole[0], whole[-1]]


def _matters(results: Results, axis: str, effects: dict[str, Effect]) -> bool:
    if effects.get(axis) not in _LEAST_LEAD:
        return False
    values = sorted({one.point[axis] for one in results.trials if is_number(one.point.get(axis))})
    own = values.index(results.trials[0].point[axis])
    # In a range, near values count as its own.
    reach = len(values) // 5 if axis in results.details.ranges else 0
    near = set(values[max(0, own - reach) : own + reach + 1])
    contenders = [one for one in settings_in(results) if one.can_win]
    costs = [_expected_cost(one, results) for one in contenders]
    completed = (one for one in settings_in(results) if one.completed)  # also those that break a requirement
    far = [one for one in completed if not (is_number(value := one.point.get(axis)) and value in near)]
    lead = min((_expected_cost(one, results) for one in far), default=math.inf) - costs[0]
    return lead > _LEAST_LEAD[effects[axis]] * max(0, median(costs) - costs[0])


def _may_be_feasible(results: Results, axis: str, value: float) -> bool:
    """Whether the winner would meet the requirements there, if their metrics keep their trend."""
    best, *_ = settings = [
        one for one in settings_in(results) if one.completed and is_number(one.point.get(axis))
    ]
    expected = dict(best.metrics)
    for name in expected.keys() & further_metrics(results.objective):
        known = [(one.point[axis], one.metrics[name]) for one in settings if name in one.metrics]
        with contextlib.suppress(StatisticsError):  # all have one value
            expected[name] += linear_regression(*zip(*known, strict=True)).slope * (value - best.point[axis])
    return is_feasible(results.objective, expected)


def _expected_cost(setting: Setting[TrialResult], results: Results) -> float:
    """The mean of a dropped setting is over other repeats than the winner's."""
    why = setting.trials[0].details.dropped
    return results.objective.cost(why.expected) if why and why.expected is not None else setting.costs[0]


def _extended(kind: str, values: Any, best: Any) -> tuple[str, list[Any]] | None:
    if not isinstance(values, list) or not all(map(is_number, values)) or len(set(values)) < 2:
        return None
    if kind == "loguniform" and min(values) <= 0:
        return None
    ordered, scale = sorted(set(values)), math.log if kind == "loguniform" else float
    place = (scale(best) - scale(ordered[0])) / (scale(ordered[-1]) - scale(ordered[0]))
    margin = _EDGE_SHARE if kind.endswith("uniform") else 0
    if margin < place < 1 - margin:
        return None
    inwards = ordered if place <= margin else ordered[::-1]
    end = inwards[0]
    is_geometric = kind == "loguniform" or (kind == "choice" and ordered[0] > 0 and not _is_even(inwards[:3]))
    step = min(10, max(0.1, end / inwards[1])) if is_geometric else 0
    beyond = _rounded(end * step if is_geometric else 2 * end - inwards[1], values)
    beyond = max(beyond, min(ordered[0], 1 if kind == "int" else 0)) if ordered[0] >= 0 else beyond
    beyond = (1 + end) / 2 if kind != "int" and 0.5 <= end < 1 <= beyond else beyond  # a share stays one
    if ordered[0] <= beyond <= ordered[-1] or (beyond == 0 and is_geometric):
        return None
    whole = sorted([*ordered, beyond])
    return "lowest" if place <= margin else "highest", whole if kind == "choice" else [whole[0], whole[-1]]


def _is_even(values: list[Any]) -> bool:
    """Such as 48, 32, 16. Not 1, 2, 3 from its low end, where the next step would give 0."""
    gaps = [abs(later - earlier) for earlier, later in itertools.pairwise(values)]
    return len(gaps) > 1 and math.isclose(*gaps) and 2 * values[0] - values[1] > 1e-9 * values[0]


def _rounded(value: float, like: list[Any]) -> float:
    """As one would write it beside the values that it is `like`: 256, 0.0625, and 8.3e-5 for 8.333e-5."""
    if all(isinstance(one, int) for one in like):
        unit = math.gcd(*like)
        return round(value / unit) * unit if value >= unit else round(value)
    exact = float(f"{value:.4g}")
    return exact if math.isclose(exact, value) else float(f"{value:.2g}")


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_flow(item)}' for name, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return canonical(value) if isinstance(value, str | bool) or float(show(value)) != value else show(value)
