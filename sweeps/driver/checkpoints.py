"""Which checkpoints are kept: what a resume needs, and the final ones of the best trials."""

import math
from collections.abc import Callable

from ..core.errors import InputError
from ..core.messages import Saved
from ..core.ranking import may_end_in_top, rank
from ..core.state import Checkpoint, TrialState
from ..file.settings import Checkpoint as CheckpointSettings
from .attempt import Attempt
from .disk import disk_shortage, free_bytes
from .registry import TrialRegistry
from .sweep_trial import SweepTrial


class Checkpoints:
    """`free_disk` is what must stay free, and `estimate` guesses the bytes of a trial's checkpoint."""

    def __init__(
        self,
        registry: TrialRegistry,
        settings: CheckpointSettings,
        free_disk: float,
        estimate: Callable[[SweepTrial], int],
        note: Callable[[str], None],
    ) -> None:
        self._registry, self._settings, self._free_disk = registry, settings, free_disk
        self._estimate, self._note = estimate, note
        self._holders = {one.id: one for one in registry.trials.values() if registry.has_checkpoint(one)}
        self.largest = max(map(_bytes, self._holders.values()), default=0)
        self.pauses = bool(settings.pause)

    def commit(self, attempt: Attempt, saved: Saved) -> None:
        """Records a checkpoint that all ranks have written. Only then is the one before it removed."""
        trial, earlier = attempt.trial, attempt.trial.saved_step
        trial.status.checkpoint = Checkpoint(
            saved.step, attempt.curve.reports, saved.bytes, attempt.seconds, saved.checksums
        )
        self._registry.save(trial)
        if earlier not in (0, saved.step):
            self._registry.store.remove(trial.id, earlier)
        self.largest = max(self.largest, saved.bytes)
        self.hold(trial)

    def hold(self, trial: SweepTrial) -> None:
        self._holders[trial.id] = trial
        if self._room() >= 0:
            return
        ranked = [one for one in rank(self._rivals(), self._registry.objective) if self._is_spare(one)]
        for dispensable in [*reversed(ranked[1:]), trial]:
            if self._room() >= 0:
                return
            self._note("Checkpoints are being dropped to stay within checkpoint.max_disk.")
            self._drop(dispensable)

    def size_of(self, trial: SweepTrial) -> int:
        return self.largest or self._estimate(trial)

    def has_room_to_pause(self, trial: SweepTrial, others: int) -> bool:
        """Though `others` running trials may pause at the same time."""
        folder = self._registry.store.local("")
        free = free_bytes(folder) - self._free_disk if folder else math.inf
        if self.size_of(trial) * (others + 1) <= min(self._room() + _bytes(trial), free / 2):
            return True
        self._note("Trials are stopped in place of being paused, since their checkpoints would not fit.")
        return False

    def disk_shortage(self, running: int) -> InputError | None:
        """Why the sweep must stop, if there is only just room for each running trial to save."""
        folders = filter(None, (self._registry.folder.path, self._registry.store.local("")))
        return disk_shortage(folders, self._free_disk + self.largest * running)

    def release(self, trial: SweepTrial) -> None:
        """Called when a trial has reached its final state. A failed one keeps its checkpoint, for a retry."""
        if trial.status.state in (TrialState.PRUNED, TrialState.DIVERGED):
            self._drop(trial)
        self._drop_beaten()

    def _drop_beaten(self) -> None:
        """Keeps the final checkpoints of the best trials, and of those that could still be among them."""
        registry, rivals = self._registry, self._rivals()
        kept = set(
            may_end_in_top(rivals, registry.objective, self._settings.keep, registry.may_draw_more_seeds)
        )
        for trial in rivals:
            if self._is_spare(trial) and trial not in kept:
                self._drop(trial)

    def _room(self) -> float:
        limit = self._settings.max_disk
        return math.inf if limit is None else limit - sum(map(_bytes, self._holders.values()))

    def _is_spare(self, trial: SweepTrial) -> bool:
        """Whether it holds a checkpoint that no resume needs."""
        return trial.id in self._holders and trial.state is TrialState.COMPLETED

    def _rivals(self) -> list[SweepTrial]:
        """The completed trials that hold a checkpoint, with the replicates that their ranking depends on."""
        holders = filter(self._is_spare, self._holders.values())
        trials = {one for trial in holders for one in self._registry.replicates(trial)}
        return sorted(trials, key=lambda one: one.position)

    def _drop(self, trial: SweepTrial) -> None:
        """The journal may go on naming it: a checkpoint counts only while the store has it."""
        if not self._holders.pop(trial.id, None):
            return
        if trial.status.is_final:
            self._registry.store.keep_only(trial.id, None)
        else:  # its ranks do not wait for the driver, and may be writing the next one
            self._registry.store.remove(trial.id, trial.saved_step)


def _bytes(trial: SweepTrial) -> int:
    return trial.status.checkpoint.bytes if trial.status.checkpoint else 0
