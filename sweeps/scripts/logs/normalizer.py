"""Brings the readings of one log into the terms that all logs share: its steps, names and divergence."""

import functools
import math

from ...core.scoring.curve import MAX_SKIPPED
from .formats.base import Reading, whole
from .names import metric_name, split_of, with_synonyms

_HUGGING_FACE = ("huggingface", "trainer_state")
_PREFERRED_FOR_LOSS = ("train", "eval", "test")
_PREFERRED = ("eval", "test", "train")
_REWARDS = ("reward", "reward_std", "mean_reward", "reward_mean")
_MAX_ZEROS = 3
_VISIBLE_LOSS = 0.01
"""A loss above this does not reach exactly 0 by learning."""


class Normalizer:
    """Counts steps through the run, adds the usual names, and marks a loss that is lost."""

    def __init__(self, epochs: float | None) -> None:
        self.divergence, self._steps, self._synonyms = DivergenceCheck(), StepCounter(epochs), Synonyms()

    def normalize(self, reading: Reading, format: str | None) -> Reading:
        self._steps.place(reading)
        is_trainer = format in (*_HUGGING_FACE, "paddlenlp") or "train_runtime" in reading.metrics
        self._synonyms.add_to(reading, is_train_loss_a_mean=is_trainer)
        # The Trainer leaves a loss that is NaN out of its mean, and so prints 0.
        self.divergence.add(reading, prints_nan_as_zero=format in _HUGGING_FACE)
        return reading

    def close(self) -> list[Reading]:
        """What is known only once the log has ended."""
        return self._synonyms.close() + self._steps.close()


class StepCounter:
    """Turns the steps and epochs that a log prints into one count over the whole run.

    `epoch 1 step 10/100` may count through the run or start again each epoch. Until the log shows which, its
    readings have no total, so nothing is pruned by it.
    """

    def __init__(self, given_epochs: float | None) -> None:
        self._given_epochs = given_epochs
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


class Synonyms:
    """Gives a log's metrics their usual names too: `valid_loss` is `eval_loss`, `train/loss` is `loss`.

    Of the metrics that could go by one name, one does throughout a log, so that no curve mixes two. That is
    the one which the log itself calls so. Failing that, `loss` is training's, and any other name is
    validation's or else the test's.
    """

    def __init__(self) -> None:
        self._owners: dict[str, tuple[int, str]] = {}
        """By name, how far down the preference its metric is, and what the log calls that."""
        self._train_accuracy: float | None = None

    def add_to(self, reading: Reading, is_train_loss_a_mean: bool) -> None:
        """Adds the names. `is_train_loss_a_mean` means over the whole run, as a Trainer's at its end is."""
        usual = with_synonyms(reading.metrics)
        offers = sorted(
            (rank, written, name)
            for written in reading.metrics
            if not (written == "train_loss" and is_train_loss_a_mean)
            for name, rank in _names_for(written, written in reading.qualified)
        )
        for rank, written, name in offers:
            owner = self._owners.get(name)
            if owner is None or rank < owner[0]:
                owner = self._owners[name] = rank, written
            if owner[1] != written:
                continue
            if name == "accuracy" and split_of(written)[0] == "train":
                self._train_accuracy = reading.metrics[written]
            else:
                reading.metrics[name] = reading.metrics[written]
        reading.metrics |= usual

    def close(self) -> list[Reading]:
        """Training's accuracy is the `accuracy` only of a log that has ended with no other."""
        value, self._train_accuracy = self._train_accuracy, None
        is_alone = value is not None and split_of(self._owners["accuracy"][1])[0] == "train"
        return [Reading({"accuracy": value})] if is_alone and value is not None else []


def usual_names(written: str) -> list[str]:
    """That name, and the others that it goes by where no further metric claims them."""
    return [name for name, _ in _names_for(written, False)] + list(with_synonyms({written: 0}))


@functools.lru_cache(maxsize=4096)
def _names_for(written: str, is_qualified: bool) -> tuple[tuple[str, int], ...]:
    split, rest = split_of(written)
    names, base = [(written, 0)], metric_name(rest)
    if split and base in ("loss", "accuracy"):
        names.append((f"{split}_{base}", 1))
    if split and (is_qualified or (split, base) in (("train", "loss"), ("eval", "accuracy"))):
        names.append((base, 1 + (_PREFERRED_FOR_LOSS if base == "loss" else _PREFERRED).index(split)))
    return tuple(names)


class DivergenceCheck:
    """Tells from a log's readings whether training has diverged."""

    def __init__(self) -> None:
        self._skipped = self._zeros = 0
        self._loss = math.inf
        self._is_diverged = False

    @property
    def is_diverged(self) -> bool:
        """Whether it has, as things stand after the last reading."""
        return self._is_diverged or self._zeros > 0

    def add(self, reading: Reading, prints_nan_as_zero: bool) -> None:
        """Marks the reading if its loss is lost, or is that of a skipped step."""
        metrics = reading.metrics
        loss, norm = metrics.get("loss"), metrics.get("grad_norm", 0)
        # A policy gradient's loss is 0 whenever its advantages sum to 0.
        is_policy_gradient = any(math.isfinite(metrics.get(name, math.nan)) for name in _REWARDS)
        if loss == 0 and is_policy_gradient and not math.isfinite(norm):
            reading.skipped = 1
        elif loss == 0 and prints_nan_as_zero and not is_policy_gradient:
            reading.has_lost_loss = not math.isfinite(norm)
            if not norm and self._loss > _VISIBLE_LOSS:  # or else a batch had no labels
                self._zeros, reading.skipped = self._zeros + 1, 1
        elif loss is not None:
            self._skipped, self._zeros, self._loss = 0, 0, loss
        self._skipped += reading.skipped
        reading.has_lost_loss |= self._skipped >= MAX_SKIPPED or self._zeros >= _MAX_ZEROS
        self._is_diverged |= reading.has_lost_loss or not math.isfinite(loss or 0)
