"""What the hooks of training frameworks share: when a script waits for its verdict, saves and resumes."""

from __future__ import annotations

import contextlib
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn, TypeVar
from unittest.mock import patch

import torch

from ...core.evaluations import EvaluationPlan, Timing
from ...core.rungs import rung_near
from . import channel, signals
from .data_replay import Moment
from .object_graph import Objects, reachable, script_globals
from .process_state import random_state_kept, weight_samples
from .protocol import Kind, Message
from .repeated_steps import RepeatedSteps
from .resuming import RankCheckpoints, check_own_resume
from .script_state import Inexact

T = TypeVar("T")

_CHECK_SECONDS = 1
"""About how often the ranks ask whether a checkpoint is wanted."""
_NEVER_SAVED = "After an interruption the script starts from step 0, and it is never paused, since"
_OR_INEXACT = " To go on from checkpoints all the same, set `checkpoint.inexact: true`."
_KEEP_PLAIN_STATE = "Keep its state in numbers, tensors, generators and plain objects."
_SEED_ALL = (
    "Give every split and generator a seed, sort what comes from a folder's listing, and let no clock decide."
)
OWN_RESUME = "Have it save by itself, and give its flag for going on under `resume`."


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


@dataclass(frozen=True)
class Obstacle:
    """Why a training could not be resumed as the same run, whatever the step."""

    cause: str
    fix: str
    is_final: bool = False
    """Whether it cannot be resumed at all."""


