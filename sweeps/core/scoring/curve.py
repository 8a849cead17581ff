"""A trial's reports, reduced to its score, its progress and whether it has diverged."""

import itertools
import math
import re
from dataclasses import dataclass, field

from ..evaluations import SAMPLE, Sample
from ..rungs import rung_near
from .lessons import Lesson
from .objective import Objective
from .protection import Protection

MAX_SKIPPED = 50
"""Halving a loss scale of 2**32 down to 1 skips about 33 steps. More than this in a row is no warm-up."""

_SPACING = 1.15
_TRAINING_LOSS = re.compile(r"(?i)train(?:ing)?[/_. -]loss|loss[/_. -]train(?:ing)?|loss")


@dataclass(frozen=True)
class Report:
    """One call of `Trial.report`."""

    step: int
    total: int | None
    metrics: dict[str, float]
    skipped: bool = False
    time: float = 0.0
    is_extra: bool = False
    """An evaluation that a hook added to a script's own, whose weights the script cannot have kept."""
    keeps_best: bool = False
    """The trial will end with the best of such values, so that is the one to prune it by."""
    loaded_step: int | None = None
    """The earlier step whose weights the trial has loaded as its result. The metrics are theirs."""
    is_summary: bool = False
    """What the trial has returned, or put in W&B's summary. It overrules the curve under `at: last`."""
    sample: Sample | None = None
    """Set where the trial is compared on a sample of the dev rows. Then no other value stands for a rung."""
    lessons: tuple[Lesson, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.total is not None and self.step >= self.total


@dataclass
class Curve:
    """A trial's learning curve: its score, its progress and its values at the rungs so far."""

    objective: Objective
    protection: Protection = field(default_factory=Protection)
    reports: int = 0
    step: int = 0
    progress: float = 0.0
    score: float | None = None
    score_step: int | None = None
    evaluated_at: int | None = None
    """The last step with a value of the objective."""
    latest: dict[str, float] = field(default_factory=dict)
    """The last value of every metric."""
    scored: dict[str, float] = field(default_factory=dict)
    """`latest` as it stood at the step that gave the score."""
    rungs: dict[int, float] = field(default_factory=dict)
    """The score at each rung that an evaluation fell near."""
    also_rungs: dict[str, dict[int, float]] = field(default_factory=dict)
    """For each further objective, its latest value at those rungs."""
    protected: list[int] = field(default_factory=list)
    """The rungs at which it must not be pruned, since its score said nothing yet."""
    sample_rows: int = 0
    """The size of the sample that the rungs are scored on, or 0 for the whole dev set."""
    sample_score: float | None = None
    """The latest on that sample. It is never the trial's `score`."""
    sampled_at: int = 0
    """The step of that."""
    errors: dict[int, list[float]] = field(default_factory=dict)
    """By rung, the objective's vector of `Sample.errors`."""
    skipped_in_a_row: int = 0
    divergence: str | None = None
    loaded_step: int | None = None
    """That of the weights which the trial ended with, if it loaded earlier ones."""
    is_short: bool = False
    """More of its schedule is left than lay between its last two steps."""
    lessons: list[Lesson] = field(default_factory=list)
    _scores: list[tuple[int, float]] = field(default_factory=list)
    _kept_best: float | None = None
    _own_best: tuple[float, int, dict[str, float]] | None = None
    """The score, its step and its metrics, if extra evaluations are left out."""

    @property
    def metric_names(self) -> str:
        """All that was reported, for a message."""
        return ", ".join(self.latest) or "nothing"

    def add(self, report: Report) -> int | None:
        """Takes in the next report, and returns the rung that it gives a score to, if any."""
        for lesson in report.lessons:
            self._learn(lesson)
        if report.step != self.step or not self.reports:
            self.skipped_in_a_row = self.skipped_in_a_row + 1 if report.skipped else 0
            self.loaded_step = None
            self.is_short = (report.total or 0) - report.step > report.step - self.step
        self.reports += 1
        self.loaded_step = report.loaded_step or self.loaded_step
        self.step = report.step
        if report.total:
            if not (self.progress or self.sample_rows or self.objective.also):
                self._place_earlier_scores(report.total)
            self.progress = min(1.0, report.step / report.total)
        metrics = dict(report.metrics)
        for name in _lost_losses(metrics) if report.skipped else ():
            del metrics[name]
        if report.is_summary and self.objective.at == "best":
            metrics = {name: value for name, value in metrics.items() if name not in self.latest}
        self.latest |= metrics
        self.protection.add(report.step, metrics)
        self.divergence = self.divergence or self._divergence(metrics)
        value = metrics.get(self.objective.metric)
        if value is None and self.score_step in (report.step, self.loaded_step or report.step):
            self.scored |= metrics
        if self.divergence:
            return None
        rung = self._add_score(value, report) if value is not None else None
        return (report.sample and self._add_sample(report, report.sample)) or rung

    def _learn(self, lesson: Lesson) -> None:
        """Drops what was misread for want of it."""
        if lesson in self.lessons:
            return
        self.lessons.append(lesson)
        self.latest.pop(lesson.metric, None)
        self.scored.pop(lesson.metric, None)
        if lesson.bears_on(self.objective):
            self.rungs, self.also_rungs, self.protected = {}, {}, []
        if not lesson.metric:
            self.progress = 0
        elif lesson.metric == self.objective.metric:
            self.score = self.score_step = self.evaluated_at = self._own_best = None
            self._scores = []

    def _add_score(self, value: float, report: Report) -> int | None:
        before, self.evaluated_at = self.evaluated_at or 0, report.step
        score = self._take_score(value, report)
        if report.keeps_best:
            score = self._kept_best = self._better(score, self._kept_best)
        is_compared_on_sample = self.sample_rows or (report.sample and self.objective.at == "last")
        return None if is_compared_on_sample else self._add_rung(score, report, before)

    def _add_sample(self, report: Report, sample: Sample) -> int | None:
        """A value that is not finite, or whose error is unknown, may be the fault of the sample alone."""
        name = self.objective.metric
        value = report.metrics.get(SAMPLE + name, math.nan)
        is_unlike = (self.rungs or self.sample_rows) and sample.rows != self.sample_rows
        if is_unlike or not math.isfinite(value) or self.objective.at == "best":
            return None
        before, self.sampled_at, self.sample_rows = self.sampled_at, report.step, sample.rows
        self.sample_score = self._better(value, self.sample_score) if report.keeps_best else value
        rung = self._add_rung(self.sample_score, report, before)
        if rung and name in sample.errors:
            self.errors[rung] = sample.errors[name]
        elif rung and rung not in self.protected:
            self.protected.append(rung)
        return rung

    def _remember(self, step: int, score: float) -> None:
        """Keeps a thinned copy of the scores, in which the early ones lie closest."""
        earlier = self._scores
        if len(earlier) > 1 and earlier[-1][0] < _SPACING * earlier[-2][0]:
            earlier.pop()
        earlier.append((step, score))

    def _place_earlier_scores(self, total: int) -> None:
        """Gives rungs to the scores that came before the last step was known."""
        for (before, _), (step, score) in itertools.pairwise([(0, 0.0), *self._scores]):
            if (rung := rung_near(step, before, total)) and rung not in self.rungs:
                self.rungs[rung] = score
                self.protected += [rung] * self.protection.holds(rung, step, total)

    def _add_rung(self, score: float, report: Report, previous_step: int) -> int | None:
        self._remember(report.step, score)
        if not report.total or self.loaded_step:
            return None
        rung = rung_near(report.step, previous_step, report.total)
        if rung is None or rung in self.rungs:
            return None
        earlier = self.rungs.values() if self.objective.at == "best" else ()
        self.rungs[rung] = min([score, *earlier], key=self.objective.cost)
        for name in (one.metric for one in self.objective.also if not self.sample_rows):
            if math.isfinite(self.latest.get(name, math.nan)):
                self.also_rungs.setdefault(name, {})[rung] = self.latest[name]
        if self.protection.holds(rung, report.step, report.total):
            self.protected.append(rung)
        return rung

    def _better(self, score: float, other: float | None) -> float:
        return score if other is None else min(score, other, key=self.objective.cost)

    def _take_score(self, value: float, report: Report) -> float:
        """Under `at: best`, an extra evaluation is the score only until the trial's next own one."""
        if self._own_best and not report.is_extra:
            self.score, self.score_step, self.scored = self._own_best
        cost = self.objective.cost
        is_first_own = not (report.is_extra or self._own_best)
        if (
            self.score is None
            or is_first_own
            or self.objective.at == "last"
            or self.loaded_step
            or cost(value) < cost(self.score)
        ):
            self.score, self.scored = value, dict(self.latest)
            self.score_step = self.loaded_step or report.step
        if not report.is_extra:
            self._own_best = self.score, self.score_step or 0, self.scored
        return self.score

    def _divergence(self, metrics: dict[str, float]) -> str | None:
        losses = (name for name in _lost_losses(metrics) if self.step or name == "loss")
        for name in (self.objective.metric, *losses):
            if not math.isfinite(metrics.get(name, 0.0)):
                return f"{name} is {metrics[name]} at step {self.step}"
        if self.skipped_in_a_row >= MAX_SKIPPED:
            return f"{MAX_SKIPPED} steps in a row were skipped, up to step {self.step}"
        return None


def _lost_losses(metrics: dict[str, float]) -> list[str]:
    """The names of the training losses that are not finite."""
    return [
        name for name, value in metrics.items() if not math.isfinite(value) and _TRAINING_LOSS.fullmatch(name)
    ]
