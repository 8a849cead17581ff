"""What to tell the user when trials do not report what the ranking or pruning needs."""

from ...core.errors import InputError, Problem, suggest
from ...core.scoring.curve import Curve
from ...core.scoring.objective import unreported
from ...core.state import TrialState
from ...store.secrets.record import trial_redactor
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial

_HALFWAY = 50


class ScoreAdvice:
    """Keeps track of the metrics that trials report, and words what is lacking and its fix."""

    def __init__(self, registry: TrialRegistry) -> None:
        self._registry, self._trainable = registry, registry.plan.trainable
        self.has_score = any(trial.score is not None for trial in registry.trials.values())
        self._reported = {name: None for trial in registry.trials.values() for name in trial.metrics}

    def take(self, curve: Curve) -> None:
        """Takes in the curve of an attempt that has ended."""
        self.has_score |= curve.score is not None or curve.sample_score is not None
        self._reported |= dict.fromkeys(curve.latest)

    def missing(self, trial: SweepTrial, curve: Curve) -> InputError | None:
        """After a trial's last step, the error for a metric of the objective that no trial has reported."""
        metric, problems = curve.objective.metric, []
        if not self.has_score:
            cause = f"the objective is `{metric}`, but trial {trial.id} ended without it"
            fix = f"{suggest(metric, curve.latest) if curve.latest else ''} {self._trainable.objective_fix}"
            if hint := self._trainable.where_printed(metric, trial.folder, trial.ranks):
                fix += f"\n{trial_redactor(trial.folder, self._registry.plan.redactor.values)(hint)}"
            problems = [
                Problem(f"{cause}; it reported {curve.metric_names}", fix.strip(), ("objective", "metric"))
            ]
        elif trial.state is TrialState.COMPLETED:
            who, advice = f"trial {trial.id} ended without", "A condition on settings goes under `where`."
            problems = unreported(curve.objective, self._reported, who, advice)
        return InputError(*self._registry.plan.document.placed(problems)) if problems else None

    def why_not_prunable(self, trial: SweepTrial, curve: Curve) -> str | None:
        """After a trial's last step, the note on why such trials cannot be pruned early, if they cannot."""
        if curve.score is None or trial.status.skips_evaluations:  # then it was evaluated as often as pays
            return None
        if not curve.progress:
            return f"Pruning is off: {self._trainable.progress_fix}, so progress is unknown."
        for name in (one.metric for one in curve.objective.also):
            if len(curve.rungs) > 1 and name in curve.latest and len(curve.also_rungs.get(name, ())) < 2:
                return (
                    f"Some trials report `{name}` too late to be pruned: they could be on the Pareto front."
                )
        has_enough = curve.progress * 100 < _HALFWAY or sum(rung <= _HALFWAY for rung in curve.rungs) >= 2
        if has_enough or len(self._registry.trials) + self._registry.to_sample <= 2:  # two always go on
            return None
        return (
            f"Some trials report `{curve.objective.metric}` too seldom to be pruned early: "
            f"that takes two values in the first half of a schedule. {self._trainable.evaluation_fix}"
        )
