"""What a run was made with: its project's git commit, the libraries' versions and the hardware."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ..core.state import Status


@dataclass(frozen=True)
class Provenance:
    """The record of one run that had trials to train."""

    start_time: str
    """In ISO 8601."""
    commit: str | None
    is_dirty: bool | None
    """Both are None outside a git repository."""
    versions: dict[str, str]
    hardware: str

    def __str__(self) -> str:
        changes = " with uncommitted changes" * bool(self.is_dirty)
        code = f"git commit {self.commit}{changes}" if self.commit else "no git commit"
        versions = ", ".join(f"{name} {version}" for name, version in self.versions.items())
        return f"{code}; {versions}; {self.hardware}"


def run_at(runs: Sequence[Provenance], status: Status) -> Provenance | None:
    """The run in which a trial's last attempt began, unless that has no record."""
    began = status.spans[-1][1] if status.spans else 0
    return next(
        (one for one in reversed(runs) if datetime.fromisoformat(one.start_time).timestamp() <= began), None
    )
