"""Pools the studies of several sweeps for one draw of TPE, with each score replaced by its place in its own.

Another model or data set shifts all scores. With raw ones, a sweep that scored better throughout would make
every new trial look bad, and the sampler would never leave its optimum.
"""

import bisect
import copy
from collections.abc import Iterator, Sequence

import optuna
from optuna.samplers import BaseSampler
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial
from optuna.trial import TrialState as OptunaState

_SEEN = (OptunaState.COMPLETE, OptunaState.PRUNED, OptunaState.RUNNING)


def pooled(studies: Sequence[optuna.Study], sampler: BaseSampler) -> optuna.Study:
    """They have the same objectives. TPE gives the most weight to the last trials, so give ours last."""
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
