"""Tells whether a Slurm job got anywhere. One that did not is not requeued, or it would be for ever."""

from pathlib import Path

from ...kinds.base import Trainable
from ...results import Results
from ...store.folder import SweepFolder


class JobProgress:
    """Make it before the job's first trial."""

    def __init__(self, dir: Path, trainable: Trainable) -> None:
        self._dir, self._trainable = dir, trainable
        self._at_start = self._resume_state()

    def was_made(self) -> bool:
        """Whether a trial has ended or saved since."""
        return self._resume_state() != self._at_start

    def _resume_state(self) -> set[tuple[object, ...]]:
        folder = SweepFolder(self._dir)
        trials = Results.load(self._dir).trials if folder.last_manifest() else []
        points = {one.id: self._trainable.resume_point(folder.trial(one.id).output, ()) for one in trials}
        return {
            (one.id, one.is_finished, one.progress, points[one.id])
            for one in trials
            if one.is_finished or one.progress or points[one.id]
        }
