"""What the hooks of training frameworks share: when a script waits for its verdict, saves and resumes."""

from __future__ import annotations

import contextlib
import os
import pickle
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import torch

from ...core.rungs import rung_near
from . import channel
from .evaluation_cost import EvaluationCost
from .process_state import Attributes, RandomState, random_state_kept, weight_samples
from .protocol import Kind, Message

T = TypeVar("T")

_CHECK_SECONDS = 1
"""About how often the ranks ask whether a checkpoint is wanted."""


@dataclass
class RungTracker:
    """Follows one kind of report as the trial's curve will, to know which of them stand for a rung."""

    total: int
    previous: int = 0
    taken: set[int] = field(default_factory=set)

    def add(self, step: int) -> bool:
        """Whether a report at this step gives a rung its score."""
        rung, self.previous = rung_near(step, self.previous, self.total), step
        if rung is None or rung in self.taken:
            return False
        self.taken.add(rung)
        return True

    def lacking(self, step: int, next_report: int) -> int | None:
        """The rung that the step has reached, if neither an earlier report nor the next stands for it.

        >>> [RungTracker(100).lacking(*steps) for steps in [(19, 50), (20, 50), (20, 22)]]
        [None, 20, None]
        """
        rung = rung_near(step, step - 1, self.total)
        is_covered = rung in self.taken or rung == rung_near(next_report, self.previous, self.total)
        return None if is_covered else rung


@dataclass
class _Saved:
    """One rank's addition to the framework's checkpoint."""

    identity: dict[str, object]
    attributes: list[dict[str, bytes]]
    trainable: list[bool]
    trackers: tuple[RungTracker, RungTracker]
    random: RandomState
    own: dict[str, Any]


