"""Turns the steps and epochs that a log prints into one count over the whole run."""

from ...core.scoring.lessons import Lesson
from .clues import Clues
from .formats.base import Reading, whole

_NEAR_THE_END = 0.75


class StepCounter:
    """Gives each reading of one log its step and its total in the whole run.

    `epoch 1 step 10/100` may count through the run or start again each epoch. Until the log shows which, its
    readings have no total, so nothing is pruned by it.
    """

    def __init__(self, clues: Clues) -> None:
        self._given_epochs = clues.epochs
        self._flag_steps, self._flag_epochs = (
            (None, None) if clues.has_learnt("overrun") else (clues.flag_steps, clues.flag_epochs)
        )
        self._step_passes, self._epoch_passes = (Passes(clues.has_learnt("restart")) for _ in range(2))
        self._has_steps = self._has_total = self._epochs_lead = False
        self._epochs = self._given_epochs or self._flag_epochs
        self._restarts: bool | None = None
        self._first_epoch = 1
        self._epoch: float | None = None
        self._step = self._steps_before = 0
        self._only_epochs_total: int | None = None

    def place(self, reading: Reading, is_own_format: bool) -> None:
        """Sets the reading's `step` and `total`. A framework's own lines do not start again unannounced."""
        epoch = reading.epoch
        if epoch is None and reading.step is None and is_own_format and self._flag_epochs:
            epoch = own if (own := reading.metrics.get("epoch", 0.5)) % 1 == 0 else None
        if (
            self._flag_epochs
            and (epoch or 0) > self._flag_epochs
            and not (self._given_epochs or reading.epochs)
        ):
            self._drop_flags(reading)
        epochs = self._given_epochs or reading.epochs or self._flag_epochs
        if reading.step is None:
            if epoch is not None:
                self._place_epoch(reading, epoch, epochs, is_own_format)
            return
        self._has_steps, self._has_total = True, self._has_total or bool(reading.total)
        if epoch is not None and whole(epoch) is not None:
            self._place_in_epoch(reading, reading.step, epoch, epochs)
        elif is_own_format:
            self._step_passes.place(reading, self._epochs)
        if self._flag_steps and not self._has_total:
            if (reading.step or 0) > self._flag_steps:
                self._drop_flags(reading)
            reading.total = whole(self._flag_steps)

    def _drop_flags(self, reading: Reading) -> None:
        self._flag_steps = self._flag_epochs = None
        self._epochs = self._given_epochs
        reading.lessons.append(Lesson("overrun"))

    def _place_epoch(self, reading: Reading, epoch: float, epochs: float | None, is_own_format: bool) -> None:
        """For a line that has an epoch and no step."""
        self._epochs = epochs or self._epochs
        if self._has_steps:
            self._step_passes.note_epoch(reading, None if self._epochs_lead else whole(epoch), self._epochs)
            return
        self._epochs_lead = True
        reading.step, reading.total = whole(epoch), whole(epochs)
        if is_own_format and reading.step is not None:
            self._epoch_passes.place(reading, None)

    def _place_in_epoch(self, reading: Reading, step: int, epoch: float, epochs: float | None) -> None:
        steps = reading.total
        self._first_epoch = 0 if step and not epoch else self._first_epoch
        done = max(0, int(epoch) - self._first_epoch)
        is_next_epoch = self._epoch is not None and epoch > self._epoch
        if is_next_epoch and (step < self._step or (step == self._step == steps and self._restarts is None)):
            self._restarts = True
        elif self._restarts is None:
            if epoch != int(epoch) or epochs == 1 or (is_next_epoch and step > self._step):
                self._restarts = False
            elif steps and epochs and not _fits_whole_run(step / steps, done, epochs):
                self._restarts = True
        if self._restarts:
            self._steps_before = done * steps if steps else self._steps_before + self._step * is_next_epoch
            reading.step = self._steps_before + step
            reading.total = round(epochs * steps) if epochs and steps else None
        elif self._restarts is None:
            reading.total = None
        self._only_epochs_total = steps if self._restarts is None and not (epochs or done) else None
        self._epoch, self._step = epoch, step

    def close(self) -> list[Reading]:
        """The total of a log that has ended in its first epoch."""
        total, self._only_epochs_total = self._only_epochs_total, None
        return [Reading(total=total)] if total else []


class Passes:
    """A counter that may start again, in lines that do not say which pass they are of, as `step 25/80`.

    Nothing tells its first pass from a whole run, unless other trials have shown that it `may_restart`.
    """

    def __init__(self, may_restart: bool) -> None:
        self._may_restart, self._restarts = may_restart, False
        self._first: int | None = None
        self._length: int | None = None
        self._last = self._before = self._done = self._epochs_ended = 0
        self._follows_epoch = False

    def place(self, reading: Reading, passes: float | None) -> None:
        """Counts the reading's step on from the earlier passes, of which the run has `passes` in all."""
        step, length = reading.step or 0, reading.total
        if self._first is None:
            self._first, self._length = step, length
        if length != self._length:  # it is of another loop
            if self._restarts:
                reading.step = reading.total = None
            return
        if self._has_gone_round(step):
            self._learn(reading)
            self._done = max(self._done + 1, self._epochs_ended)
            self._before = self._done * length if length else self._before + self._last
        self._last, self._follows_epoch, reading.step = step, False, self._before + step
        if self._restarts or self._may_restart:
            reading.total = self._total(passes)

    def _has_gone_round(self, step: int) -> bool:
        """Ranks that share a log may lag each other, so a small step back is none."""
        first, last, length = self._first or 0, self._last, self._length
        if not length:
            return step < last and self._follows_epoch
        if first == length == last == step:
            return self._follows_epoch
        return step < last and last >= length / 2 and (step <= first or last - step >= length / 2)

    def note_epoch(self, reading: Reading, ended: int | None, epochs: float | None) -> None:
        """Takes in a line with an epoch and no step. `ended` is its number, if it follows its steps."""
        self._follows_epoch, self._epochs_ended = True, ended or 0
        share = self._last / self._length if self._length else 0
        is_late = reading.epochs and share >= _NEAR_THE_END and _is_late(share, ended or 1, reading.epochs)
        if is_late:
            self._learn(reading)
        if self._restarts:
            reading.total = self._total(epochs)

    def _learn(self, reading: Reading) -> None:
        if self._length and not self._restarts:
            reading.lessons.append(Lesson("restart"))
        self._restarts = True

    def _total(self, passes: float | None) -> int | None:
        is_known = self._restarts and self._done < (passes or 0)
        return round((passes or 0) * self._length) if self._length and is_known else None


def _fits_whole_run(share: float, epochs_done: int, epochs: float) -> bool:
    """With room for a last epoch that is short, and for epochs that count from 0."""
    return not (share * epochs < epochs_done - 1 or _is_late(share, epochs_done, epochs))


def _is_late(share: float, epochs_done: int, epochs: float) -> bool:
    return share * (epochs - 1) > epochs_done + 1 or (share >= 1 and epochs_done + 1 < epochs)
