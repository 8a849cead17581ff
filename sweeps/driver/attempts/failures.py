"""What becomes of a trial whose attempt has failed, and when a sweep is not worth going on with."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from ...core.faults import is_blameless
from ...core.messages import Ended
from ...file.settings import Limits
from ..queue.trial_queue import TrialQueue
from ..sweep_trial import SweepTrial

_MAX_ALIKE = 3
_MAX_BLAMELESS = 10
_MAX_UNRESUMED = 2


class HostMemory:
    """How many trials may run at once: what the user allows, or fewer if Ray's memory monitor ends some.

    The monitor ends any gang of a node that is short of memory, not the one that took the memory. So a trial
    is blamed only if it ran alone, and until then fewer run at once.
    """

    def __init__(self, allowed: int | None) -> None:
        self.limit = self._allowed = allowed or math.inf
        self._most_at_once: dict[str, int] = {}
        """By trial, during its latest attempt."""
        self._ended: set[str] = set()

    def note_start(self, trial_id: str, others: Iterable[str]) -> None:
        running, self._most_at_once[trial_id] = [trial_id, *others], 0
        for one in running:
            self._most_at_once[one] = max(self._most_at_once[one], len(running))

    def is_to_blame(self, trial_id: str) -> bool:
        """Whether a trial that the monitor has ended took the memory. If so, the others may run as before."""
        at_once = self._most_at_once[trial_id]
        if at_once == 1:
            self.limit = self._allowed
            return True
        self.limit = min(self.limit, at_once // 2 if trial_id in self._ended else at_once - 1)
        self._ended.add(trial_id)
        return False


class Failures:
    """Has a failed trial tried again, in less memory if it needs that, or else fails it for good."""

    def __init__(self, limits: Limits, queue: TrialQueue, note: Callable[[str], None]) -> None:
        self._retries, self._queue, self._note = limits.retries, queue, note
        self.time_limit = limits.time or math.inf
        self.host_memory = HostMemory(limits.concurrent)
        self.are_alike = False
        """The latest trial to fail for good is one of several with the same error."""
        self.gone_back: set[str] = set()
        """The trials that have dropped a checkpoint to redo an evaluation. Each may once."""
        self.unresumed: set[str] = set()
        """The trials that could not go on from their checkpoints."""
        self._attempts: Counter[tuple[str, bool]] = Counter()
        self._errors: Counter[str] = Counter()
        self._signalled_at: set[tuple[str, int]] = set()
        self._script_signals_itself = False

    def handle(self, trial: SweepTrial, ended: Ended) -> None:
        """Suspends the trial or fails it."""
        assert ended.error
        error, summary, auto_layout = ended.error, ended.error.splitlines()[0], self._queue.auto_layout
        if not trial.folder.config.exists():
            ended, summary = replace(ended, fault="deleted"), f"{trial.folder.path} was deleted while it ran"
        if ended.fault == "memory_monitor" and self.host_memory.is_to_blame(trial.id):
            ended, may_shrink = replace(ended, fault="memory"), auto_layout.is_in_host_memory
        else:
            may_shrink = ended.fault == "memory"
        if may_shrink and auto_layout.is_auto and (how := self._shrink(trial)):
            self._note(f"Trial {trial.id} ran out of memory, and is tried again with {how}.")
        elif ended.fault == "memory_monitor":
            self._note(
                f"Trial {trial.id} is tried again, with at most {self.host_memory.limit} at once: {summary}"
            )
        elif self._is_retried(trial.id, ended):
            self._note(f"Trial {trial.id} is tried again: {summary}")
        else:
            trial.status.fail("out of memory: " * (ended.fault == "memory") + error, ended.fault)
            self._count(ended)
            return
        trial.status.suspend()

    def _shrink(self, trial: SweepTrial) -> str | None:
        """Gives a trial a smaller micro-batch or a wider layout, and says which. None if there is neither."""
        auto_layout = self._queue.auto_layout
        trial.status.too_big = auto_layout.estimate(trial.planned, trial.choice)
        auto_layout.note_too_big(trial.status.too_big)
        self._queue.choose_layouts_again()
        if (choice := auto_layout.choose(trial.planned)) is None:
            return None
        if choice.layout != trial.choice.layout:  # its checkpoint is in the old layout's shards
            trial.status.checkpoint = None
        trial.choice = choice
        return ", ".join(
            f"{name} {value}" for name, value in {"ranks": trial.ranks, **choice.overrides}.items()
        )

    def _is_retried(self, trial_id: str, ended: Ended) -> bool:
        """A lost node or a port that was taken is not the trial's doing, and does not use up its retries."""
        blameless = is_blameless(ended.fault)
        self._attempts[trial_id, blameless] += 1
        allowed = _MAX_BLAMELESS if blameless else self._retries
        return (
            ended.is_retryable and ended.fault != "memory" and self._attempts[trial_id, blameless] <= allowed
        )

    def _count(self, ended: Ended) -> None:
        """After out of memory, the other trials may well be smaller, so it takes more."""
        likeness = ended.exception or (ended.error or "").rpartition("\n")[2]  # whichever rank it was
        self._errors[likeness] += 1
        self.are_alike = self._errors[likeness] >= _MAX_ALIKE * (3 if ended.fault == "memory" else 1)

    def note_signal(self, trial_id: str, step: int) -> bool:
        """Returns whether the script signals itself, as it shows by a second signal at the same step."""
        self._script_signals_itself |= (trial_id, step) in self._signalled_at
        self._signalled_at.add((trial_id, step))
        return self._script_signals_itself

    def trusts_checkpoints(self, trial_id: str) -> bool:
        """Whether a hook may save for a trial. Where several could not resume, the script is the cause."""
        return trial_id not in self.unresumed and len(self.unresumed) < _MAX_UNRESUMED
