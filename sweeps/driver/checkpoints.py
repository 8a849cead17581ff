"""Which checkpoints are kept: what a resume needs, and the final ones of the best trials."""

import math
import shutil
from collections.abc import Callable

from ..core.messages import Saved
from ..core.state import Checkpoint, TrialState
from .registry import SweepTrial, TrialRegistry

_ASSUMED_BYTES_PER_SECOND = 500e6
"""Until a save has been timed."""
_WORTH = 0.15
"""Pausing saves about a fifth of a trial's time over stopping, and a trial pauses more than once."""
_NEGLIGIBLE_SECONDS = 1


class Checkpoints:
    def __init__(self, registry: TrialRegistry, note: Callable[[str], None]) -> None:
        self._registry, self._note = registry, note
        self._settings = registry.plan.settings.checkpoint
        self._holders = {
            one.trial.id: one for one in registry.members.values() if registry.has_checkpoint(one)
        }
        self.largest = max(map(_bytes, self._holders.values()), default=0)
        self._seconds: float | None = None

    def commit(self, member: SweepTrial, saved: Saved, reports: int) -> None:
        """Records a checkpoint that all ranks have written. Only then is the one before it removed."""
        earlier = member.saved_step
        member.status.checkpoint = Checkpoint(saved.step, reports, saved.bytes)
        self._registry.save(member)
        if earlier not in (0, saved.step):
            self._registry.store.remove(member.trial.id, earlier)
        self.largest, self._seconds = max(self.largest, saved.bytes), saved.seconds
        self.hold(member)

    def hold(self, member: SweepTrial) -> None:
        self._holders[member.trial.id] = member
        for dispensable in [*reversed(self._completed()[1:]), member]:
            if self._room() >= 0:
                return
            self._note("Checkpoints are being dropped to stay within checkpoint.max_disk.")
            self._drop(dispensable)

    def allows_pause(self, member: SweepTrial, others: int) -> bool:
        """Whether a pause pays and fits, though `others` running trials may pause at the same time."""
        size, settings = self.largest or self._estimate(member), self._registry.plan.settings
        seconds = 2 * (size / _ASSUMED_BYTES_PER_SECOND if self._seconds is None else self._seconds)
        pace = member.status.pace or member.status.seconds / member.status.progress
        folder = self._registry.store.local("")
        free = shutil.disk_usage(folder).free - settings.limits.free_disk if folder else math.inf
        if size * (others + 1) > min(self._room() + _bytes(member), free / 2):
            self._note("Trials are stopped in place of being paused, since their checkpoints would not fit.")
        elif seconds > max(_NEGLIGIBLE_SECONDS, _WORTH * pace):
            self._note(
                "Trials are stopped in place of being paused, since saving them takes too long to pay."
            )
        else:
            return True
        return False

    def _estimate(self, member: SweepTrial) -> int:
        plan, layout = self._registry.plan, member.fit.layout
        memory = plan.trainable.memory(member.trial.params, plan.resolver.target(layout)) or {}
        return (memory.get("weights", 0) + memory.get("optimizer", 0)) * layout.ranks

    def release(self, member: SweepTrial) -> None:
        """Called when a trial has reached its final state. A failed one keeps its checkpoint, for a retry."""
        if member.status.state in (TrialState.PRUNED, TrialState.DIVERGED):
            self._drop(member)
        for beaten in self._completed()[self._settings.keep :]:
            self._drop(beaten)

    def _room(self) -> float:
        limit = self._settings.max_disk
        return math.inf if limit is None else limit - sum(map(_bytes, self._holders.values()))

    def _completed(self) -> list[SweepTrial]:
        cost = self._registry.plan.objective.cost
        completed = [
            member for member in self._holders.values() if member.status.state is TrialState.COMPLETED
        ]
        return sorted(completed, key=lambda member: cost(member.status.score or 0.0))

    def _drop(self, member: SweepTrial) -> None:
        """The record may go on naming it: a checkpoint counts only while the store has it."""
        if not self._holders.pop(member.trial.id, None):
            return
        if member.status.is_final:
            self._registry.store.keep_only(member.trial.id, None)
        else:  # its ranks do not wait for the driver, and may be writing the next one
            self._registry.store.remove(member.trial.id, member.saved_step)


def _bytes(member: SweepTrial) -> int:
    return member.status.checkpoint.bytes if member.status.checkpoint else 0
