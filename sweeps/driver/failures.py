"""Which failed attempts are tried again, and when a sweep is not worth going on with."""

import math
from collections import Counter

from ..core.faults import is_blameless
from ..core.messages import Ended

MAX_ALIKE = 3
_MAX_BLAMELESS = 10
_MAX_UNRESUMED = 2


class Failures:
    def __init__(self, retries: int, time_limit: float | None) -> None:
        self._retries, self.time_limit = retries, time_limit or math.inf
        self._attempts: Counter[tuple[str, bool]] = Counter()
        self._gone_back: set[str] = set()
        self._unresumed: set[str] = set()
        self._errors: Counter[str] = Counter()
        self._signalled_at: set[tuple[str, int]] = set()
        self._script_signals_itself = False

    def is_retried(self, trial_id: str, ended: Ended) -> bool:
        """A lost node or a port that was taken is not the trial's doing, and does not use up its retries."""
        blameless = is_blameless(ended.fault)
        self._attempts[trial_id, blameless] += 1
        allowed = _MAX_BLAMELESS if blameless else self._retries
        return (
            ended.is_retryable and ended.fault != "memory" and self._attempts[trial_id, blameless] <= allowed
        )

    def is_signal_from_outside(self, trial_id: str, step: int) -> bool:
        """Not once a trial has had one twice at the same step: a script may end with `kill 0`."""
        self._script_signals_itself |= (trial_id, step) in self._signalled_at
        self._signalled_at.add((trial_id, step))
        return not self._script_signals_itself

    def may_go_back(self, trial_id: str) -> bool:
        """Whether a trial may drop a checkpoint to redo an evaluation. Once: its last step may have none."""
        is_first = trial_id not in self._gone_back
        self._gone_back.add(trial_id)
        return is_first

    def distrust_checkpoints(self, trial_id: str) -> None:
        """The trial could not go on from its checkpoint."""
        self._unresumed.add(trial_id)

    def trusts_checkpoints(self, trial_id: str) -> bool:
        """One trial's may have been damaged. Where it happens to more, the script is the cause."""
        return trial_id not in self._unresumed and len(self._unresumed) < _MAX_UNRESUMED

    def is_one_of_many(self, ended: Ended) -> bool:
        """Counts a trial that failed for good. After out of memory, the others may well be smaller."""
        likeness = ended.exception or (ended.error or "").rpartition("\n")[2]  # whichever rank it was
        self._errors[likeness] += 1
        return self._errors[likeness] >= MAX_ALIKE * (3 if ended.fault == "memory" else 1)
