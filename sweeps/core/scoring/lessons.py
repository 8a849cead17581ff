"""What a script's log shows only part of the way through, and that changes how its earlier lines read.

A trial that meets one drops what it had misread. The driver hands it to later trials, which so read their
logs rightly from the start, and runs again those that were pruned without it.
"""

from typing import Literal, NamedTuple

from .objective import Objective


class Lesson(NamedTuple):
    """One such fact about a script's log."""

    kind: Literal["restart", "overrun", "name", "folds"]
    metric: str = ""
    """The metric whose earlier values were misread. Without one, it is the progress that was."""
    owner: str = ""
    preference: float = 0
    """For a `name`: what the log calls the metric that has it, and how far down the preference that is."""

    def bears_on(self, objective: Objective) -> bool:
        """Whether trials cannot be compared without it."""
        return not self.metric or self.metric in objective.metrics

    def __str__(self) -> str:
        return {
            "restart": "The log's steps start again within a run",
            "overrun": "A run has gone past the last step or epoch that its flags give",
            "name": f"The log has several metrics called `{self.metric}`, of which `{self.owner}` counts",
            "folds": f"The log has a `{self.metric}` for each of several folds, and none of those counts",
        }[self.kind]
