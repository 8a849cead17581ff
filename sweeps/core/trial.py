"""What a trainable sees of its trial."""

import operator
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, SupportsFloat

from .evaluations import EvaluationPlan, Sample, Timing
from .rungs import reaches_rung
from .scoring.curve import Report
from .scoring.objective import Objective as Objective

Save = Callable[[Path], object]

_OPTUNAS = {
    "suggest_": ": read `trial.params`, and give its axes, or a function of an Optuna trial, as `space`",
    "should_prune": ": `trial.report` ends the function by itself when the trial is pruned",
    "set_user_attr": ": pass numbers to `trial.report`, and write files into `trial.dir`",
}
"""What to do in place of the methods of Optuna's Trial, by the start of their names."""


class TrialEnded(BaseException):
    """Raised by `Trial.report` to end the function. `except Exception` does not catch it."""


@dataclass
class Trial:
    """One rank's view of one trial. Every rank of the gang runs the trainable with its own."""

    id: str
    params: dict[str, Any]
    """The fixed parameters together with this trial's point of the space."""
    rank: int
    world_size: int
    dir: Path
    """A folder for this trial's own files, shared by its ranks."""
    restore_dir: Path | None
    """What `save` wrote, when the trial continues from a checkpoint."""
    layout: dict[str, Any]
    """The values of `parallel`, with `data` filled in."""
    device: str
    """`cpu`, `gpu` or `npu`."""
    objective: Objective
    _deliver: Callable[[Report, Save | None], None] = field(repr=False)
    _step: int = 0
    _stops: tuple[int, ...] = ()
    """Steps at which another trial branches off."""
    evaluations: EvaluationPlan | None = field(default_factory=EvaluationPlan, repr=False)
    """For built-in tasks. Where it is None, they pass their `Timing` to the next."""
    ask_for_evaluations: Callable[[Timing], EvaluationPlan] = field(
        default=lambda _: EvaluationPlan(), repr=False
    )

    def report(
        self,
        metrics: Mapping[str, SupportsFloat],
        step: int | None = None,
        total: int | None = None,
        save: Save | None = None,
        skipped: bool = False,
        *,
        _sample: Sample | None = None,
    ) -> None:
        """Records metrics. Every rank calls it, at the same steps.

        When the trial is to stop or pause, it ends the function on all ranks by an exception.

        Args:
            metrics: Numbers by name. For each name, the lowest rank that gives it counts.
            step: How many steps are done. By default, one more than at the last report.
            total: How many steps the trial has. Without it the trial cannot be pruned.
            save: Writes a checkpoint into the folder that it is given. Called on all ranks, and only
                when a checkpoint is wanted.
            skipped: The optimiser skipped this step, as after an fp16 overflow, so its loss may be NaN.
        """
        step = self._step + 1 if step is None else _whole("step", step)
        total = None if total is None else _whole("total", total)
        if step < self._step:
            raise ValueError(f"step went back from {self._step} to {step}. Count steps over the whole trial.")
        if total is not None and total < 1:
            raise ValueError(f"total is {total}. Give the number of steps of the whole trial.")
        if not isinstance(metrics, Mapping):
            raise TypeError(f"report needs a mapping such as {{'loss': 0.5}}, but got {metrics!r}.")
        numbers = {str(name): _number(name, value) for name, value in metrics.items()}
        self._step = step
        self._deliver(Report(step, total, numbers, bool(skipped), time.time(), sample=_sample), save)

    if not TYPE_CHECKING:  # or a type checker would take any name for an attribute

        def __getattr__(self, name):
            advice = next((text for start, text in _OPTUNAS.items() if name.startswith(start)), "")
            raise AttributeError(f"'Trial' object has no attribute {name!r}{advice}", name=name, obj=self)

    def should_evaluate(self, step: int, total: int) -> bool:
        """True at each rung, where trials are compared, and at the last step."""
        return reaches_rung(step, total) or self.needs_score(step, total)

    def needs_score(self, step: int, total: int) -> bool:
        """True at the last step, and where another trial that shares this start may end."""
        return step >= total or step in self._stops


def _whole(name: str, value: Any) -> int:
    try:
        return int(value) if isinstance(value, float) and value.is_integer() else operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, but is {value!r}.") from None


def _number(name: str, value: Any) -> float:
    try:
        return float(value.item() if hasattr(value, "item") else value)
    except (TypeError, ValueError, RuntimeError):
        raise TypeError(f"The metric {name!r} must be one number, but is {value!r}.") from None
