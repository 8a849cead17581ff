"""The pruning policy of a sweep with repeats: a trial's curve is compared only on its own seed and fold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

import optuna

from ..core.evaluations import EvaluationPlan
from ..core.rungs import RungScores
from ..core.state import Pruned, Status
from .base import Action, Policy
from .costs import Costs


class Repeats(Protocol):
    """What the policy needs to know of a sweep's repeats."""

    @property
    def first(self) -> str:
        """The repeat that every setting starts with."""

    def repeat_of(self, trial: str) -> str: ...

    def allows_pruning(self, trial: str, why: Pruned) -> bool:
        """Whether a trial that has lost on its own repeat may be stopped. Its setting's mean decides."""


class PerRepeatPolicy(Policy):
    """Keeps a policy for each repeat, which `make` gives. Only trials of the first repeat pause."""

    def __init__(self, make: Callable[[], Policy], repeats: Repeats) -> None:
        self._policies, self._repeats = defaultdict[str, Policy](make), repeats
        self._first = self._policies[repeats.first]
        self.prunes, self.pauses = self._first.prunes, self._first.pauses

    def _of(self, trial: str) -> Policy:
        return self._policies[self._repeats.repeat_of(trial)]

    def _grouped(self, trials: Iterable[str]) -> defaultdict[Policy, list[str]]:
        grouped = defaultdict[Policy, list[str]](list)
        for trial in trials:
            grouped[self._of(trial)].append(trial)
        return grouped

    def __contains__(self, trial: object) -> bool:
        return any(trial in policy for policy in self._policies.values())

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        self._of(trial).enter(trial, asked, rate)

    def evaluations(self, costs: Costs) -> EvaluationPlan:
        return self._first.evaluations(costs)

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        return self._of(trial).observe(trial, scores)

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        own = self._of(trial)
        verdict = own.judge(
            trial, scores, can_pause and own is self._first, self._grouped(waiting)[own], has_new
        )
        is_needed = isinstance(verdict, Pruned) and not self._repeats.allows_pruning(trial, verdict)
        return Action.CONTINUE if is_needed else verdict

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        """Trials of later repeats go first, since those wait only after an interruption."""
        grouped = self._grouped(waiting)
        paused = grouped.pop(self._first, [])
        return next((own[0] for own in grouped.values()), None) or self._first.choose(paused, has_new)

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        verdicts = (
            pair for policy, own in self._grouped(waiting).items() for pair in policy.beaten(own).items()
        )
        return {trial: why for trial, why in verdicts if self._repeats.allows_pruning(trial, why)}

    def spare(self, trial: str, is_spared: bool = True) -> None:
        self._of(trial).spare(trial, is_spared)

    def expect_no_more(self) -> None:
        self._first.expect_no_more()

    def end(self, trial: str, status: Status) -> None:
        self._of(trial).end(trial, status)

    def review(self, trials: Mapping[str, Status], rates: Mapping[str, float | None]) -> dict[str, Pruned]:
        verdicts: dict[str, Pruned] = {}
        for policy, own in self._grouped(trials).items():
            verdicts |= policy.review({trial: trials[trial] for trial in own}, rates)
        return verdicts
