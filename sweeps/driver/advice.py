"""What to tell the user when trials do not report what the ranking or pruning needs."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from ..core.errors import InputError, Problem, suggest
from ..core.scoring.curve import Curve
from ..core.scoring.requirements import unreported

_HALFWAY = 50


@dataclass(frozen=True)
class ScoreAdvice:
    """The fixes depend on the kind of trainable. A `curve` is that of a trial which ran to its end."""

    placed: Callable[[Iterable[Problem]], list[Problem]]
    """Fills in where the keys were written."""
    objective_fix: str
    progress_fix: str
    evaluation_fix: str

    def missing_objective(self, trial_id: str, curve: Curve) -> InputError:
        metric = curve.objective.metric
        cause = f"the objective is `{metric}`, but trial {trial_id} ended without it"
        fix = f"{suggest(metric, curve.latest) if curve.latest else ''} {self.objective_fix}".strip()
        cause += f"; it reported {curve.metric_names}"
        return InputError(*self.placed([Problem(cause, fix, ("objective", "metric"))]))

    def missing_metrics(self, trial_id: str, curve: Curve, reported: Collection[str]) -> InputError | None:
        """For those of `require` and `also` that no trial has `reported`."""
        who = f"trial {trial_id} ended without"
        problems = unreported(curve.objective, reported, who, "A condition on settings goes under `where`.")
        return InputError(*self.placed(problems)) if problems else None

    def why_not_prunable(self, curve: Curve, trials: int) -> str | None:
        if curve.score is None:
            return None
        if not curve.progress:
            return f"Pruning is off: {self.progress_fix}, so progress is unknown."
        for name in (one.metric for one in curve.objective.also):
            if len(curve.rungs) > 1 and name in curve.latest and len(curve.also_rungs.get(name, ())) < 2:
                return (
                    f"Some trials report `{name}` too late to be pruned: they could be on the Pareto front."
                )
        has_enough = curve.progress * 100 < _HALFWAY or sum(rung <= _HALFWAY for rung in curve.rungs) >= 2
        if has_enough or trials <= 2:  # two always go on
            return None
        return (
            f"Some trials report `{curve.objective.metric}` too seldom to be pruned early: "
            f"that takes two values in the first half of a schedule. {self.evaluation_fix}"
        )
