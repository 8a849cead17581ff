"""The race over repeats: which settings can still have the best mean, and so get further seeds and folds.

A setting is held against the leader on the repeats that both have run, so a hard fold counts against
neither. Its chance is that of the remaining repeats making up its gap, by Student's t and the noise that all
settings have shown. It is dropped while its chance is small. Nothing is final: all is worked out anew from
the trials as they stand, so a setting comes back if the leader falls off, or after an edit.

A slow start recurs on every repeat, so further pruned trials say little. A setting that has no others has at
least the chance that their curves give it. One whole trial shows how such curves end, and costs one of its n
repeats, so the setting needs only one nth of the usual chance to get that.

Costs are scores on a scale where lower is better.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from ..core.scoring.objective import Objective, is_feasible, shortfalls
from ..core.scoring.outlook import chance_of_winning
from ..core.scoring.ranking import further_costs
from ..core.scoring.repeats import Dropped, mean_metrics
from ..core.state import Pruned, Status, TrialState

Array = NDArray[Any]

_LEAST_FREEDOM = 3
"""With fewer degrees of freedom the noise is unknown: a few rounded scores may differ alike by chance."""
_LARGEST_COST = 1e100
"""Squares of costs stay finite."""


@dataclass(frozen=True)
class _Fit:
    """A table of costs by setting and repeat, as a sum of one effect for each and some noise."""

    means: Array
    """Each setting's expected mean over all repeats, or NaN if it has no cost."""
    variance: float
    freedom: int

    @classmethod
    def of(cls, costs: Array) -> "_Fit":
        """Fits by least squares. Costs that are not known are NaN."""
        known = ~np.isnan(costs)
        own, weights = _row_means(costs), known / np.maximum(1, known.sum(1, keepdims=True))
        centred = np.nan_to_num(costs - own[:, None])
        equations = np.diag(known.sum(0)) - known.T @ weights
        of_repeats, _, rank, _ = np.linalg.lstsq(equations, centred.sum(0), rcond=1e-9)
        means = own - weights @ of_repeats
        freedom = int(known.sum() - known.any(1).sum() - rank)
        squares = np.nansum((costs - means[:, None] - of_repeats) ** 2)
        return cls(means, float(squares) / max(1, freedom), freedom)


@dataclass(frozen=True)
class _Gaps:
    """For each setting, how far it is behind one rival on the repeats that both have."""

    count: Array
    mean: Array
    error: Array
    chance: Array
    """That its mean over all its repeats ends below the rival's. It is 1 where nothing speaks against it."""

    @classmethod
    def of(cls, gaps: Array, planned: Array, variance: float, freedom: Array | int) -> "_Gaps":
        """`variance` is that of one gap. A setting whose own gaps vary more counts by those."""
        count, mean = (~np.isnan(gaps)).sum(1), _row_means(gaps)
        with np.errstate(invalid="ignore", divide="ignore"):
            own = np.nansum((gaps - mean[:, None]) ** 2, axis=1) / np.maximum(1, count - 1)
            error = np.sqrt(np.maximum(variance, own) / count)
            to_come = error * np.sqrt(np.maximum(1, planned - count) / planned)
            chance = stdtr(freedom, -mean / to_come)
        return cls(count, mean, error, np.nan_to_num(chance, nan=1.0))


def _row_means(table: Array) -> Array:
    with np.errstate(invalid="ignore"):
        means: Array = np.nansum(table, axis=1) / (~np.isnan(table)).sum(1)
    return means


@dataclass(frozen=True)
class Standings:
    """A race as it stands."""

    contenders: list[str]
    """The settings that can still win, the likeliest first."""
    dropped: dict[str, Dropped] = field(default_factory=dict)
    untried: frozenset[str] = frozenset()
    """The settings that have no score yet."""
    knows_noise: bool = False


