"""Moves a trial's files through the checkpoint store, for nodes that do not share the sweep folder."""

from pathlib import Path

from ..core.durability import flush_tree
from ..store.checkpoints import Store
from ..store.shipping import files_key, input_key, shipped_folders
from .sweep_trial import SweepTrial


class FileSync:
    def __init__(self, store: Store, is_needed: bool) -> None:
        self._store, self._is_needed = store, is_needed
        self._sent: set[str] = set()

    def send(self, trial: SweepTrial) -> None:
        """Before an attempt."""
        if not self._is_needed:
            return
        if trial.status.attempts == 1:  # any that are there were set aside
            self._store.delete(files_key(trial.id))
        elif not trial.folder.output.exists():
            self._store.delete(f"{files_key(trial.id)}/{trial.folder.output.name}")
        for folder in set(shipped_folders(trial.prepared.inputs).values()) - self._sent:
            sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
            if sorted(self._store.sizes(input_key(folder)) or ()) != sorted(sizes):
                self._store.put(Path(folder), input_key(folder))
            self._sent.add(folder)

    def fetch(self, trial: SweepTrial) -> None:
        """After one."""
        if self._is_needed:
            self._store.get(files_key(trial.id), trial.folder.path)
            flush_tree(trial.folder.path)
