"""What a built-in trainable tells the orchestrator about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from ..own.search_spaces import Layout, Misfit
from .errors import Problem
from .scoring.protection import RateSettings
from .trial import Trial
from .validation import Section

P = TypeVar("P", bound=Section)

ABSENT = "absent"
"""In place of the hash of a watched file that is not there."""
SAMPLED_ABOVE = 256 * 2**20
"""Of a larger file, a task's fingerprint has only a sample."""
MOST_FOLDS = 100
TEST_SPLIT = "test"
"""As a task's `evaluate_on`, in place of a file."""
HELD_OUT_FILE = "held_out.json"
"""Where a trial with `evaluate_on` writes the number of those rows and their metrics."""


@dataclass(frozen=True)
class Target:
    """What a trial is to run on, and to be judged by."""

    backend: str
    layout: Layout
    device: str
    metrics: tuple[str, ...] = ()
    """Those that the objective names, with the one that ranks trials first."""


@dataclass(frozen=True)
class Unit:
    """The tokens that a metric is a mean over. Its values compare only where these are the same."""

    vocabulary: str
    """A hash."""
    source: str
    """The model or the tokenizer that has it."""
    instead: str
    """The metric that compares all the same."""


@dataclass(frozen=True)
class SchedulePrefix:
    """The start of a trial's schedule, which trials that differ only in length have in common."""

    group: str
    """The same for all of them."""
    shared: float
    """How far this trial's schedule does not depend on its length."""
    total: float


@dataclass(frozen=True)
class Prepared:
    """What was made ready for a trial before its ranks start."""

    inputs: dict[str, Any]
    """Handed to `Task.train` on every rank."""
    fingerprint: dict[str, str]
    """What the result depends on besides the parameters, under names that the user will understand."""
    prefix: SchedulePrefix | None = None
    """In steps."""
    baselines: dict[str, float] = field(default_factory=dict)
    """By metric, what always answering with the majority class would score."""
    watched: dict[str, str] = field(default_factory=dict)
    """As `fingerprint`, for what surrounds the trainable: variables, helper modules and keys."""
    data: dict[str, str] = field(default_factory=dict)
    """The version of each file, folder and array that the trial is known to read."""
    rate: RateSettings = field(default_factory=RateSettings)
    """The planner fills it in."""
    scored_on: dict[str, str] = field(default_factory=dict)
    """Hashes of what two scores must have in common to compare, such as the dev data."""


def misfit_problem(misfit: Misfit) -> Problem:
    return Problem(
        f"parallel.{misfit.key} {misfit.cause}", misfit.fix, ("parallel", misfit.key), kind="misfit"
    )


class Task(ABC, Generic[P]):
    """A built-in trainable. Only `preload` and `train` run on the ranks, and only they may import torch."""

    params: type[P]
    placeholders: Mapping[str, Any]
    """A valid value for each required parameter, used to look for further problems after a first."""
    cosmetic: frozenset[str]
    """Parameters that are no part of a trial's id: they change no result, or its fingerprint has them."""
    metric_fixes: Mapping[str, str] = {}
    """For a metric that it reports only under some parameters, how to get it."""

    @abstractmethod
    def prediction_metrics(self, params: P) -> tuple[str, ...]:
        """The metrics that it computes from predictions. One of the user's may take the place of any."""

    @abstractmethod
    def measured_metrics(self, params: P) -> tuple[str, ...]:
        """Its other metrics."""

    @abstractmethod
    def example_predictions(self, params: P) -> tuple[list[Any], list[dict[str, Any]]]:
        """Right and wrong predictions with their dev rows, to try a metric on. Raises InputError."""

    def unit(self, params: P, metric: str) -> Unit | None:
        """What the metric is counted in, if trials may differ in that and it is known here."""
        return None

    @abstractmethod
    def is_path(self, name: str, value: str, folder: Path) -> bool:
        """Whether `value`, given for the dotted parameter `name`, is a path from `folder`."""

    @abstractmethod
    def check(self, params: P, target: Target) -> Iterator[Problem]:
        """What stands in the way of this trial. Downloads nothing, and is quick when it is repeated."""

    @abstractmethod
    def memory(self, params: P, target: Target) -> dict[str, int] | None:
        """An estimate of the fullest rank's bytes by kind, if the model's sizes are known here."""

    @abstractmethod
    def smaller_passes(self, params: P, target: Target) -> Iterator[dict[str, Any]]:
        """Changes to the parameters that keep the global batch, and each need less memory than the last."""

    @abstractmethod
    def prefix(self, params: P) -> tuple[SchedulePrefix, bool]:
        """The start of the schedule, in epochs or steps, and whether it is shared.

        If it is not, it is the one that `wsd` would give.
        """

    @abstractmethod
    def environment(self, target: Target) -> dict[str, str]:
        """Variables that must be set before a rank starts."""

    @abstractmethod
    def prepare(self, params: P, target: Target, cache: Path) -> Prepared:
        """Downloads and tokenises, once for all trials that share the work. Raises InputError."""

    @abstractmethod
    def preload(self, backend: str) -> None:
        """Imports what `train` will need, in a process that ranks are forked from."""

    @abstractmethod
    def train(self, trial: Trial, inputs: dict[str, Any]) -> None:
        """Runs one trial on one rank."""
