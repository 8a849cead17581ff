"""How a score is marked that is not final, or that is on a sample of the dev rows."""

from collections.abc import Iterable

from sweeps.results import TrialResult, TrialState

from .terminal import number


def score_text(trial: TrialResult) -> str:
    """Such as `0.7300`, and `~0.7300` on a sample."""
    return "~" * bool(trial.sample_rows) + number(trial.score)


def as_final(trial: TrialResult, text: str) -> str:
    """In brackets, unless the trial has completed."""
    return text if not text or trial.state == TrialState.COMPLETED else f"({text})"


def sample_note(trials: Iterable[TrialResult]) -> str:
    """What `~` means. It is empty unless one of these has such a score."""
    if not (sizes := sorted({trial.sample_rows for trial in trials} - {0})):
        return ""
    return f"A score with ~ is on a sample of {' or '.join(map(str, sizes))} dev rows."
