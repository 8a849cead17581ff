"""Which checkpoints are kept: what a resume needs, and the final ones of the best trials."""

import shutil
from collections.abc import Callable

from .ledger import Ledger, Member


class Checkpoints:
    def __init__(self, ledger: Ledger, note: Callable[[str], None]) -> None:
        self._ledger = ledger
        self._settings = ledger.plan.settings.checkpoint
        self._note = note
        self._holders = {
            member.trial.id: member
            for member in ledger.members.values()
            if member.status.checkpoint
            and member.folder.checkpoint(member.status.checkpoint["step"]).is_dir()
        }

    def commit(self, member: Member, step: int, reports: int) -> None:
        """Records a checkpoint that all ranks have written. Only then is the one before it removed."""
        assert member.stored
        folder = member.folder.checkpoint(step)
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        earlier = member.status.checkpoint
        member.status.checkpoint = {"step": step, "reports": reports, "bytes": size}
        self._ledger.record.save(member.stored)
        if earlier and earlier["step"] != step:
            shutil.rmtree(member.folder.checkpoint(earlier["step"]), ignore_errors=True)
        self._holders[member.trial.id] = member
        self._fit_disk(member)

    def release(self, member: Member) -> None:
        """Called when a trial has reached its final state. A failed one keeps its checkpoint, for a retry."""
        if member.status.state in ("pruned", "diverged"):
            self._drop(member)
        for beaten in self._completed()[self._settings.keep :]:
            self._drop(beaten)

    def _completed(self) -> list[Member]:
        cost = self._ledger.plan.objective.cost
        completed = [member for member in self._holders.values() if member.status.state == "completed"]
        return sorted(completed, key=lambda member: cost(member.status.score or 0.0))

    def _fit_disk(self, newest: Member) -> None:
        limit = self._settings.max_disk
        for member in [*reversed(self._completed()[1:]), newest]:
            used = sum((holder.status.checkpoint or {}).get("bytes", 0) for holder in self._holders.values())
            if limit is None or used <= limit:
                return
            self._note("Checkpoints are being dropped to stay within checkpoint.max_disk.")
            self._drop(member)

    def _drop(self, member: Member) -> None:
        """The record may go on naming it: a checkpoint counts only while its folder exists."""
        if self._holders.pop(member.trial.id, None) and member.status.checkpoint:
            folder = member.folder.checkpoint(member.status.checkpoint["step"])
            doomed = folder.with_name(f"{folder.name}.dropped")  # never seen half removed
            shutil.rmtree(doomed, ignore_errors=True)
            if folder.exists():
                shutil.rmtree(folder.rename(doomed), ignore_errors=True)
