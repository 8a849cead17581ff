"""Turns the steps and epochs that a log prints into one count over the whole run."""

from .formats.base import Reading, whole


class StepCounter:
    """`epoch 1 step 10/100` may count through the run or start again each epoch.

    Until the log shows which, its readings have no total, so nothing is pruned by it.
    """

    def __init__(self, epochs: float | None) -> None:
        """`epochs` is the number of them that the user gave."""
        self._given_epochs = epochs
        self._has_steps = False
        self._restarts: bool | None = None
        self._first_epoch = 1
        self._epoch: float | None = None
        self._step = self._steps_before = 0
        self._only_epochs_total: int | None = None

    def place(self, reading: Reading) -> None:
        """Sets the reading's `step` and `total` to those of the whole run."""
        epoch, epochs = reading.epoch, self._given_epochs or reading.epochs
        if reading.step is None:
            if epoch is not None and not self._has_steps:
                reading.step, reading.total = whole(epoch), whole(epochs)
            return
        self._has_steps = True
        if epoch is None or whole(epoch) is None:
            return
        step, steps = reading.step, reading.total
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


def _fits_whole_run(share: float, epochs_done: int, epochs: float) -> bool:
    """With room for a last epoch that is short, and for epochs that count from 0."""
    is_early = share * epochs < epochs_done - 1
    is_late = share * (epochs - 1) > epochs_done + 1 or (share >= 1 and epochs_done + 1 < epochs)
    return not (is_early or is_late)
