"""What the parts of a trial cost, and so which evaluations and pauses pay for themselves."""

import re
from dataclasses import dataclass

from ..core.evaluations import EvaluationPlan
from ..core.rungs import RUNGS
from ..core.scoring.objective import Objective

_RUNGS_UP_TO = {0.003: RUNGS, 0.03: (5, 10, 20, 30, 40, 50, 70), 0.11: (20, 30, 50)}
"""The rungs that pay while one evaluation takes up to that share of a training, in a large sweep."""
_FOR_CURVES_ALONE = 0.4
"""Where no trial can be pruned, so much of those shares is spent on showing how trials learn."""
_SAMPLE_SHARE = 0.01
"""A sample has as many rows as take this share of a training."""
_FEWEST_ROWS, _FEWEST_ROWS_OF_A_LOSS = 128, 32
"""With fewer, the sampling error hides most gaps. A loss needs fewer, since models err on the same rows."""
_LOSS = re.compile(r"loss|perplexity", re.IGNORECASE)
_PAUSE_SHARE = 0.05
"""What running the best trials first saves of a training."""
_PARTING_SAVE_SHARE = 0.01
_NEGLIGIBLE_SECONDS = 1
_SHORT_TRAINING_SECONDS = 5


@dataclass(frozen=True)
class Costs:
    """What the parts of a mean trial take, in seconds. What has not been measured yet is 0."""

    training: float = 0.0
    """All its steps."""
    evaluation: float = 0.0
    """One of the whole dev set."""
    rows: int = 0
    """Those of the dev set, or 0 if it cannot be sampled."""
    save: float = 0.0
    start: float = 0.0
    """From having ranks to the first step."""

    def sample_rows(self, objective: Objective) -> int:
        """The size of the sample to compare trials on, or 0 where the whole set costs little more.

        >>> accuracy = Objective("accuracy", "max")
        >>> [Costs(1000, seconds, rows=4000).sample_rows(accuracy) for seconds in (15, 50, 500)]
        [0, 800, 128]
        """
        if self.evaluation <= _NEGLIGIBLE_SECONDS or objective.at == "best" or objective.also:
            return 0
        fewest = _FEWEST_ROWS_OF_A_LOSS if _LOSS.search(objective.metric) else _FEWEST_ROWS
        affordable = int(self.rows * _SAMPLE_SHARE * self.training / self.evaluation)
        rows = max(fewest, affordable - affordable % _FEWEST_ROWS_OF_A_LOSS)
        return rows if 2 * rows <= self.rows else 0

    def evaluation_on(self, rows: int) -> float:
        return self.evaluation * min(1, rows / self.rows) if rows and self.rows else self.evaluation

    def evaluations(self, rows: int, prunable: float) -> EvaluationPlan:
        """The rungs at which an evaluation of that size costs less than its pruning saves.

        `prunable` is about the share of the trials that may be pruned at all.

        >>> [len(Costs(1000, seconds).evaluations(0, prunable=1).rungs) for seconds in (1, 10, 40, 200)]
        [10, 7, 3, 0]
        """
        if self.evaluation <= _NEGLIGIBLE_SECONDS:
            return EvaluationPlan(RUNGS, rows)
        seconds = self.evaluation_on(rows) / (prunable or _FOR_CURVES_ALONE)
        paying = (rungs for share, rungs in _RUNGS_UP_TO.items() if seconds <= share * self.training)
        return EvaluationPlan(next(paying, ()), rows)

    @property
    def pause(self) -> float:
        """The seconds of a pause: a save, a further start, and loading what was saved."""
        return 2 * self.save + self.start

    @property
    def pausing_pays(self) -> bool:
        return self._is_within(self.pause, _PAUSE_SHARE)

    @property
    def parting_save_pays(self) -> bool:
        """Whether it pays to save a trial which is being pruned, but may yet be finished."""
        return self._is_within(self.save, _PARTING_SAVE_SHARE)

    def _is_within(self, seconds: float, share: float) -> bool:
        is_too_short_to_time = self.training < _SHORT_TRAINING_SECONDS
        return seconds <= (_NEGLIGIBLE_SECONDS if is_too_short_to_time else share * self.training)
