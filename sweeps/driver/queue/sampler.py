"""Draws trials from an adaptive Optuna sampler, which is told at each start of all that have run."""

import itertools
import random
import warnings
from collections import deque
from collections.abc import Callable, Collection, Container
from dataclasses import dataclass

import optuna
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState as OptunaState

from ...core.scoring.repeats import setting_point
from ...core.state import Status
from ...file.settings import MAX_TRIALS
from ...planning.earlier_sweeps import EarlierSweep
from ...planning.plan import Plan
from ...planning.points import MAX_MISSES, PlannedTrial
from ...planning.sampling import Params, optuna_params, random_points, suggest_point
from ...planning.starts import completions, is_at
from .sampler_study import SamplerStudy, pooled

_SAMPLER_TRIES = 10


@dataclass(eq=False)
class _Draw:
    """A trial of the sampler's study, and the ids of the sweep's trials that it stands for."""

    asked: optuna.Trial
    trials: list[str]


class TrialSampler:
    """Draws new trials of a plan from its Optuna sampler.

    Where settings have listed repeats, a draw is the first trial of one, and the sampler learns their mean.
    Each draw is seeded by the number of trials before it, so a search goes on alike wherever it was stopped.
    """

    def __init__(self, plan: Plan) -> None:
        self._objective, self._space, self._admit = plan.objective, plan.space, plan.admit
        sampler, seed = plan.settings.search.sampler, plan.settings.search.seed
        self._name = sampler if isinstance(sampler, str) else None
        own = _named_sampler(sampler, seed) if isinstance(sampler, str) else sampler
        self._own = SamplerStudy(own, plan.objective, plan.settings.name)
        self._earlier: list[optuna.Study] = []
        self._repeats_of = plan.repeats_of
        self._draws: dict[str, _Draw] = {}
        """By the id of each of their trials."""
        self._untold: list[_Draw] = []
        self._seed = seed
        self.starts: deque[Params] = deque()
        """Those of `search.start` that no trial is at yet."""
        self._done_elsewhere: set[str] = set()

    def learn_from(self, earlier: EarlierSweep, own: Container[str]) -> None:
        """Tells the sampler of an earlier sweep's trials, but for our `own`, which it knows already.

        The completed ones are not drawn again, except as starts.

        A sampler of the user's may keep state in its study, so it gets them there, with their raw scores.
        """
        into = self._own
        if self._name == "tpe":
            into = SamplerStudy(self._own.study.sampler, self._objective, "earlier")
            self._earlier.append(into.study)
        self._done_elsewhere |= earlier.completed
        for observation in (one for one in earlier.observations if one.id not in own):
            into.tell(into.running_at(observation.drawn), observation.status, is_own=False)

    def _is_new(self, trial: PlannedTrial | None, taken: Collection[str], is_start: bool = False) -> bool:
        ids = [one.id for one in self._repeats_of(trial)] if trial else []
        is_done_elsewhere = not (is_start or self._done_elsewhere.isdisjoint(ids))
        return bool(ids) and not (is_done_elsewhere or any(one in taken for one in ids))

    def sample(self, taken: Collection[str]) -> PlannedTrial | None:
        """A trial whose id is not `taken`, or None when the space has no more to give."""
        while self.starts:
            start = self.starts.popleft()
            at_random = (
                one for one in completions(start, self._space, self._admit, self._seed) if one.id not in taken
            )
            if trial := self._ask(start, taken) or next(at_random, None):
                return trial
        if self._own.study.is_stopped:
            return None
        return self._ask({}, taken) or self._any_other(taken)

    def _ask(self, fixed: Params, taken: Collection[str]) -> PlannedTrial | None:
        """None after a few tries: in a small space, a sampler keeps proposing its favourite."""
        study: optuna.Study = self._own.study
        if self._name:
            study.sampler = _named_sampler(self._name, self._seed_after(taken))
        if self._earlier:
            study = pooled([*self._earlier, study], study.sampler)
        for _ in range(_SAMPLER_TRIES):
            if fixed:
                study.enqueue_trial(fixed)
            asked = study.ask()
            point = suggest_point(self._space, asked)
            trial = self._admit(point) if not fixed or is_at(fixed, self._space, point) else None
            if trial and self._is_new(trial, taken, is_start=bool(fixed)):
                if study is self._own.study:
                    self._add_draw(trial, asked)
                return trial
            study.tell(asked, state=OptunaState.FAIL)
        return None

    def _seed_after(self, taken: Collection[str]) -> int:
        return random.Random(f"{self._seed} {len(taken)}").getrandbits(32)

    def is_used_up(self, taken: Collection[str]) -> bool:
        return not (self.starts or self._any_other(taken))

    def _any_other(self, taken: Collection[str]) -> PlannedTrial | None:
        """One at random, not from the sampler. Chance may miss the last few, so the grid is tried too."""
        at_random = random_points(self._space, self._seed_after(taken))
        points = itertools.chain(itertools.islice(at_random, MAX_MISSES), self._space.listed(MAX_TRIALS))
        return next((trial for trial in map(self._admit, points) if self._is_new(trial, taken)), None)

    def _add_draw(self, trial: PlannedTrial, asked: optuna.Trial) -> None:
        draw = _Draw(asked, [one.id for one in self._repeats_of(trial)])
        self._draws |= dict.fromkeys(draw.trials, draw)
        self._untold.append(draw)

    def enter(self, trial: PlannedTrial) -> optuna.Trial | None:
        """The study's trial at this point. One that was not drawn now joins it, if it is in the space."""
        draw = self._draws.get(trial.id)
        runs_again = draw and len(draw.trials) == 1 and draw not in self._untold
        if (runs_again or not draw) and trial.point in self._space:
            point = setting_point(trial.point, self._space.undrawn)
            self._add_draw(trial, self._own.running_at(optuna_params(self._space, point)))
        return self._draws[trial.id].asked if trial.id in self._draws else None

    def learn(self, outcome_of: Callable[[list[str]], Status | None]) -> None:
        """Tells the sampler of each draw that has an outcome by now. That is asked for by trials' ids."""
        untold, self._untold = self._untold, []
        for draw in untold:
            if outcome := outcome_of(draw.trials):
                self._own.tell(draw.asked, outcome)
            else:
                self._untold.append(draw)


def _named_sampler(name: str, seed: int) -> BaseSampler:
    with warnings.catch_warnings(action="ignore"):
        return TPESampler(seed=seed, constant_liar=True) if name == "tpe" else RandomSampler(seed)
