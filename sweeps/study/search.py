"""The sampler and the pruner at work, on a study of the trials that belong to the sweep now.

This study lives in memory and is rebuilt from the record at each start. The record also holds trials that
an edit has removed, and those must neither guide the sampler nor set the bar for pruning.
"""

import itertools
import warnings
from collections.abc import Container, Mapping

import optuna
from optuna.trial import TrialState

from ..planning.plan import MAX_MISSES, Plan
from ..planning.points import PlannedTrial
from .pruning import HalvingPruner, make_pruner
from .sampling import optuna_params, random_points, suggest_point

_SAMPLER_TRIES = 10


class Search:
    def __init__(self, plan: Plan, trials_so_far: int) -> None:
        self._plan = plan
        self._pruner = make_pruner(plan.settings.prune)
        # A resumed search must not draw its first points again.
        seed = (plan.settings.search.seed + trials_so_far) % 2**32
        sampler = plan.settings.search.sampler
        if sampler == "tpe":
            with warnings.catch_warnings(action="ignore"):
                sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self._study = optuna.create_study(
            direction="maximize" if plan.objective.mode == "max" else "minimize",
            sampler=optuna.samplers.RandomSampler(seed) if isinstance(sampler, str) else sampler,
            pruner=self._pruner,
            study_name=plan.settings.name,  # Hyperband deals its brackets by this name
        )
        self._fallback = random_points(plan.space, seed)
        self._trials: dict[str, optuna.Trial] = {}
        self._judged: dict[str, int] = {}

    @property
    def prunes(self) -> bool:
        return self._pruner is not None

    def sample(self, taken: Container[str]) -> PlannedTrial | None:
        """A new trial from the sampler, or None when the space has no more to give."""
        for _ in range(_SAMPLER_TRIES):
            asked = self._study.ask()
            trial = self._plan.admit(suggest_point(self._plan.space, asked))
            if trial and trial.id not in taken:
                self._trials[trial.id] = asked
                return trial
            self._study.tell(asked, state=TrialState.FAIL)
        # In a small space, a sampler keeps proposing its favourite.
        drawn = map(self._plan.admit, itertools.islice(self._fallback, MAX_MISSES))
        return next((trial for trial in drawn if trial and trial.id not in taken), None)

    def enter(self, trial: PlannedTrial, rungs: Mapping[int, float]) -> None:
        """Makes a trial known, with the rungs that it has passed already."""
        if trial.id not in self._trials:
            params, distributions = optuna_params(self._plan.space, trial.point)
            self._study.enqueue_trial(params)
            self._trials[trial.id] = self._study.ask(distributions)
        # Some of Optuna's pruners keep notes on a trial when they judge it, and need them later.
        self._report(trial.id, rungs, judge=not isinstance(self._pruner, HalvingPruner | None))

    def should_prune(self, trial_id: str, rungs: Mapping[int, float]) -> bool:
        """Takes in a trial's scores by rung, and says whether it stops at one that is new."""
        return self._report(trial_id, rungs, judge=self.prunes)

    def _report(self, trial_id: str, rungs: Mapping[int, float], judge: bool) -> bool:
        trial, prune = self._trials[trial_id], False
        for rung, value in rungs.items():
            if rung > self._judged.get(trial_id, 0):
                self._judged[trial_id] = rung
                trial.report(value, rung)
                prune |= judge and trial.should_prune()
        return prune

    def tell(self, trial_id: str, state: str, score: float | None) -> None:
        """Ends a trial. A diverged one counts as pruned, so that the sampler learns to avoid its region."""
        trial = self._trials.pop(trial_id)
        if state == "completed":
            self._study.tell(trial, score)
        else:
            self._study.tell(trial, state=TrialState.FAIL if state == "failed" else TrialState.PRUNED)
