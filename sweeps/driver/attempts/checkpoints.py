"""Which checkpoints are kept: what a resume needs, and the final ones of the best trials.

While there is room, so are those of the few pruned trials that are worth finishing.
"""

import math
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

from ...core.errors import InputError, Problem
from ...core.messages import Saved
from ...core.scoring.outlook import LEAST_CHANCE, MOST_NAMED, chance_of_winning, worth_finishing
from ...core.scoring.ranking import may_end_in_top, rank, winner
from ...core.scoring.repeats import Dropped
from ...core.state import Checkpoint, TrialState
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial
from .attempt import Attempt

_HOPELESS = 0.001
"""A dropped setting may come back while the race goes on, so it keeps a checkpoint above this chance."""


class Checkpoints:
    """Keeps a run's checkpoints within their limits. `estimate` guesses the bytes of a trial's."""

    def __init__(
        self,
        registry: TrialRegistry,
        estimate: Callable[[SweepTrial], int],
        why_dropped: Callable[[SweepTrial], Dropped | None],
        note: Callable[[str], None],
    ) -> None:
        self._registry, self._settings = registry, registry.plan.settings.checkpoint
        self._free_disk = registry.plan.settings.limits.free_disk
        self._estimate, self._why_dropped, self._note = estimate, why_dropped, note
        self._holders = {one.id: one for one in registry.trials.values() if registry.has_checkpoint(one)}
        self._largest = max(map(_bytes, self._holders.values()), default=0)
        self._leader = winner(list(registry.trials.values()), registry.objective)

    def commit(self, attempt: Attempt, saved: Saved) -> None:
        """Records a checkpoint that all ranks have written. Only then is the one before it removed."""
        trial, earlier = attempt.trial, attempt.trial.saved_step
        trial.status.checkpoint = Checkpoint(
            saved.step, attempt.curve.reports, saved.bytes, attempt.seconds, saved.checksums
        )
        self._registry.save(trial)
        if earlier not in (0, saved.step):
            self._registry.store.remove(trial.id, earlier)
        self._largest = max(self._largest, saved.bytes)
        self.hold(trial)

    def hold(self, trial: SweepTrial) -> None:
        """Counts a checkpoint towards `checkpoint.max_disk`, and drops others to stay within it."""
        self._holders[trial.id] = trial
        if self._room() >= 0 or (self._drop_pruned() and self._room() >= 0):
            return
        ranked = [one for one in rank(self._rivals(), self._registry.objective) if self._is_spare(one)]
        for dispensable in [*reversed(ranked[1:]), trial]:
            if self._room() >= 0:
                return
            self._note("Checkpoints are being dropped to stay within checkpoint.max_disk.")
            self._drop(dispensable)

    def size_of(self, trial: SweepTrial) -> int:
        return self._largest or self._estimate(trial)

    def _fits(self, trial: SweepTrial, others: int) -> bool:
        folder = self._registry.store.local("")
        free = free_bytes(folder) - self._free_disk if folder else math.inf
        return self.size_of(trial) * (others + 1) <= min(self._room() + _bytes(trial), free / 2)

    def has_room_to_pause(self, trial: SweepTrial, others: int) -> bool:
        """Whether its checkpoint would fit, though `others` running trials may pause at the same time."""
        if self._fits(trial, others) or (self._drop_pruned() and self._fits(trial, others)):
            return True
        self._note("Trials are stopped in place of being paused, since their checkpoints would not fit.")
        return False

    def would_keep_if_pruned(self, trial: SweepTrial) -> bool:
        leader, objective = self._leader, self._registry.objective
        is_close = leader and chance_of_winning(trial.status, leader.status, objective) >= LEAST_CHANCE
        return bool(is_close) and self._has_room_for_pruned(trial)

    def _has_room_for_pruned(self, trial: SweepTrial) -> bool:
        return self._settings.keep > 0 and self._fits(trial, MOST_NAMED)

    def disk_shortage(self, running: int) -> InputError | None:
        """Why the sweep must stop, if there is only just room for each running trial to save."""
        needed = self._free_disk + self._largest * running
        for folder in filter(None, (self._registry.folder.path, self._registry.store.local(""))):
            if (free := free_bytes(folder)) <= needed:
                how = f"has {free / 1e6:,.0f} MB left, and the sweep needs {needed / 1e6:,.0f} MB"
                has_freed = self._drop_pruned() or self._keep_best(lambda trials: False)
                return self.disk_shortage(running) if has_freed else full_disk(folder, how)
        return None

    def release(self, trial: SweepTrial) -> None:
        """Drops what is of no use once a trial has ended. A failed one keeps its own, for a retry."""
        objective, status = self._registry.objective, trial.status
        self._leader = winner([self._leader, trial] if self._leader else [trial], objective)
        is_kept = status.pruned and trial.id in self._holders and self._has_room_for_pruned(trial)
        if status.state in (TrialState.PRUNED, TrialState.DIVERGED) and not is_kept:
            self._drop(trial)
        pruned = {one: one.status for one in self._holders.values() if one.status.pruned}
        if self._leader:
            self._drop_pruned(but=worth_finishing(pruned, self._leader.status, objective))
        else:
            self._drop_pruned(but=rank(list(pruned), objective)[:MOST_NAMED])
        self._keep_best(self._is_open)

    def settle(self) -> None:
        """Drops those of the dropped settings, once the race is over."""
        self._keep_best(lambda trials: self._is_open(trials) and not self._why_dropped(trials[0]))

    def _is_open(self, trials: list[SweepTrial]) -> bool:
        """Whether a setting may yet get another place: by a retry, a further repeat or a finished trial."""
        if any(one.state is TrialState.FAILED for one in trials):
            return True
        if dropped := self._why_dropped(trials[0]):
            return dropped.chance >= _HOPELESS
        is_raced = self._registry.plan.repeats.are_raced
        is_unfinished = any(not one.status.is_final or (is_raced and one.status.pruned) for one in trials)
        return is_unfinished or self._registry.may_be_drawn_again(trials[0])

    def _drop_pruned(self, but: Collection[SweepTrial] = ()) -> bool:
        """Drops the checkpoints of pruned trials. Returns whether there were any."""
        dropped = [one for one in self._holders.values() if one.status.pruned and one not in but]
        for trial in dropped:
            self._drop(trial)
        return bool(dropped)

    def _keep_best(self, is_open: Callable[[list[SweepTrial]], bool]) -> bool:
        """Drops the final checkpoints but those of the best trials, and of the settings that `is_open` names.

        Returns whether it dropped any.
        """
        rivals = self._rivals()
        kept = set(may_end_in_top(rivals, self._registry.objective, self._settings.keep, is_open))
        beaten = [trial for trial in rivals if self._is_spare(trial) and trial not in kept]
        for trial in beaten:
            self._drop(trial)
        return bool(beaten)

    def _room(self) -> float:
        limit = self._settings.max_disk
        return math.inf if limit is None else limit - sum(map(_bytes, self._holders.values()))

    def _is_spare(self, trial: SweepTrial) -> bool:
        """Whether it holds a checkpoint that no resume needs."""
        return trial.id in self._holders and trial.state is TrialState.COMPLETED

    def _rivals(self) -> list[SweepTrial]:
        """The completed trials that hold a checkpoint, with the repeats that their ranking depends on."""
        holders = filter(self._is_spare, self._holders.values())
        trials = {one for trial in holders for one in self._registry.repeats_of(trial)}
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


def free_bytes(folder: Path) -> int:
    """The room on a folder's disk, also if the folder has been deleted and will be made again."""
    return shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free


def full_disk(folder: Path, how: str = "is full") -> InputError:
    """The error that stops a run for lack of room."""
    fix = "Free some space, or lower `checkpoint.keep` or `limits.free_disk`. Then run it again to go on."
    return InputError(Problem(f"stopped, since the disk of {folder} {how}", fix))