class Training(ABC):
    """One call of a framework's `train` or `fit`, on one rank.

    Only rank 0 talks to the coordinator, and it broadcasts the answers. So all ranks must call `begin`,
    `needs_evaluation`, `expect`, `after_step` and `end` alike. A framework's hook enters through `follow`.
    """

    package: str
    source: str

    def __init__(self) -> None:
        self._is_first = not channel.folder.has_trained.exists()
        restore = channel.settings().restore
        self.restore = Path(restore) if restore and self._is_first else None
        self.is_resuming = self.restore is not None
        """Until the framework's hook has put all back. Meanwhile, any fault starts the trial again."""
        self.has_begun = self.is_given_up = False
        self._must_wait = self._is_save_wanted = False
        self._check_at, self._checked = 0, (0, 0.0)
        self._rank, self._ranks = 0, 1
        self._considered: set[int] = set()
        """The rungs at which an evaluation has been added or left out."""

    @property
    @abstractmethod
    def step(self) -> int: ...

    @property
    @abstractmethod
    def model(self) -> torch.nn.Module: ...

    @abstractmethod
    def _attach(self, patches: contextlib.ExitStack, arguments: dict[str, Any]) -> None:
        """Wraps the framework's methods. It may change the `arguments` of `train` or `fit`."""

    @abstractmethod
    def _stateful(self) -> Sequence[object]:
        """The objects whose plain attributes a checkpoint is to keep."""

    @abstractmethod
    def _pause_obstacle(self) -> str | None:
        """Why this training could not be resumed exactly, whatever the step."""

    @abstractmethod
    def _is_at_resumable_step(self) -> bool: ...

    @abstractmethod
    def _write_checkpoint(self, folder: Path) -> dict[str, Any]:
        """Has the framework save. Returns what else `_restore_own` needs."""

    @abstractmethod
    def _restore_own(self, own: dict[str, Any]) -> None: ...

    def _identity(self) -> dict[str, object]:
        """What must be the same after a resume, by the words that the user is told."""
        return {
            "the weights": weight_samples(self.model),
            "the steps": (self.step, self.evaluations.total),
            "the callbacks": [type(one).__name__ for one in self._stateful()],
        }

    def follow(self, train: Callable[[], T], arguments: dict[str, Any]) -> T:
        """Runs the training. `train` must pass the framework what `arguments` has by then."""
        with contextlib.ExitStack() as patches:
            with self.guarded():
                self._attach(patches, arguments)
            try:
                result = train()
            except Exception as error:  # perhaps on this rank alone, and the script may catch it
                self._give_up(error)
                raise
            self.run(self.finish)
            return result

    def run(self, call: Callable[[], object]) -> None:
        """For a call of the hook's own, which is made only while the training is followed."""
        if self.has_begun and not self.is_given_up:
            with self.guarded():
                call()

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault of the hook's own leaves the rest of the training to the log."""
        try:
            yield
        except Exception as error:
            self._give_up(error)
            channel.say_unfit(self.package, error)

    def _give_up(self, error: Exception) -> None:
        if self.is_resuming:
            _fail_restore(channel.summary(error))
        with contextlib.suppress(OSError):
            if self.has_begun and not self.is_given_up and self._rank == 0:
                channel.ask(Message(Kind.END))
        self.is_given_up = True

    def read_saved(self, rank: int) -> _Saved:
        assert self.restore
        saved: _Saved = pickle.loads(_file_of(self.restore, rank).read_bytes())
        return saved

    def begin(self, total: int | None, rank: int, ranks: int) -> None:
        """Called once the framework has loaded its checkpoint, if any, and before the first step."""
        self._rank, self._ranks, self._total = rank, ranks, total
        self.evaluations, self._logs = RungTracker(total or 0), RungTracker(total or 0)
        self._attributes = Attributes(self._stateful())
        saved = self.read_saved(rank) if self.restore else None
        if saved:
            self._check_identity(saved)
        self._checked = self.step, time.monotonic()
        self._ask(lambda: Message(Kind.BEGIN, self.step, total, can_save=self._is_resumable()))
        if saved:
            self.saved, (self.evaluations, self._logs) = saved, saved.trackers
            self.restore_attributes()
            for parameter, is_trainable in zip(self.model.parameters(), saved.trainable):
                parameter.requires_grad = is_trainable  # a callback may have frozen or freed it
            self._restore_own(saved.own)
        self.evaluation_cost = EvaluationCost(self.step, total or 0)
        self.has_begun = True

    def _check_identity(self, saved: _Saved) -> None:
        for what, value in self._identity().items():
            if saved.identity[what] != value:
                _fail_restore(f"{what} were not those that it had saved")

    def restore_attributes(self) -> None:
        self._attributes.restore(self.saved.attributes)

    @property
    def is_compared(self) -> bool:
        """Whether the trial may be pruned in this training."""
        return self._is_first and channel.settings().prunes and self.step < (self._total or 0)

    def needs_evaluation(self, next_evaluation: int) -> bool:
        """Whether to add one at this step, given the step of the script's own next one, or 0."""
        rung = self.evaluations.lacking(self.step, next_evaluation)
        if rung is None or rung in self._considered:
            return False
        self._considered.add(rung)
        return self._from_rank_0(lambda: self.evaluation_cost.pays(rung, self.step), True)

    def expect(self, is_evaluation: bool) -> None:
        """Announces a report at this step, so that the script waits if it stands for a rung."""
        if self.is_compared:
            self._must_wait |= (self.evaluations if is_evaluation else self._logs).add(self.step)

    def report(self, values: Mapping[str, Any], is_extra: bool = False) -> None:
        if self._rank == 0:
            metrics, can_save = channel.numbers_of(values), self._must_wait and self._can_save()
            channel.send(Message(Kind.METRICS, self.step, None, metrics, self.source, is_extra, can_save))

    def after_step(self) -> None:
        """Called when nothing more belongs to this step. It may never return."""
        if self.step >= self._check_at:
            self._is_save_wanted, self._check_at = self._from_rank_0(self._check, (False, self.step + 1))
        if self._must_wait or (self._is_save_wanted and self._is_at_resumable_step()):
            self._must_wait = self._is_save_wanted = False
            if self._ask(lambda: self._question(Kind.WAIT, self._can_save())):
                self._save(self._write_resumable)

    def finish(self) -> None:
        """Called when the framework has returned."""
        self.end()

    def end(self, write_model: Callable[[Path], object] | None = None) -> None:
        if self._ask(lambda: self._question(Kind.END, write_model is not None)) and write_model:
            self._save(write_model)

    def _question(self, kind: Kind, can_save: bool) -> Message:
        return Message(kind, self.step, can_save=can_save, evaluation_seconds=self.evaluation_cost.seconds)

    def _check(self) -> tuple[bool, int]:
        """Shows the progress. Returns whether a checkpoint is wanted, and the step of the next check."""
        self.report({})
        (step, then), self._checked = self._checked, (self.step, time.monotonic())
        steps = self.step - step
        in_interval = int(steps * _CHECK_SECONDS / max(self._checked[1] - then, 1e-9))
        return channel.folder.save_wanted.exists(), self.step + max(1, min(in_interval, 4 * steps))

    def _is_resumable(self) -> bool:
        if not (self._is_first and channel.settings().may_save):
            return False
        obstacle = self._pause_obstacle()
        if self._ranks < int(os.environ.get("WORLD_SIZE") or os.environ.get("NNODES") or 1):
            obstacle = "its ranks do not train together"
        if obstacle:
            channel.say(f"The script is stopped in place of being paused, since {obstacle}.")
        return not obstacle

    def _can_save(self) -> bool:
        return self._is_at_resumable_step() and self._is_resumable()

    def _write_resumable(self, folder: Path) -> None:
        random = RandomState()
        trainable = [parameter.requires_grad for parameter in self.model.parameters()]
        own, attributes = self._write_checkpoint(folder), self._attributes.changed()
        saved = _Saved(self._identity(), attributes, trainable, (self.evaluations, self._logs), random, own)
        _file_of(folder, self._rank).write_bytes(pickle.dumps(saved))

    def _save(self, write: Callable[[Path], object]) -> None:
        errors = [""] * self._ranks
        try:
            with random_state_kept():
                write(Path(os.fsdecode(channel.folder.save_to.read_bytes())))
        except Exception as error:
            errors[self._rank] = channel.summary(error)
        if self._ranks > 1:
            torch.distributed.all_gather_object(errors, errors[self._rank])
        self._ask(lambda: Message(Kind.SAVED, self.step, text=next(filter(None, errors), "")))

    def _ask(self, message: Callable[[], Message]) -> bool:
        return self._from_rank_0(lambda: channel.ask(message()), False)

    def _from_rank_0(self, call: Callable[[], T], on_error: T) -> T:
        """The other ranks wait for the result, so there must be one."""
        result = [on_error]
        if self._rank == 0:
            with channel.guarded(self.package):
                result = [call()]
        if self._ranks > 1:
            torch.distributed.broadcast_object_list(result, src=0)
        return result[0]


def is_followed(ranks: int) -> bool:
    """Of ranks that each train by themselves, only the first is."""
    if ranks == 1:
        return channel.launched_rank() == 0
    return torch.distributed.is_initialized() and torch.distributed.get_world_size() == ranks


def _file_of(checkpoint: Path, rank: int) -> Path:
    return checkpoint / f"hook-{rank}.pickle"


def _fail_restore(cause: str) -> NoReturn:
    """The script must not go on, nor catch an exception. The trial will start again."""
    channel.ask(Message(Kind.RESTORE_FAILED, text=cause))
    os._exit(1)
