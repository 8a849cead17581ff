"""Draws trials from an adaptive Optuna sampler, and tells it how they ended.

Its study lives in memory and is rebuilt at each start. It is apart from the pruner's study, which can have
only one objective.
"""

import itertools
import math
from collections import deque
from collections.abc import Callable, Container

import optuna
from optuna.samplers import BaseSampler, TPESampler
from optuna.trial import TrialState as OptunaState

from search_spaces.space import Point, Space

from ..core.objective import Objective
from ..core.requirements import UNMEASURED
from ..core.state import Status
from ..file.settings import MAX_TRIALS
from ..planning.earlier_sweeps import EarlierSweep
from ..planning.listing import MAX_MISSES
from ..planning.points import PlannedTrial
from ..planning.sampling import Drawn, Params, optuna_params, random_points, suggest_point
from ..planning.starts import completions, is_at
from ..store.journal import constraints, direction, objective_values

_SAMPLER_TRIES = 10


class TrialSampler:
    """`admit` gives the trial at a point, or None for one that is ruled out."""

    def __init__(
        self,
        sampler: BaseSampler,
        objective: Objective,
        space: Space,
        admit: Callable[[Point], PlannedTrial | None],
        seed: int,
        name: str,
    ) -> None:
        self.study = optuna.create_study(
            directions=[direction(one.mode) for one in (objective, *objective.also)],
            sampler=sampler,
            study_name=name,
        )
        self._objective, self._space, self._admit = objective, space, admit
        self._fallback = random_points(space, seed)
        self._asked: dict[str, optuna.Trial] = {}
        self._seed = seed
        self.starts: deque[Params] = deque()
        """Those of `search.start` that no trial is at yet."""
        self._done_elsewhere: set[str] = set()

    def learn_from(self, earlier: EarlierSweep, own: Container[str]) -> None:
        """Its completed trials are not drawn again, except as starts. Our `own` are known already."""
        self._done_elsewhere |= earlier.completed
        for observation in (one for one in earlier.observations if one.id not in own):
            self._tell(self._enqueued(observation.drawn), observation.status, is_own=False)

    def _is_new(self, trial: PlannedTrial | None, taken: Container[str], is_start: bool = False) -> bool:
        return (
            trial is not None and trial.id not in taken and (is_start or trial.id not in self._done_elsewhere)
        )

    def sample(self, taken: Container[str]) -> PlannedTrial | None:
        """A trial whose id is not `taken`, or None when the space has no more to give."""
        while self.starts:
            start = self.starts.popleft()
            at_random = (
                one for one in completions(start, self._space, self._admit, self._seed) if one.id not in taken
            )
            if trial := self._ask(start, taken) or next(at_random, None):
                return trial
        return self._ask({}, taken) or self.any_other(taken)

    def _ask(self, fixed: Params, taken: Container[str]) -> PlannedTrial | None:
        """None after a few tries: in a small space, a sampler keeps proposing its favourite."""
        for _ in range(_SAMPLER_TRIES):
            if fixed:
                self.study.enqueue_trial(fixed)
            asked = self.study.ask()
            point = suggest_point(self._space, asked)
            trial = self._admit(point) if not fixed or is_at(fixed, self._space, point) else None
            if trial and self._is_new(trial, taken, is_start=bool(fixed)):
                self._asked[trial.id] = asked
                return trial
            self.study.tell(asked, state=OptunaState.FAIL)
        return None

    def any_other(self, taken: Container[str]) -> PlannedTrial | None:
        """One at random, not from the sampler. Chance may miss the last few, so the grid is tried too."""
        points = itertools.chain(itertools.islice(self._fallback, MAX_MISSES), self._space.listed(MAX_TRIALS))
        return next((trial for trial in map(self._admit, points) if self._is_new(trial, taken)), None)

    def enter(self, trial: PlannedTrial) -> optuna.Trial | None:
        """The study's trial at this point. One that was not drawn now joins it, if it is in the space."""
        if trial.id not in self._asked and trial.point in self._space:
            self._asked[trial.id] = self._enqueued(optuna_params(self._space, trial.point))
        return self._asked.get(trial.id)

    def _enqueued(self, drawn: Drawn) -> optuna.Trial:
        self.study.enqueue_trial(drawn[0])
        return self.study.ask(drawn[1])

    def end(self, trial_id: str, status: Status) -> None:
        """For a trial that has entered, and reached a final state."""
        if asked := self._asked.pop(trial_id, None):
            self._tell(asked, status)

    def _tell(self, asked: optuna.Trial, status: Status, is_own: bool = True) -> None:
        """An earlier sweep may not have measured what this one requires, which is not held against it."""
        objective, values = self._objective, objective_values(status, self._objective)
        for rung, value in () if objective.also else sorted(status.rungs.items()):
            asked.report(value, rung)
        for name, shortfall in constraints(status, objective).items():
            asked.set_constraint(name, shortfall if is_own or shortfall != UNMEASURED else 0)
        if values:
            self.study.tell(asked, values)
        elif status.pruned:
            self.study.tell(asked, state=OptunaState.PRUNED)
        else:
            self.study.tell(asked, state=OptunaState.FAIL)
            if status.has_unusable_settings and asked.params:
                self._add_as_worst(asked)

    def _add_as_worst(self, asked: optuna.Trial) -> None:
        """Samplers ignore a failed trial and take its settings for untried, so its point is added anew.

        TPE ranks pruned trials after completed ones and by how far they came, so the worst is one that was
        pruned with no value, and breaks every requirement. Other samplers mostly learn from completed ones.
        """
        is_tpe, objective = isinstance(self.study.sampler, TPESampler), self._objective
        worst = optuna.trial.create_trial(
            state=OptunaState.PRUNED if is_tpe else OptunaState.COMPLETE,
            values=None if is_tpe else [one.cost(math.inf) for one in (objective, *objective.also)],
            constraints=dict.fromkeys(objective.require, UNMEASURED),
            params=asked.params,
            distributions=asked.distributions,
        )
        self.study.add_trial(worst)
