"""Joins what hooks report with what the logs say, into the reports of one trial.

A training framework's hook goes first, since its values and steps are exact. Logs add what it lacks. Values
for W&B or MLflow go last: their steps may count anything, and so serve only while nothing else has any.
"""

import dataclasses
import math
import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping
from typing import TypeVar

from ...core.evaluations import SAMPLE, Sample
from ...core.scoring.curve import Report
from ..hooks.protocol import TRACKER, Message
from .clues import Clues
from .following import Source
from .formats.base import Reading, whole
from .merging import Merger
from .names import as_wanted, metric_name
from .normalizer import Normalizer
from .synonyms import usual_names

_TRACKERS = 10**7
"""Above the number of any log's source."""
_REMEMBERED = 64

T = TypeVar("T")


class HookMerger(Merger):
    """A `Merger` that also takes hooks' messages.

    `wanted` are the metrics that the objective names, and `own_names` those of the user's patterns.
    """

    def __init__(
        self,
        total: int | None,
        epochs: float | None,
        resumed_at: int,
        wanted: Collection[str],
        own_names: Collection[str],
    ) -> None:
        super().__init__(total, epochs, resumed_at)
        self._wanted, self._own_names = wanted, own_names
        self._normalizers = defaultdict[tuple[str, int], Normalizer](lambda: Normalizer(Clues(epochs)))
        self._exact = defaultdict[str, deque[float]](lambda: deque(maxlen=_REMEMBERED))
        """The last values that a framework gave, of which a log may have rounded copies."""
        self._has_logged = self._is_training = False
        self.trainings = self._offset = 0
        self._summaries = defaultdict[int, dict[str, float]](dict)

    def take_summary(self, message: Message) -> None:
        self._summaries[message.rank] |= self._reading(message).metrics

    @property
    def summary(self) -> dict[str, float]:
        """What the script has declared to be its result. For each name, the lowest rank counts."""
        ranks = sorted(self._summaries, reverse=True)
        return {name: value for rank in ranks for name, value in self._summaries[rank].items()}

    def begin_training(self, step: int, total: int | None) -> None:
        self.trainings, self._is_training = self.trainings + 1, True
        if self.trainings == 1:
            self._forget()
            self._step, self._total = max(step, self._resumed_at), total or self._given_total
        else:
            self._offset = self._step - step

    def end_training(self) -> None:
        self._is_training = False

    def _forget(self) -> None:
        self._step, self._total = self._resumed_at, self._given_total
        self._steps.clear()
        self._givers.clear()

    def progress(self, step: int | None) -> Report:
        """A report with no metrics. A later training counts on from the first, which was the schedule."""
        if step is not None and self._is_training:
            self._step = max(self._step, self._offset + step)
        if self.trainings > 1:
            self._total = self._step or None
        return Report(self._step, self._total, {}, time=time.time())

    def report(self, source: Source, reading: Reading) -> Report | None:
        """The report for a log's reading, less the values that a hook has given."""
        if reading.metrics and not (self._has_logged or self.trainings):
            self._has_logged = True
            if self._givers:  # the steps so far were a tracker's
                self._forget()
        reading.metrics = {name: n for name, n in reading.metrics.items() if not self._is_copy(name, n)}
        reading.lessons = [] if self.trainings else reading.lessons
        return super().report(source, reading)

    def _is_copy(self, name: str, value: float) -> bool:
        """After the training, a script may print other values under the same name, such as a test set's."""
        known = self._exact.get(name, ())
        is_rounded = (math.isclose(value, one, rel_tol=1e-3, abs_tol=6e-5) for one in known)
        return bool(known) and (self._is_training or any(is_rounded))

    def hook_report(self, message: Message) -> Report | None:
        if message.sample:
            return self._sample_report(message, Sample(**message.sample))
        reading = self._reading(message)
        if message.source == TRACKER or not self.trainings:
            reading.metrics = {name: n for name, n in reading.metrics.items() if name not in self._exact}
            report = super().report((_TRACKERS + message.rank, ""), reading) if reading.metrics else None
            return report and dataclasses.replace(report, keeps_best=message.keeps_best)
        is_repeated = self.trainings == 1 and message.step is not None and message.step < self._resumed_at
        metrics = {name: n for name, n in reading.metrics.items() if name not in self._own_names}
        if reading.skipped:
            metrics.pop("loss", None)
        if reading.has_lost_loss:
            metrics["loss"] = math.nan
        for name, value in metrics.items():
            self._exact[name].append(value)
        if is_repeated:  # the script has resumed from an earlier checkpoint of its own
            return None
        before = self._percent()
        report = dataclasses.replace(
            self.progress(message.step),
            metrics=metrics,
            is_extra=message.is_extra,
            keeps_best=message.keeps_best,
            loaded_step=message.loaded_step and self._offset + message.loaded_step,
        )
        return report if metrics or message.loaded_step or self._percent() != before else None

    def _sample_report(self, message: Message, sample: Sample) -> Report | None:
        if (message.step or 0) < self._resumed_at:
            return None
        metrics = self.named(message.metrics)
        for name, value in metrics.items():  # what the script logs meanwhile under that name is a copy
            self._exact[name].append(value)
        return dataclasses.replace(
            self.progress(message.step),
            metrics={SAMPLE + name: value for name, value in metrics.items()},
            is_extra=True,
            keeps_best=message.keeps_best,
            sample=Sample(sample.rows, self.named(sample.errors)),
        )

    def named(self, values: Mapping[str, T]) -> dict[str, T]:
        """What a Trainer's evaluation gave, under the names that a report would have."""
        usual = {name: value for one, value in values.items() for name in usual_names(metric_name(one))}
        return {
            name: one for name, one in self._with_wanted(usual, values).items() if name not in self._own_names
        }

    def _with_wanted(self, usual: dict[str, T], written: Mapping[str, T]) -> dict[str, T]:
        """Adds the objective's metrics as it spells them. One that the script spells so too goes first."""
        spelt = {name: written[name] for name in self._wanted if name in written}
        return usual | {name: usual[own] for name, own in as_wanted(self._wanted, usual).items()} | spelt

    def _percent(self) -> int:
        return self._step * 100 // self._total if self._total else 0

    def _reading(self, message: Message) -> Reading:
        metrics = {metric_name(name): value for name, value in message.metrics.items()}
        reading = Reading.of(metrics)
        reading.step = whole(message.step) if message.step is not None else reading.step
        self._normalizers[message.source, message.rank].normalize(reading, message.source)
        reading.metrics, reading.lessons = self._with_wanted(reading.metrics, message.metrics), []
        return reading

    def _place(self, source: Source, reading: Reading) -> int:
        is_tracker = source[0] >= _TRACKERS
        if self.trainings or (is_tracker and self._has_logged):
            return self._step
        return max(super()._place(source, reading), self._step * is_tracker)
