"""The evaluations that the hook adds to a Hugging Face Trainer's own: when they are due, and their hiding."""

from __future__ import annotations

import contextlib
import copy
import time
from collections.abc import Callable
from typing import Any, TypeVar
from unittest.mock import patch

from ...core.evaluations import TIMED_ROWS, EvaluationPlan, Timing
from . import channel
from .object_graph import Role
from .protocol import ONLY_OWN_EVALUATIONS, Kind
from .resuming import undone
from .trainer_sample import SampleEvaluation, dev_rows
from .training import Training, end_attempt

T = TypeVar("T")

_USED_BY_EVALUATION = ("data_collator", "eval_dataset", "compute_metrics", "preprocess_logits_for_metrics")
_OFTEN = 8
"""A script that evaluates so many times is compared by its own evaluations, and not on a sample."""


class AddedEvaluations:
    """Evaluates at the plan's rungs and at the end, unseen by the script. All ranks call it alike."""

    def __init__(self, training: Training, trainer: Any, ignore_keys: list[str] | None) -> None:
        self._training, self._trainer, self._ignore_keys = training, trainer, ignore_keys
        self.is_hidden = self.is_extra = self.is_sampling = False
        """Whether one is running now, whether it serves only pruning, and whether it is on the sample."""
        self._sampled_at = 0
        self._considered: set[int] = set()
        """The rungs at which one has been added or left out."""

    def begin(self, steps_per_epoch: int) -> None:
        """Called once the Trainer has its optimiser."""
        trainer, objective = self._trainer, channel.settings().objective
        self._steps_per_epoch = steps_per_epoch
        self._is_on = (
            trainer.eval_dataset is not None
            and channel.settings().may_evaluate
            and (objective.startswith("eval_") or objective == "accuracy")
            # A schedule-free optimiser changes the weights for an evaluation, and not exactly back.
            and not hasattr(getattr(trainer.optimizer, "optimizer", trainer.optimizer), "eval")
        )

    @property
    def sample_rows(self) -> int:
        """The size of the sample that trials are compared on, or 0."""
        return self._training.plan.rows if self._training.plan else 0

    def add_at_rung(self) -> None:
        """Evaluates if this step reaches one of the plan's rungs, and no evaluation stands for that."""
        training, step = self._training, self._training.step
        if not (self._is_on and training.is_compared) or self._trainer.control.should_training_stop:
            return
        every = 0 if self.sample_rows else self._own_interval()
        rung = training.evaluations.lacking(step, every and (step // every + 1) * every)
        if rung is None or rung in self._considered:
            return
        self._considered.add(rung)
        if (training.plan and rung not in training.plan.rungs) or not self._leaves_no_trace():
            return
        plan = training.plan or self._ask_for_plan()
        if rung in plan.rungs and self._is_on and rung not in training.evaluations.taken:
            training.expect(is_evaluation=True)
            self._report_sample() if plan.rows else self._hidden(self._evaluate)

    def add_last_sample(self) -> None:
        """Scores the sample at the last step, since trials that are still running are held against that."""
        is_last = self._sampled_at < self._training.step == self._trainer.state.max_steps
        is_sampled = self.sample_rows and self._training.evaluations.taken
        if is_last and is_sampled and self._is_on and self._leaves_no_trace():
            self._report_sample()

    def add_at_end(self) -> None:
        """Evaluates on all rows, for the trial's score."""
        if self._is_on and self._leaves_no_trace():
            self._hidden(self._evaluate, is_extra=False)

    def _own_interval(self) -> int:
        """The steps between the script's own evaluations, or 0."""
        args = self._trainer.args
        strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
        every = self._trainer.state.eval_steps if strategy == "steps" else self._steps_per_epoch
        return int(every) if strategy != "no" and not args.eval_delay else 0

    def _ask_for_plan(self) -> EvaluationPlan:
        """Times an evaluation, on a sample if possible, which also shows the metrics that work on one."""
        training, rows = self._training, dev_rows(self._trainer)
        training_seconds, seconds, sound = training.training_seconds(), None, list[str]()

        def time_sample() -> None:
            nonlocal seconds, sound
            with contextlib.suppress(Exception):
                began = time.monotonic()
                evaluation = self._sample(TIMED_ROWS)
                seconds = (time.monotonic() - began) * rows / TIMED_ROWS
                sound = evaluation.sound_metrics()

        if rows > TIMED_ROWS:
            self._hidden(time_sample, is_sampling=True)
        if (seconds := training.agreed(seconds)) is None:
            training.expect(is_evaluation=True)
            began = time.monotonic()
            self._hidden(self._evaluate)
            seconds = time.monotonic() - began
        is_often = 0 < self._own_interval() * _OFTEN <= self._trainer.state.max_steps
        return training.ask_for_plan(Timing(training_seconds, seconds, rows), [] if is_often else sound)

    def _report_sample(self) -> None:
        def evaluate() -> SampleEvaluation | None:
            try:
                return self._sample(self.sample_rows)
            except Exception as error:
                cause = f"their evaluation on a sample of the dev rows raised {channel.summary(error)}"
                channel.say(f"Some trials are not pruned, since {cause}")
                return None

        self._sampled_at = self._training.step
        if evaluation := self._hidden(evaluate, is_sampling=True):
            keeps_best = bool(self._trainer.args.load_best_model_at_end)
            self._training.report(evaluation.metrics, sample=vars(evaluation.sample), keeps_best=keeps_best)

    def _sample(self, rows: int) -> SampleEvaluation:
        return SampleEvaluation(self._trainer, rows, channel.settings().objective, self._evaluate)

    def _evaluate(self) -> Any:
        """Unless it is on the sample, the hook reports what the Trainer logs for it."""
        return self._trainer.evaluate(**({"ignore_keys": self._ignore_keys} if self._ignore_keys else {}))

    def _leaves_no_trace(self) -> bool:
        """Whether an evaluation could be undone, as far as can be seen beforehand."""
        used = self._training.objects({one: getattr(self._trainer, one, None) for one in _USED_BY_EVALUATION})
        if iterator := next((path for path, (_, role) in used.items() if role is Role.ITERATOR), None):
            channel.say(f"{ONLY_OWN_EVALUATIONS} another may advance `{iterator}`, which cannot be undone.")
        return self._training.agreed(not iterator)

    def _hidden(self, call: Callable[[], T], is_extra: bool = True, is_sampling: bool = False) -> T | None:
        """Makes the call so that no callback hears of it, and it leaves no trace in the script's state.

        A fault in the call, or in the snapshot around it, ends the added evaluations and nothing else.
        """
        trainer, history, model = self._trainer, self._trainer.state.log_history, self._training.model
        length, was_training = len(history), model.training
        loaders = list(trainer.accelerator.gradient_state.dataloader_references)
        result, left = None, list[str]()
        try:
            with (
                undone(self._training.objects()) as left,
                patch.multiple(self, is_hidden=True, is_extra=is_extra, is_sampling=is_sampling),
                patch.multiple(
                    trainer,
                    create=True,
                    control=copy.copy(trainer.control),
                    is_in_train=True,  # or `fp16_full_eval` would cast the model
                    _eval_dataloaders={},
                ),
            ):
                result = call()
        except Exception as error:
            self._is_on = False
            channel.say(f"{ONLY_OWN_EVALUATIONS} another raised {channel.summary(error)}")
        trainer.accelerator.gradient_state.dataloader_references = loaders  # in case it raised
        if left:
            end_attempt(Kind.LEFT_TRACE, f"another changed `{left[0]}`, which cannot be put back")
        del history[length:]
        model.train(was_training)
        return result
