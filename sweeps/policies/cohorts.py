"""Trials start in cohorts, and a paused trial waits only for its own. That bounds the paused checkpoints."""

from dataclasses import dataclass

GRID_COHORT = 64
SAMPLED_COHORT = 12
"""Small, so that the sampler soon has finished trials to learn from."""


@dataclass
class Cohorts:
    """Counts the trials that enter, in cohorts of `size`, up to `expected` in all."""

    expected: int
    size: int
    entered: int = 0
    end: int = 0
    """How many trials the present cohort and the earlier ones have."""

    @property
    def is_full(self) -> bool:
        return self.entered >= self.end

    def enter(self) -> None:
        self.entered += 1
        if self.entered > self.end:
            self.end = max(self.entered, min(self.expected, self.end + self.size))

    def expect_no_more(self) -> None:
        self.expected = self.end = self.entered
