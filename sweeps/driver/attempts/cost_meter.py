"""Measures what a trial's steps, evaluations, saves and starts cost, and asks the policy what pays."""

import dataclasses
from collections.abc import Callable

from ...core.evaluations import EvaluationPlan, Timing
from ...policies.base import Policy
from ...policies.costs import Costs
from .attempt import Attempt

_ASSUMED_BYTES_PER_SECOND = 500e6
"""Until a save has been timed."""
_NOTEWORTHY_SECONDS = 10
_NO_RUNGS = (
    "Some trials are evaluated only at their end, and so are not pruned, since an evaluation takes too long "
    "beside their training. With a smaller dev set they could be."
)


class CostMeter:
    """Measures the costs of a run's mean trial. If the user `insists_on_pauses`, these need not pay.

    Where ranks `stay_warm`, a gang's first start is not one that a pause would repeat.
    """

    def __init__(
        self, policy: Policy, insists_on_pauses: bool, stay_warm: bool, note: Callable[[str], None]
    ) -> None:
        self._policy, self._insists, self._stay_warm, self._note = policy, insists_on_pauses, stay_warm, note
        self.costs = Costs()
        self._has_timed_evaluation = self._has_timed_save = False
        self._trainings: dict[str, float] = {}
        self._all_trainings = 0.0

    @property
    def evaluations(self) -> EvaluationPlan | None:
        """The plan of evaluations.

        It is None until a trial has timed one, which only built-in tasks and hooked Trainers do.
        """
        if not self._has_timed_evaluation:
            return None
        plan = self._policy.evaluations(self.costs)
        if self._policy.prunes and not plan.rungs:
            self._note(_NO_RUNGS)
        return plan

    def take_timing(self, trial_id: str, timing: Timing) -> None:
        self._take_training(trial_id, timing.training)
        self.costs = dataclasses.replace(self.costs, evaluation=timing.evaluation, rows=timing.rows)
        self._has_timed_evaluation = True

    def take_save(self, seconds: float) -> None:
        self.costs, self._has_timed_save = dataclasses.replace(self.costs, save=seconds), True

    def take_attempt(self, attempt: Attempt) -> None:
        """Takes in the pace and the start of an attempt that is at a rung, or has ended."""
        if pace := attempt.trial.status.pace:
            plan = attempt.evaluations or EvaluationPlan(rungs=())
            evaluating = len(plan.rungs) * self.costs.evaluation_on(plan.rows)
            self._take_training(attempt.trial.id, max(pace - evaluating, pace / 2))
        if (start := attempt.start_seconds) is not None and (attempt.is_warm or not self._stay_warm):
            self.costs = dataclasses.replace(self.costs, start=start)

    def _take_training(self, trial_id: str, seconds: float) -> None:
        self._all_trainings += seconds - self._trainings.get(trial_id, 0)
        self._trainings[trial_id] = seconds
        self.costs = dataclasses.replace(self.costs, training=self._all_trainings / len(self._trainings))

    def _costs_with(self, checkpoint_bytes: int) -> Costs:
        assumed = checkpoint_bytes / _ASSUMED_BYTES_PER_SECOND
        return self.costs if self._has_timed_save else dataclasses.replace(self.costs, save=assumed)

    def parting_save_pays(self, checkpoint_bytes: int) -> bool:
        return self._costs_with(checkpoint_bytes).parting_save_pays

    def pausing_pays(self, checkpoint_bytes: int) -> bool:
        costs = self._costs_with(checkpoint_bytes)
        if self._insists or self._policy.pausing_pays(costs):
            return True
        if costs.pause > _NOTEWORTHY_SECONDS:
            slow = "saving" if 2 * costs.save > costs.start else "starting"
            self._note(
                f"Trials are stopped in place of being paused, since {slow} them takes too long to pay."
            )
        return False
