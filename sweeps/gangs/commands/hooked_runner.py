"""Runs a trial's commands with hooks inside them: takes their reports, and has them save and pause."""

import contextlib
import dataclasses
import time

from ...core.evaluations import Timing
from ...core.messages import Ended, Noted, Order, Saved, TrainsAgain
from ...core.scoring.curve import Report
from ...scripts.hooks.protocol import ONLY_OWN_EVALUATIONS, TRACKER, Kind, Message
from ...scripts.job import Job
from ...scripts.logs.hook_merging import HookMerger
from ..rank_messages import GangFailure
from .execution import CommandStatus
from .runner import CommandRunner

_STEP_AFTER_SAVE_SECONDS = 60
"""How long a script that is to pause may take over the step that its resume will be held against."""
_SUMMARY_DIFFERS = (
    "The script's W&B summary differs from its last logged value, and the summary is its score."
)


class _StartsAgain(Exception):
    """The attempt is to end as its argument says."""


class HookedRunner(CommandRunner):
    _merger: HookMerger
    _training: Message | None = None
    """The BEGIN of the training that is running."""
    _can_save = _is_save_wanted = _is_pausing = _has_objective = False
    _saving: Message | None = None
    """The WAIT or END that was answered with a save."""
    _final: Saved | None = None
    """Has only the model, so it counts once all commands have succeeded, and is never resumed from."""
    _is_leaving = False
    """It has saved in order to stop, and takes one more step, of which nothing is reported."""

    def run(self, job: Job) -> Ended:
        curve = self._curve
        is_restored = self._is_restoring = job.hook_saves and bool(curve.reports)
        self._saved_step = curve.step if is_restored else None
        self._has_objective = is_restored and curve.score is not None
        try:
            ended = super().run(job)
            if self._is_restoring and not ended.stopped:
                cause = "the script ended, and no hook had seen it train"
                return Ended(stopped=True, unusable_checkpoint=cause)
            if self._is_leaving:
                ended = Ended(stopped=True)
            was_cut_short = ended.stopped or (ended.was_signalled and self._curve.progress < 1)
            if not was_cut_short:
                self._report_outcome()
            return ended
        except _StartsAgain as error:
            ending: Ended = error.args[0]
            return ending
        finally:
            with contextlib.suppress(GangFailure):
                self._nodes.each(lambda node: node.end_processes())
            self._drop_unconfirmed()

    def _report_outcome(self) -> None:
        if self._final:
            self._emit(self._final)
            self._final = None
        if metrics := self._merger.summary:
            self._report_result(Report(self._curve.step, None, metrics), _SUMMARY_DIFFERS)

    def _drop_unconfirmed(self) -> None:
        for unconfirmed in (self._saving, self._final):
            if unconfirmed and unconfirmed.step is not None:
                self._config.store.remove(self.assignment.id, unconfirmed.step)
        self._saving = self._final = None

    def _make_merger(self, job: Job, total: int | None, epochs: float | None) -> HookMerger:
        return HookMerger(total, epochs, self._curve.step, self._curve.objective.metrics, job.patterns)

    def _goes_on(self) -> bool:
        if self._is_leaving:
            return time.monotonic() < self._deadline and self._interruption is not Order.CANCEL
        is_worth_waiting = self._interruption is Order.SUSPEND and self._can_save
        return not self._interruption or (is_worth_waiting and time.monotonic() < self._deadline)

    @property
    def _needs_checkpoint(self) -> bool:
        """For another reason than a pause, which the script is already waiting for."""
        return self._is_checkpoint_due or self._interruption is Order.SUSPEND

    def _poll(self, is_main: bool) -> list[CommandStatus]:
        if not (self._saving or self._is_leaving):
            self._want_save(self._can_save and self._needs_checkpoint)
        has_progress = is_main and (self._is_restoring or self._merger.trainings > 0)
        return self._nodes.each(lambda node: node.poll(has_progress, is_main and self._has_objective))

    def _want_save(self, is_wanted: bool) -> None:
        if is_wanted != self._is_save_wanted:
            self._is_save_wanted = is_wanted
            self._tell("want_save", is_wanted)

    def _tell(self, method: str, *arguments: object) -> None:
        """Calls a method of each node's `HookFiles`."""
        self._nodes.each(lambda node: node.tell_hooks(method, *arguments))

    def _take(self, polled: list[CommandStatus], may_stop: bool) -> bool:
        """Until a resumed training begins, the script only repeats what the curve has."""
        messages = [message for own in polled for message in own.messages]
        if self._is_leaving:
            for message in messages:
                self._raise_if_given_up(message)
            return not any(message.question for message in messages)
        # The code after a training may upload or test, and is not to be cut short.
        may_stop = may_stop and (self._training is not None or not self._merger.trainings)
        for message in messages:
            if message.kind is Kind.NOTE:
                self._emit(Noted(message.text))
            elif message.kind is Kind.SUMMARY:
                self._merger.take_summary(message)
            elif message.kind is Kind.METRICS and not (self._is_restoring or self._report(message, may_stop)):
                return False
        if not (self._is_restoring or super()._take(polled, may_stop and not self._is_pausing)):
            return False
        return all(self._answer(message) for message in messages if message.question)

    def _report(self, message: Message, may_stop: bool) -> bool:
        """False when the trial is to stop."""
        if self._training and message.source != TRACKER and message.pid != self._training.pid:
            return True
        if (report := self._merger.hook_report(message)) is None:
            return True
        self._has_objective |= self._curve.objective.metric in report.metrics
        order = self._pass_on(report, self._can_save and message.can_save, may_stop and not self._is_pausing)
        self._is_pausing |= order is Order.PAUSE
        return order is not Order.STOP

    def _answer(self, message: Message) -> bool:
        """False when the trial is to stop, and then the script gets no answer."""
        should_save = False
        self._raise_if_given_up(message)
        match message.kind:
            case Kind.BEGIN:
                self._begin(message)
            case Kind.WAIT:
                should_save = self._wants_checkpoint(message)
                if self._interruption and self._can_save and not should_save:
                    return False
            case Kind.TIMED:
                self._tell("answer", message.question, vars(self._ask_for_evaluations(self._timing(message))))
                return True
            case Kind.SAVED:
                self._take_checkpoint(message)
            case Kind.END:
                should_save = self._end(message)
        if should_save:
            self._emit(report := self._merger.progress(message.step))  # a checkpoint goes by the curve's step
            self._curve.add(report)
            self._saving, message.step = message, report.step
            self._want_save(False)
            self._begin_save(report.step)
        self._tell("answer", message.question, should_save)
        return True

    def _timing(self, message: Message) -> Timing:
        timing = Timing(**message.timing or {})
        works_on_sample = self._curve.objective.metric in self._merger.named(message.metrics)
        return timing if works_on_sample else dataclasses.replace(timing, rows=0)

    def _raise_if_given_up(self, message: Message) -> None:
        if message.kind is Kind.RESTORE_FAILED:
            raise _StartsAgain(Ended(stopped=True, unusable_checkpoint=message.text))
        if message.kind is Kind.LEFT_TRACE:
            self._emit(Noted(f"{ONLY_OWN_EVALUATIONS} {message.text}. The trials that had one start again."))
            raise _StartsAgain(Ended(stopped=True, has_evaluation_left_trace=True))

    def _begin(self, message: Message) -> None:
        self._merger.begin_training(message.step or 0, message.total)
        self._training, self._can_save = message, message.can_save and self._merger.trainings == 1
        self._saved_at = time.monotonic()
        self._drop_unconfirmed()
        if self._is_restoring:
            self._is_restoring = False
            self._nodes.each(lambda node: node.bring_back_output())
        if self._merger.trainings == 2:
            self._waits_at_rungs = False
            self._emit(TrainsAgain())

    def _wants_checkpoint(self, message: Message) -> bool:
        has_reason = self._is_pausing or self._needs_checkpoint
        if has_reason and self._can_save and message.can_save and message.step != self._saved_step:
            return True
        self._is_pausing = False
        if has_reason:  # the hook is not to ask again at each step
            self._saved_at = time.monotonic()
        return False

    def _take_checkpoint(self, message: Message) -> None:
        assert self._saving and self._saving.step is not None
        if message.text:
            self._emit(Noted(message.text))
            self._drop_unconfirmed()
            self._can_save = self._is_pausing = False
            return
        saved, is_final = self._finish_save(self._saving.step), self._saving.kind is Kind.END
        self._saving = None
        if is_final:
            self._final = saved
            return
        self._saved_step = saved.step
        self._emit(saved)
        if self._is_pausing or self._interruption:
            self._is_leaving = True
            left = self._deadline - time.monotonic()  # half of the grace is left for ending it
            self._allow(min(_STEP_AFTER_SAVE_SECONDS, left / 2))

    def _end(self, message: Message) -> bool:
        """Whether to keep the model."""
        if not self._training or message.pid != self._training.pid:
            return False
        step = self._merger.progress(message.step).step
        self._training, self._can_save, self._is_pausing = None, False, False
        self._merger.end_training()
        self._tell("note_trained")
        return message.can_save and self._config.keeps_final and step != self._saved_step
