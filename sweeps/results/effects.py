"""Which axes changed a sweep's ranking by more than chance, as far as its trials can show.

Each trial gets a place: the share of the others that were ahead of it, at the last rung that both reached and
on the same dev rows. So pruned and diverged trials count too, and one wild score does not decide. The places
are fitted as a sum of one effect for each axis, and an F-test says whether an axis explains what the others
do not. An effect that two axes have only together is not found.
"""

import enum
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.scoring.objective import Objective
from ..core.state import TrialState
from ..own.search_spaces import canonical
from . import Results, TrialResult
from .insights import differing_settings, is_number, settings_of

_FALSE_DISCOVERIES = 0.05
_LARGE_SHARE = 0.2
_MOST_KNOTS, _MOST_COLUMNS = 7, 100
_END = 100
_FEWEST_SPARE_TRIALS = 3
"""The residual degrees of freedom under which no test is made."""

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class _Curve:
    """A trial's scores, on a scale where lower is better."""

    costs: dict[int, float]
    """By rung, in order."""
    rows: int = 0
    """The size of the sample that those are on, or 0 for the whole dev set."""
    final: float | None = None
    """On the whole set. It is infinite if the trial diverged, and None if it was pruned."""

    @property
    def end(self) -> tuple[int, int]:
        """The rung of its last score, and the rows of that."""
        return (max(self.costs), self.rows) if self.final is None else (_END, 0)

    def cost_at(self, rung: int, rows: int) -> float:
        """Between its rungs it is interpolated. Outside them, and on other rows, it is NaN."""
        if self.final is not None and (self.final == math.inf or (rung, rows) == (_END, 0)):
            return self.final
        if rows != self.rows or not self.costs:
            return math.nan
        return float(np.interp(rung, list(self.costs), list(self.costs.values()), math.nan, math.nan))


class Effect(enum.Enum):
    """How clearly an axis has changed the ranking."""

    LARGE = enum.auto()
    SMALL = enum.auto()
    UNCLEAR = enum.auto()
    """It was tested, and chance would explain what is seen. That does not show it to have no effect."""
    UNTESTED = enum.auto()
    """There are too few trials, or it only ever changed together with other axes."""


def effects(results: Results) -> dict[str, Effect]:
    """The effect of each axis that varies and is not averaged. The one that explains the most comes first."""
    counted = [(one, curve) for one in results.trials if (curve := _curve(one, results.objective))]
    settings = [settings_of(one) for one, _ in counted]
    axes = {name for one, _ in counted for name in one.point} if not results.details.parts else set()
    found = {
        name: _term_where(
            [own.get(name) for own in settings], [name in one.point or name not in axes for one, _ in counted]
        )
        for name in differing_settings(results)
    }
    terms = {name: term for name, term in found.items() if term is not None}
    tests = _tests(_places([curve for _, curve in counted]), terms) if terms else {}
    tests = {name: test for name, test in tests.items() if name not in results.objective.over}
    clear = _discoveries({name: chance for name, (_, chance) in tests.items() if chance is not None})

    def effect(name: str) -> Effect:
        share, chance = tests[name]
        if name in clear:
            return Effect.LARGE if share >= _LARGE_SHARE else Effect.SMALL
        return Effect.UNTESTED if chance is None else Effect.UNCLEAR

    return {name: effect(name) for name in sorted(tests, key=lambda one: (one not in clear, -tests[one][0]))}


def _term_where(values: Sequence[Any], is_active: Sequence[bool]) -> Matrix | None:
    """The term of an axis that exists only in some trials. Among those it sums to 0.

    So it cannot stand in for the axis whose value decides whether it exists.
    """
    own = _term(list(itertools.compress(values, is_active)))
    if own is None:
        return None
    term = np.zeros((len(values), own.shape[1]))
    term[np.array(is_active)] = own - own.mean(0)
    return term


def _term(values: Sequence[Any]) -> Matrix | None:
    """A row for each trial, and a column for each value. Many numbers share a few, as a broken line.

    None for an axis with one value, or with too many that are no numbers.
    """
    numbers = sorted({value for value in values if is_number(value)})
    others = list(dict.fromkeys(canonical(value) for value in values if not is_number(value)))
    knots = len(numbers) if len(numbers) <= _MOST_KNOTS else min(_MOST_KNOTS, max(3, len(values) // 5))
    if not 1 < knots + len(others) <= _MOST_COLUMNS:
        return None
    positions: dict[Any, float] = dict(zip(numbers, np.linspace(0, knots - 1, len(numbers)), strict=True))
    positions |= {name: knots + place for place, name in enumerate(others)}
    own = np.array([positions[value if is_number(value) else canonical(value)] for value in values])
    weights: Matrix = np.maximum(0, 1 - abs(own[:, None] - np.arange(knots + len(others))))
    return weights


def _curve(trial: TrialResult, objective: Objective) -> _Curve | None:
    """None if the trial's state says nothing of its settings' score."""
    if trial.state == TrialState.DIVERGED:
        return _Curve({}, final=math.inf)
    status, rows = trial.details.status, trial.details.rung_rows
    costs = {rung: objective.cost(value) for rung, value in sorted(status.rungs.items())}
    if trial.state == TrialState.COMPLETED and trial.score is not None:
        if (last := status.compared_score if rows else trial.score) is not None:
            costs[_END] = objective.cost(last)
        return _Curve(costs, rows, objective.cost(trial.score))
    return _Curve(costs, rows) if trial.pruned and costs else None


def _places(curves: list[_Curve]) -> Matrix:
    """From 0 to 1. Of two trials with the same score, each is half ahead."""
    ends, ahead, compared = [curve.end for curve in curves], np.zeros(len(curves)), np.zeros(len(curves))
    for end in set(ends):
        costs = np.array([curve.cost_at(*end) for curve in curves])
        reached, stopped = ~np.isnan(costs), np.array([one == end for one in ends])
        for own, others in ((stopped, reached), (reached & ~stopped, stopped)):
            rivals = np.sort(costs[others])
            ahead[own] += (rivals.searchsorted(costs[own]) + rivals.searchsorted(costs[own], "right")) / 2
            compared[own] += len(rivals)
    return ahead / compared


def _tests(places: Matrix, terms: dict[str, Matrix]) -> dict[str, tuple[float, float | None]]:
    """For each axis: the share of the variance that it alone explains, and its p-value if there is one."""
    from scipy.special import fdtrc

    def fit(names: list[str]) -> tuple[float, int]:
        design = np.hstack([np.ones((len(places), 1)), *(terms[name] for name in names)])
        weights, _, rank, _ = np.linalg.lstsq(design, places, rcond=1e-10)
        return float(np.sum((places - design @ weights) ** 2)), int(rank)

    (total, _), (left, rank) = fit([]), fit(list(terms))
    spare, found = len(places) - rank, {}
    for name in terms:
        left_without, rank_without = fit([other for other in terms if other != name])
        gain, used = round(left_without - left, 9), rank - rank_without
        is_testable = used > 0 and spare >= _FEWEST_SPARE_TRIALS
        ratio = max(0.0, gain) / used / max(left / spare, 1e-9) if is_testable else None
        found[name] = gain / max(total, 1e-9), None if ratio is None else float(fdtrc(used, spare, ratio))
    return found


def _discoveries(chances: dict[str, float]) -> list[str]:
    """Benjamini and Hochberg's, since of many axes one would pass a plain test by chance."""
    names = sorted(chances, key=chances.__getitem__)
    while names and chances[names[-1]] > _FALSE_DISCOVERIES * len(names) / len(chances):
        names.pop()
    return names
