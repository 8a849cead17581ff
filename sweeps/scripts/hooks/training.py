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

    def lacks(self, step: int, next_report: int) -> bool:
        """Whether the step has reached a rung that neither an earlier report nor the next stands for.

        >>> [RungTracker(100).lacks(*steps) for steps in [(19, 50), (20, 50), (20, 22)]]
        [False, True, False]
        """
        rung = rung_near(step, step - 1, self.total)
        return rung not in (None, *self.taken) and rung != rung_near(next_report, self.previous, self.total)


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
    `expect`, `after_step` and `end` alike.
    """

    package: str
    source: str

    def __init__(self) -> None:
        self._is_first = not channel.folder.has_trained.exists()
        restore = channel.settings().restore
        self.restore = Path(restore) if restore and self._is_first else None
        self.has_begun = self.is_given_up = False
        self._must_wait = self._is_save_wanted = False
        self._check_at, self._checked = 0, (0, 0.0)
        self._rank, self._ranks = 0, 1

    @property
    @abstractmethod
    def step(self) -> int: ...

    @property
    @abstractmethod
    def model(self) -> torch.nn.Module: ...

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

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """A fault of the hook's own leaves the rest of the training to the log."""
        try:
            yield
        except Exception as error:
            self.fail_if_restoring(error)
            channel.say_unfit(self.package, error)
            with contextlib.suppress(OSError):
                if self.has_begun and not self.is_given_up and self._rank == 0:
                    channel.ask(Message(Kind.END))
            self.is_given_up = True

    def fail_if_restoring(self, error: Exception) -> None:
        if self.restore and not self.has_begun:
            _fail_restore(channel.summary(error))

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
        for what, value in self._identity().items() if saved else ():
            if saved and saved.identity[what] != value:
                _fail_restore(f"{what} were not those that it had saved")
        self._checked = self.step, time.monotonic()
        self._ask(lambda: Message(Kind.BEGIN, self.step, total, can_save=self._is_resumable()))
        if saved:
            self.saved, (self.evaluations, self._logs) = saved, saved.trackers
            self.restore_attributes()
            for parameter, is_trainable in zip(self.model.parameters(), saved.trainable):
                parameter.requires_grad = is_trainable  # a callback may have frozen or freed it
            self._restore_own(saved.own)
        self.has_begun = True

    def restore_attributes(self) -> None:
        self._attributes.restore(self.saved.attributes)

    @property
    def is_compared(self) -> bool:
        """Whether the trial may be pruned in this training."""
        return self._is_first and channel.settings().prunes and self.step < (self._total or 0)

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
            if self._ask(lambda: Message(Kind.WAIT, self.step, can_save=self._can_save())):
                self._save(self._write_resumable)

    def end(self, write_model: Callable[[Path], object] | None = None) -> None:
        if self._ask(lambda: Message(Kind.END, self.step, can_save=write_model is not None)) and write_model:
            self._save(write_model)

    def abort(self) -> None:
        """For a training that has raised, perhaps on this rank alone. The script may catch that."""
        if self.has_begun and self._rank == 0:
            channel.ask(Message(Kind.END))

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
