"""Draws trials from an adaptive Optuna sampler, on the study in which the pruning policy keeps the scores."""

import itertools
from collections.abc import Callable, Container

import optuna
from optuna.trial import TrialState as OptunaState

from search_spaces.space import Point, Space

from ..planning.plan import MAX_MISSES
from ..planning.points import PlannedTrial
from ..planning.sampling import optuna_params, random_points, suggest_point

_SAMPLER_TRIES = 10


class TrialSampler:
    """`admit` gives the trial at a point, or None for one that is ruled out."""

    def __init__(
        self, study: optuna.Study, space: Space, admit: Callable[[Point], PlannedTrial | None], seed: int
    ) -> None:
        self._study, self._space, self._admit = study, space, admit
        self._fallback = random_points(space, seed)
        self._asked: dict[str, optuna.Trial] = {}

    def sample(self, taken: Container[str]) -> PlannedTrial | None:
        """A trial whose id is not `taken`, or None when the space has no more to give."""
        for _ in range(_SAMPLER_TRIES):
            asked = self._study.ask()
            trial = self._admit(suggest_point(self._space, asked))
            if trial and trial.id not in taken:
                self._asked[trial.id] = asked
                return trial
            self._study.tell(asked, state=OptunaState.FAIL)
        # In a small space, a sampler keeps proposing its favourite.
        drawn = map(self._admit, itertools.islice(self._fallback, MAX_MISSES))
        return next((trial for trial in drawn if trial and trial.id not in taken), None)

    def optuna_trial(self, trial: PlannedTrial) -> optuna.Trial:
        """The study's trial at this point. One that an earlier run drew is added, for the sampler to see."""
        if asked := self._asked.pop(trial.id, None):
            return asked
        params, distributions = optuna_params(self._space, trial.point)
        self._study.enqueue_trial(params)
        return self._study.ask(distributions)
