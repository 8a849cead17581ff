"""Tells whether a Slurm job got anywhere. One that did not is not requeued, or it would be for ever."""

from pathlib import Path

from ...kinds.base import Trainable
from ...store.folder import SweepFolder
from ...store.journal import Journal
from ...store.own_checkpoints import age


class JobProgress:
    """Compares a sweep with how it stood when this was made, which is before the job's first trial."""

    def __init__(self, dir: Path, trainable: Trainable) -> None:
        self._folder, self._trainable = SweepFolder(dir), trainable
        self._at_start = self._reached()

    def was_made(self) -> bool:
        """Whether a trial has ended, or has saved further on than it ever had."""
        return any(one > self._at_start.get(key, (False, 0, [])) for key, one in self._reached().items())

    def _reached(self) -> dict[tuple[str, int], tuple[bool, int, list[int]]]:
        """A checkpoint that could not be resumed from counts too: getting there again is no progress."""
        reached = {}
        for trial_id, trial in Journal(self._folder.journal).trials.items():
            status, (whole, _) = trial.status, self._trainable.own_checkpoints(self._folder.trial(trial_id))
            numbers, written_at = age(whole[-1]) if whole and not status.is_final else ([], 0)
            own = numbers or [written_at] * bool(written_at)
            step = max(status.checkpoint.step if status.checkpoint else 0, status.unresumed_step)
            reached[trial_id, trial.definition.edition] = status.is_final, step, own
        return reached
