"""Times the evaluations that a hook adds to a training, to leave out those that pruning cannot pay for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator

from ...core.rungs import rungs_worth_evaluating
from . import channel


class EvaluationCost:
    """Made when the training begins or is resumed, at `step` of `total`."""

    def __init__(self, step: int, total: int) -> None:
        self._first_step, self._total = step, total
        self._began_at = time.monotonic()
        """Later by the time of the added evaluations, which is not the script's own."""
        self.seconds = channel.settings().evaluation_seconds
        """Of the latest one."""

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        before = time.monotonic()
        yield
        self.seconds = time.monotonic() - before
        self._began_at += self.seconds

    def pays(self, rung: int, step: int) -> bool:
        if not channel.settings().may_skip_rungs:
            return True
        pace = (time.monotonic() - self._began_at) / max(1, step - self._first_step)
        if rung in rungs_worth_evaluating(self.seconds, pace * self._total):
            return True
        channel.say(
            "Some trials are evaluated at few rungs or none, since an evaluation takes too long beside "
            "their training. With a smaller `eval_dataset`, more of them could be pruned."
        )
        return False