class Race:
    """Holds the results of all settings on all repeats. A setting is known by the id of one of its trials."""

    def __init__(self, objective: Objective, least_chance: float) -> None:
        self._objective, self._least_chance = objective, least_chance
        self._rows: dict[str, int] = {}
        self._columns: dict[str, int] = {}
        self._cells = np.empty((0, 0, 4 + len(objective.also)))
        """By setting and repeat: estimate and chance if it was pruned, shortfall and costs if completed."""
        self._facts = np.empty((0, 3))
        """By setting: its repeats, the share of those that are lost, and whether its means are feasible."""
        self._pruned: dict[tuple[str, str], Status] = {}
        self._best: dict[str, Status] = {}
        """By repeat, its best completed trial."""
        self._completed: dict[str, list[Status]] = {}
        """By setting."""
        self._standings: Standings | None = None

    def update(self, setting: str, trials: Mapping[str, Status]) -> None:
        """Takes in all trials of a setting by their repeat, also those that have not run."""
        objective, row = self._objective, self._row(setting, trials)
        completed = {name: one for name, one in trials.items() if one.state is TrialState.COMPLETED}
        lost = sum(one.is_final and not one.pruned for one in trials.values()) - len(completed)
        can_win = completed and is_feasible(
            objective, mean_metrics([one.metrics for one in completed.values()])
        )
        self._facts[row], self._cells[row] = (len(trials), lost / len(trials), bool(can_win)), math.nan
        self._completed[setting] = list(completed.values())
        for repeat, status in trials.items():
            self._pruned.pop((setting, repeat), None)
            if status.pruned:
                self._pruned[setting, repeat] = status
                self._cells[row, self._columns[repeat], :2] = self._foreseen(setting, repeat, status)
        for repeat, status in completed.items():
            costs = np.array([objective.cost(status.score or 0), *further_costs(status.metrics, objective)])
            missed = sum(shortfalls(objective, status.metrics).values())
            self._cells[row, self._columns[repeat], 2:] = missed, *costs.clip(-_LARGEST_COST, _LARGEST_COST)
            if repeat not in self._best or costs[0] < objective.cost(self._best[repeat].score or 0):
                self._take_best(repeat, status)
        self._standings = None

    def _row(self, setting: str, trials: Mapping[str, Status]) -> int:
        for repeat in trials:
            self._columns.setdefault(repeat, len(self._columns))
        row = self._rows.setdefault(setting, len(self._rows))
        rows, columns = len(self._rows) - len(self._facts), len(self._columns) - self._cells.shape[1]
        if rows or columns:
            self._cells = np.pad(self._cells, ((0, rows), (0, columns), (0, 0)), constant_values=math.nan)
            self._facts = np.pad(self._facts, ((0, rows), (0, 0)))
        return row

    def _take_best(self, repeat: str, best: Status) -> None:
        self._best[repeat] = best
        for (setting, own), status in self._pruned.items():
            if own == repeat:
                foreseen = self._foreseen(setting, repeat, status)
                self._cells[self._rows[setting], self._columns[repeat], :2] = foreseen

    def _foreseen(self, setting: str, repeat: str, status: Status) -> tuple[float, float]:
        """A pruned trial's estimate, and its chance to have beaten the repeat's best. NaN without a best."""
        if not (status.pruned and (best := self._best.get(repeat))):
            return math.nan, math.nan
        estimate = self._estimate(setting, best, status.sample_rows, status.pruned)
        return estimate, chance_of_winning(status, best, self._objective)

    def _estimate(self, setting: str, best: Status, sample_rows: int, pruned: Pruned) -> float:
        """The final cost of a pruned trial, or NaN if no completed one shows how its curve would go on.

        It ends behind the repeat's best by its gap at the rung, less half of what the pruner allowed it. But
        a setting that starts slowly does so on every repeat, so it gains no less than its completed ones did.
        """
        cost = self._objective.cost

        def at_rung(status: Status) -> float:
            rungs = sorted(status.rungs) if status.sample_rows == sample_rows else []
            return (
                cost(float(np.interp(pruned.rung, rungs, [status.rungs[one] for one in rungs])))
                if rungs
                else math.nan
            )

        if math.isnan(bar := at_rung(best)):
            return math.nan
        allowed = 0 if pruned.threshold is None else max(0, cost(pruned.threshold) - bar)
        estimate = cost(best.score or 0) + max(0, cost(pruned.value) - bar - allowed / 2)
        gains = [
            gain
            for one in self._completed[setting]
            if not math.isnan(gain := at_rung(one) - cost(one.score or 0))
        ]
        return min(_LARGEST_COST, estimate, cost(pruned.value) - fmean(gains) if gains else math.inf)

    @property
    def standings(self) -> Standings:
        self._standings = self._standings or self._judged(self._cells)
        return self._standings

    def would_drop(self, setting: str, repeat: str, running: Status, pruned: Pruned) -> bool:
        """Whether the setting would be dropped, if its running trial were pruned so."""
        cells = self._cells.copy()
        foreseen = self._foreseen(setting, repeat, replace(running, pruned=pruned))
        cells[self._rows[setting], self._columns[repeat], :2] = foreseen
        return setting in self._judged(cells).dropped

    def _judged(self, cells: Array) -> Standings:
        names, (planned, lost, can_win) = list(self._rows), self._facts.T
        estimates, by_curves, missed, *tables = np.moveaxis(cells, 2, 0)
        fits = [_Fit.of(table) for table in tables]
        is_estimated = np.isnan(tables[0]) & ~np.isnan(estimates)
        has_completed = ~np.isnan(tables[0]).all(1)
        least = np.where(has_completed, math.nan, _row_means(by_curves))
        needed = self._least_chance / np.where(has_completed, 1, planned)
        tables[0] = np.where(is_estimated, estimates, tables[0])
        means = np.column_stack([_Fit.of(tables[0]).means, *(fit.means for fit in fits[1:])])
        order = np.lexsort((means[:, 0], lost))
        is_out, dropped, freedom = np.zeros(len(names), bool), dict[str, Dropped](), fits[0].freedom
        for rival in _front(order[can_win[order] > 0], means):
            if is_out[rival]:
                continue
            gaps, *further = (
                _Gaps.of(table - table[rival], planned, 2 * fit.variance, fit.freedom)
                for table, fit in zip(tables, fits, strict=True)
            )
            chance = np.fmax(gaps.chance, least)
            is_behind = (chance < needed) & (lost == lost[rival]) & (freedom >= _LEAST_FREEDOM)
            for one in further:
                is_behind &= (one.chance < self._least_chance) | ((one.mean == 0) & (one.error < 1e-12))
            misses = np.where(missed[rival] == 0, missed, math.nan)
            breaks = _Gaps.of(misses, planned, 0, (~np.isnan(misses)).sum(1) - 1)
            is_infeasible = (breaks.chance < self._least_chance) & (can_win == 0) & ~(missed == 0).any(1)
            for row in np.flatnonzero((is_behind | is_infeasible | (lost > lost[rival])) & ~is_out).tolist():
                expected = None if math.isnan(means[row, 0]) else self._objective.cost(float(means[row, 0]))
                if is_behind[row]:
                    evidence = float(chance[row]), float(gaps.mean[row]), float(gaps.error[row]), freedom
                    has_estimates = bool(is_estimated[[row, rival]].any())
                    why = Dropped(
                        "behind", names[rival], int(gaps.count[row]), *evidence, has_estimates, expected
                    )
                elif is_infeasible[row]:
                    why = Dropped("requirement", names[rival], int(breaks.count[row]), expected=expected)
                else:
                    why = Dropped("lost_repeat", names[rival], int(gaps.count[row]), expected=expected)
                is_out[row], dropped[names[row]] = True, why
        untried = frozenset(names[row] for row in np.flatnonzero(np.isnan(means[:, 0])))
        return Standings(
            [names[row] for row in order[~is_out[order]]], dropped, untried, freedom >= _LEAST_FREEDOM
        )


def _front(rows: Array, means: Array) -> Iterator[int]:
    """Those of the `rows` that none before them equals or beats in every objective. With one, the first."""
    while len(rows):
        yield int(rows[0])
        rows = rows[(means[rows] < means[rows[0]]).any(1)]