class Training(ABC):
    """One call of a framework's `train` or `fit`, on one rank.

    Only rank 0 talks to the coordinator, and it broadcasts the answers. So all ranks must call `begin`,
    `ask_for_plan`, `expect`, `after_step` and `end` alike. A framework's hook enters through `follow`.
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
        plan = channel.settings().evaluations
        self.plan = EvaluationPlan(**plan) if plan else None
        """Where the hook adds evaluations, once that is known."""
        self._timed_from: list[tuple[int, float]] = []
        """The step and the time at the beginning, and after the first step, which is a slow one."""
        self.checkpoints: RankCheckpoints | None = None
        """Unless this training is never saved."""
        self._repeated: RepeatedSteps | None = None
        self._has_just_saved, self._ended_step = False, 0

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
    def _roots(self) -> dict[str, Any]:
        """By name, the objects that the script has given the framework."""

    @abstractmethod
    def _saved_by_framework(self) -> list[Any]:
        """Those of its objects that its checkpoint has, besides the model's parameters."""

    @abstractmethod
    def _datasets(self) -> dict[str, Any]:
        """By the words that the user is told for their rows."""

    @abstractmethod
    def _obstacles(self) -> dict[Obstacle, object]:
        """Those that the framework can have, each with whether it holds. The first that does is told."""

    @abstractmethod
    def _is_at_resumable_step(self) -> bool: ...

    @abstractmethod
    def _write_checkpoint(self, folder: Path) -> dict[str, Any]:
        """Has the framework save. Returns what else `_restore_own` needs."""

    @abstractmethod
    def _restore_own(self, own: dict[str, Any]) -> None: ...

    def _moments(self) -> list[Moment]:
        """The earlier ones that a resume from this step must go through."""
        return []

    def _identity(self) -> dict[str, object]:
        """What must be the same after a resume, by the words that the user is told."""
        return {"the weights": repr(weight_samples(self.model)), "the steps": (self.step, self._total)}

    def objects(self, roots: Mapping[str, Any] | None = None) -> Objects:
        """What these roots lead to. By default, all that the script has."""
        roots = self._roots() | script_globals() if roots is None else roots
        weights = list(self.model.parameters()) if self.model is not None else []
        return reachable(roots, [*weights, *self._saved_by_framework()])

    def follow(self, train: Callable[[], T], arguments: dict[str, Any]) -> T:
        """Runs the training. `train` must pass the framework what `arguments` has by then."""
        with contextlib.ExitStack() as patches:
            with self.guarded():
                signals.record()
                self._attach(patches, arguments)
                self._earlier = self.objects() if self._is_first and channel.settings().may_save else {}
            try:
                result = train()
            except Exception as error:  # perhaps on this rank alone, and the script may catch it
                self._give_up(error)
                raise
            self.run(self.finish)
            return result

    def run(self, call: Callable[[], object]) -> None:
        """Makes a call of the hook's own, guarded, and only while the training is followed."""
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
        if self.is_resuming or isinstance(error, Inexact):
            _fail_restore(error)
        with contextlib.suppress(OSError):
            if self.has_begun and not self.is_given_up and self._rank == 0:
                channel.ask(Message(Kind.END))
        self.is_given_up = True

    def begin(self, total: int | None, rank: int, ranks: int) -> None:
        """Called once the framework has loaded its checkpoint, if any, and before the first step."""
        self._rank, self._ranks, self._total = rank, ranks, total
        self.evaluations, self._logs = RungTracker(total or 0), RungTracker(total or 0)
        if self._is_resumable() or self.restore:
            self.checkpoints = RankCheckpoints(rank, self.model, self.objects, self._earlier)
        self._earlier, self._ended_step = {}, self.step
        if self.restore and self.checkpoints:
            saved, self.moments, self._repeated = self.checkpoints.restore(
                self.restore, self._identity(), self._datasets
            )
            self.evaluations, self._logs = saved.own["trackers"]
            self._restore_own(saved.own)
        elif self._is_first and channel.settings().resumes_itself and not channel.settings().inexact:
            check_own_resume(rank, self.objects(), self._datasets(), is_resumed=self.step > 0)
        self._checked = self.step, time.monotonic()
        self._ask(lambda: Message(Kind.BEGIN, self.step, total, can_save=self._is_resumable()))
        self._timed_from = [(self.step, time.monotonic())]
        self.has_begun = True

    def follow_step(self, original: Callable[..., T], batch: Any, *arguments: Any, **keywords: Any) -> T:
        """Wraps the framework's forward pass on one batch."""
        if (repeated := self._repeated) is None:
            return original(*arguments, **keywords)
        self.run(lambda: repeated.see_batch(batch))
        loss = original(*arguments, **keywords)
        self.run(lambda: repeated.see_loss(loss))
        return loss

    def end_step(self) -> None:
        """Called when the weights have been updated, before the script evaluates or saves them."""
        if self._repeated and self.step > self._ended_step:
            self._repeated.end_step(self.step)
            self._repeated = None if self._repeated.is_done else self._repeated
            if self._has_just_saved:
                self._has_just_saved = False
                if self._ranks > 1:  # each rank's record must be written
                    torch.distributed.all_gather_object([None] * self._ranks, None)
                self._ask(lambda: Message(Kind.STEPPED, self.step))
        self._ended_step = self.step

    @property
    def is_compared(self) -> bool:
        """Whether the trial may be pruned in this training."""
        return self._is_first and channel.settings().prunes and self.step < (self._total or 0)

    def training_seconds(self) -> float:
        """What all its steps will take, at their pace so far."""
        step, then = self._timed_from[-1]
        return (time.monotonic() - then) / max(1, self.step - step) * (self._total or 0)

    def ask_for_plan(self, timing: Timing, sound_metrics: list[str]) -> EvaluationPlan:
        """Asks where to evaluate, and on what. `sound_metrics` are those that work on a sample."""
        message = Message(Kind.TIMED, metrics=dict.fromkeys(sound_metrics, 0), timing=vars(timing))
        none: dict[str, Any] = {"rungs": ()}
        self.plan = EvaluationPlan(**self._from_rank_0(lambda: channel.ask(message), none))
        return self.plan

    def expect(self, is_evaluation: bool) -> None:
        """Announces a report at this step, so that the script waits if it stands for a rung."""
        if self.is_compared:
            self._must_wait |= (self.evaluations if is_evaluation else self._logs).add(self.step)

    def report(self, values: Mapping[str, Any], **flags: Any) -> None:
        """Sends metrics of this step. The `flags` are further fields of the message."""
        if self._rank == 0:
            metrics, can_save = channel.numbers_of(values), self._must_wait and self._can_save()
            channel.send(
                Message(Kind.METRICS, self.step, None, metrics, self.source, can_save=can_save, **flags)
            )

    def after_step(self) -> None:
        """Called when nothing more belongs to this step. It may never return."""
        if len(self._timed_from) < 2:
            self._timed_from.append((self.step, time.monotonic()))
        if self.step >= self._check_at:
            self._is_save_wanted, self._check_at = self._from_rank_0(self._check, (False, self.step + 1))
        if self._must_wait or (self._is_save_wanted and self._is_at_resumable_step()):
            self._must_wait = self._is_save_wanted = False
            if self._ask(lambda: Message(Kind.WAIT, self.step, can_save=self._can_save())):
                self._has_just_saved = self._save(self._write_resumable)

    def finish(self) -> None:
        """Called when the framework has returned."""
        self.end()

    def end(self, write_model: Callable[[Path], object] | None = None) -> None:
        if self._ask(lambda: Message(Kind.END, self.step, can_save=bool(write_model))) and write_model:
            self._save(write_model)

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
        obstacle = next((one for one, holds in self._obstacles().items() if holds), None)
        if self._ranks < int(os.environ.get("WORLD_SIZE") or os.environ.get("NNODES") or 1):
            obstacle = Obstacle("its ranks do not train together", OWN_RESUME, is_final=True)
        if obstacle is None or (channel.settings().inexact and not obstacle.is_final):
            return True
        fix = obstacle.fix if obstacle.is_final else obstacle.fix + _OR_INEXACT
        channel.say(f"{_NEVER_SAVED} {obstacle.cause}. {fix}")
        return False

    def _can_save(self) -> bool:
        return self._is_at_resumable_step() and self._is_resumable()

    def _write_resumable(self, folder: Path) -> None:
        def save_framework() -> dict[str, Any]:
            return self._write_checkpoint(folder) | {"trackers": (self.evaluations, self._logs)}

        assert self.checkpoints
        identity, datasets = self._identity(), self._datasets()
        self._repeated = self.checkpoints.write(folder, identity, datasets, self._moments(), save_framework)

    def _save(self, write: Callable[[Path], object]) -> bool:
        """Whether all ranks could."""
        errors = [""] * self._ranks
        try:
            with random_state_kept():
                write(Path(os.fsdecode(channel.folder.save_to.read_bytes())))
        except Inexact as error:
            errors[self._rank] = f"{_NEVER_SAVED} {error}. {_KEEP_PLAIN_STATE}{_OR_INEXACT}"
        except Exception as error:
            errors[self._rank] = f"{_NEVER_SAVED} saving it raised {channel.summary(error)}"
        if self._ranks > 1:
            torch.distributed.all_gather_object(errors, errors[self._rank])
        self._ask(lambda: Message(Kind.SAVED, self.step, text=next(filter(None, errors), "")))
        return not any(errors)

    def agreed(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        return self._from_rank_0(lambda: value, value)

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


def wrap(patches: contextlib.ExitStack, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """Wraps the owner's method until `patches` closes."""
    patches.enter_context(patch.object(owner, name, channel.wrapped(getattr(owner, name), wrapper)))


def is_followed(ranks: int) -> bool:
    """Whether this process's training is followed. Of ranks that train apart, only the first is."""
    if ranks == 1:
        return channel.launched_rank() == 0
    return torch.distributed.is_initialized() and torch.distributed.get_world_size() == ranks


def _fail_restore(error: Exception) -> NoReturn:
    if isinstance(error, Inexact):
        end_attempt(Kind.RESTORE_FAILED, f"{error}. {_SEED_ALL}{_OR_INEXACT}")
    end_attempt(Kind.RESTORE_FAILED, channel.summary(error))


def end_attempt(kind: Kind, cause: str) -> NoReturn:
    """Ends the process at once, so that the script cannot catch it. The trial will start again."""
    channel.ask(Message(kind, text=cause))
    os._exit(1)
