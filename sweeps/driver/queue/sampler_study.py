"""The Optuna study in memory from which a sampler learns how trials ended.

It is apart from the pruner's study, which can have only one objective.
"""

import bisect
import copy
import math
from collections.abc import Iterator, Sequence

import optuna
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

from ...core.scoring.objective import BOUNDLESS, UNMEASURED, Objective
from ...core.state import Status
from ...planning.sampling import Drawn
from ...store.journal import constraints, direction, objective_values

_SEEN = (OptunaState.COMPLETE, OptunaState.PRUNED, OptunaState.RUNNING)


class _StoppableStudy(optuna.Study):
    """Optuna's grid and brute-force samplers stop their study after the last point, which `tell` refuses."""

    is_stopped = False

    def stop(self) -> None:
        self.is_stopped = True


class SamplerStudy:
    """A sampler's study, which is told of each trial with all its objectives and requirements."""

    def __init__(self, sampler: BaseSampler, objective: Objective, name: str) -> None:
        self._objective = objective
        directions = [direction(one.mode) for one in (objective, *objective.also)]
        storage = optuna.storages.InMemoryStorage()
        storage.create_new_study(directions, name)
        self.study = _StoppableStudy(name, storage, sampler)
        self._worst_misses: dict[str, float] = {}

    def running_at(self, drawn: Drawn) -> optuna.Trial:
        """A new trial of the study, at a point that is given."""
        self.study.enqueue_trial(drawn[0])
        return self.study.ask(drawn[1])

    def tell(self, asked: optuna.Trial, status: Status, is_own: bool = True) -> None:
        """Tells the study how a trial ended.

        An earlier sweep may not have measured what this one requires, which is not held against it.
        """
        objective, values = self._objective, objective_values(status, self._objective)
        for rung, value in () if objective.also else sorted(status.rungs.items()):
            asked.report(value, rung)
        for name, shortfall in constraints(status, objective).items():
            is_held = is_own or shortfall != UNMEASURED
            asked.set_constraint(name, self._miss(name, shortfall) if is_held else 0)
        if values:
            self.study.tell(asked, values)
        elif status.pruned:
            self.study.tell(asked, state=OptunaState.PRUNED)
        else:
            self.study.tell(asked, state=OptunaState.FAIL)
            if status.has_unusable_settings and asked.params:
                self._add_as_worst(asked)

    def _miss(self, requirement: str, shortfall: float) -> float:
        """One that has no size counts as the worst so far, or at first as the limit missed by all of itself.

        A sampler may fit a model to the misses, in which one of another scale would flatten all the rest.
        """
        if shortfall >= BOUNDLESS:
            return self._worst_misses.get(requirement) or 1.0
        self._worst_misses[requirement] = max(shortfall, self._worst_misses.get(requirement, 0.0))
        return shortfall

    def _add_as_worst(self, asked: optuna.Trial) -> None:
        """Samplers ignore a failed trial and take its settings for untried, so its point is added anew.

        TPE ranks pruned trials after completed ones and by how far they came, so the worst is one that was
        pruned with no value, and breaks every requirement. Other samplers mostly learn from completed ones.
        """
        is_tpe, objective = isinstance(self.study.sampler, TPESampler), self._objective
        worst = optuna.trial.create_trial(
            state=OptunaState.PRUNED if is_tpe else OptunaState.COMPLETE,
            values=None if is_tpe else [one.cost(math.inf) for one in (objective, *objective.also)],
            constraints={text: self._miss(text, UNMEASURED) for text in objective.require},
            params=asked.params,
            distributions=asked.distributions,
        )
        self.study.add_trial(worst)


def pooled(studies: Sequence[optuna.Study], sampler: BaseSampler) -> optuna.Study:
    """Pools the studies of several sweeps for one draw of TPE, each score replaced by its rank.

    Other models or data shift all scores, and with raw ones a sweep that scored better throughout would make
    every new trial look bad. The studies have the same objectives. TPE gives the most weight to the last
    trials, so give ours last.
    """
    pool = optuna.create_study(directions=studies[0].directions, sampler=sampler)
    for study in studies:
        pool.add_trials(_with_places(study))
    return pool


def _with_places(study: optuna.Study) -> Iterator[FrozenTrial]:
    """A place is the share of the finished trials that did better, pruned ones counting as worse."""
    trials = study.get_trials(deepcopy=False, states=_SEEN)
    finished = sum(trial.state.is_finished() for trial in trials)
    signs = [-1 if direction is StudyDirection.MAXIMIZE else 1 for direction in study.directions]
    completed = [trial.values for trial in trials if trial.state is OptunaState.COMPLETE]
    costs = [sorted(sign * values[place] for values in completed) for place, sign in enumerate(signs)]
    for trial in map(copy.copy, trials):
        if trial.state is OptunaState.COMPLETE:
            trial.values = [
                sign * (bisect.bisect_left(ordered, sign * value) + 0.5) / finished
                for sign, ordered, value in zip(signs, costs, trial.values, strict=True)
            ]
        yield trial
