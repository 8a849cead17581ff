"""The driver's side of the files that travel through the store, when nodes do not share the sweep folder."""

from pathlib import Path

from ..store.checkpoints import Store
from ..store.shipping import files_key, input_key, shipped_folders
from .registry import SweepTrial


class FileSync:
    def __init__(self, store: Store, is_needed: bool) -> None:
        self._store, self._is_needed = store, is_needed
        self._sent: set[str] = set()

    def send(self, member: SweepTrial) -> None:
        """Before an attempt."""
        if not self._is_needed:
            return
        if member.status.attempts == 1:  # an earlier edition's
            self._store.delete(files_key(member.trial.id))
        elif not member.folder.output.exists():
            self._store.delete(f"{files_key(member.trial.id)}/{member.folder.output.name}")
        for folder in set(shipped_folders(member.prepared.inputs).values()) - self._sent:
            sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
            if sorted(self._store.sizes(input_key(folder)) or ()) != sorted(sizes):
                self._store.put(Path(folder), input_key(folder))
            self._sent.add(folder)

    def fetch(self, member: SweepTrial) -> None:
        """After one."""
        if self._is_needed:
            self._store.get(files_key(member.trial.id), member.folder.path)
