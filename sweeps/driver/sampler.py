"""The sampler at work, on the policy's study."""

import itertools
import warnings
from collections.abc import Container, Mapping

import optuna
from optuna.trial import TrialState

from ..planning.plan import MAX_MISSES, Plan
from ..planning.points import PlannedTrial
from ..planning.sampling import optuna_params, random_points, suggest_point
from ..policies.registry import GRID_COHORT, make_policy

_SAMPLER_TRIES = 10
_SAMPLED_COHORT = 12
"""Small, so that the sampler soon has finished trials to learn from."""


class Search:
    def __init__(self, plan: Plan, trials_so_far: int, expected: int) -> None:
        self._plan = plan
        # A resumed search must not draw its first points again.
        seed = (plan.settings.search.seed + trials_so_far) % 2**32
        sampler = plan.settings.search.sampler
        if sampler == "tpe":
            with warnings.catch_warnings(action="ignore"):
                sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        gangs = plan.gangs_that_fit(plan.shape(plan.example.layout))
        self.policy = make_policy(
            plan.prune,
            plan.objective,
            expected,
            max(_SAMPLED_COHORT if plan.to_sample else GRID_COHORT, 2 * gangs),
            None if isinstance(sampler, str) else sampler,
            plan.settings.name,
        )
        self._fallback = random_points(plan.space, seed)
        self._asked: dict[str, optuna.Trial] = {}

    def sample(self, taken: Container[str]) -> PlannedTrial | None:
        """A new trial from the sampler, or None when the space has no more to give."""
        study = self.policy.study
        for _ in range(_SAMPLER_TRIES):
            asked = study.ask()
            trial = self._plan.admit(suggest_point(self._plan.space, asked))
            if trial and trial.id not in taken:
                self._asked[trial.id] = asked
                return trial
            study.tell(asked, state=TrialState.FAIL)
        # In a small space, a sampler keeps proposing its favourite.
        drawn = map(self._plan.admit, itertools.islice(self._fallback, MAX_MISSES))
        return next((trial for trial in drawn if trial and trial.id not in taken), None)

    def enter(self, trial: PlannedTrial, rungs: Mapping[int, float]) -> None:
        """Makes a trial known to the policy, with the rungs that it has passed already."""
        if trial.id not in self.policy:
            asked = self._asked.pop(trial.id, None)
            if asked is None and self._plan.to_sample:  # only a sampler has use for its parameters
                params, distributions = optuna_params(self._plan.space, trial.point)
                self.policy.study.enqueue_trial(params)
                asked = self.policy.study.ask(distributions)
            self.policy.enter(trial.id, asked)
        self.policy.observe(trial.id, rungs)
