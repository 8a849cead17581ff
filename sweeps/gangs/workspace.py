"""A node's view of a trial's files. Where the sweep folder is not shared, they travel through the store."""

import dataclasses
import shutil
from pathlib import Path

from ..core.durability import flush_tree
from ..core.messages import Assignment
from ..scripts.job import Job
from ..store.checkpoints import SAVED_MARK, checkpoint_key
from ..store.shipping import files_key, input_key, shipped_folders, unpack_code
from ..store.trial_folder import TrialFolder
from .config import GangConfig


class Workspace:
    def __init__(self, gang_config: GangConfig, scratch: Path) -> None:
        self._store, self._is_shared, self._scratch = gang_config.store, gang_config.is_folder_shared, scratch
        self._staged = scratch / "staged"
        self._trial = ""
        self._shared_dir: Path | None = None
        self._fetched_at: dict[Path, int] = {}
        here = unpack_code(gang_config.code, gang_config.cwd, scratch / "code")
        entry = gang_config.entry
        self.cwd = here(gang_config.cwd)
        if not isinstance(entry, Job):
            entry = dataclasses.replace(
                entry, file=entry.file and here(entry.file), path=tuple(map(here, entry.path))
            )
        self.entry = entry

    def open(self, assignment: Assignment, ranks: range) -> Assignment:
        """The assignment with this node's paths."""
        self._trial, self._shared_dir = assignment.id, Path(assignment.dir) if self._is_shared else None
        shutil.rmtree(self._staged, ignore_errors=True)
        if not self._is_shared:
            assignment = self._fetched(assignment, ranks)
        if (isinstance(self.entry, Job) and not self.entry.hook_saves) or not assignment.curve.reports:
            return assignment
        key = checkpoint_key(assignment.id, assignment.curve.step)
        if (folder := self._store.local(key)) is None:
            self._store.get(key, folder := self._staged / "restore")
        return dataclasses.replace(assignment, restore=str(folder))

    def _fetched(self, assignment: Assignment, ranks: range) -> Assignment:
        folder = TrialFolder(self._staged / "trial")
        folder.path.mkdir(parents=True)
        self._store.get(files_key(assignment.id), folder.path)
        own = {*map(folder.log, ranks), folder.launcher_log(ranks.start // len(ranks))}
        for log in set(folder.path.glob("*-[0-9]*.log")) - own:
            log.unlink()
        self._fetched_at = {
            file: file.stat().st_mtime_ns for file in folder.path.rglob("*") if file.is_file()
        }
        inputs = dict(assignment.inputs)
        for name, original in shipped_folders(inputs).items():
            copy = self._scratch / input_key(original)
            if not copy.exists():
                self._store.get(input_key(original), draft := copy.with_suffix(".part"))
                draft.rename(copy)
            inputs[name] = str(copy)
        restore = assignment.restore and assignment.restore.replace(assignment.dir, str(folder.path), 1)
        return dataclasses.replace(assignment, dir=str(folder.path), inputs=inputs, restore=restore)

    def begin_save(self, step: int) -> Path:
        folder = self._store.local(checkpoint_key(self._trial, step)) or self._staged / "save"
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def finish_save(self, step: int) -> None:
        if (folder := self._staged / "save").exists():
            (folder / SAVED_MARK).touch()
            self._store.put(folder, checkpoint_key(self._trial, step))
            shutil.rmtree(folder)
        elif saved := self._store.local(checkpoint_key(self._trial, step)):
            flush_tree(saved, parents=3)
        self._send_files()

    def leave(self) -> None:
        if self._shared_dir:
            flush_tree(self._shared_dir)
        self._send_files()
        shutil.rmtree(self._staged, ignore_errors=True)

    def _send_files(self) -> None:
        """Only those that this node wrote, lest an old copy replace another node's new one."""
        folder, outgoing = self._staged / "trial", self._staged / "outgoing"
        if not folder.exists():
            return
        for file in filter(Path.is_file, folder.rglob("*")):
            if self._fetched_at.get(file) != file.stat().st_mtime_ns:
                self._fetched_at[file] = file.stat().st_mtime_ns
                link = outgoing / file.relative_to(folder)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.hardlink_to(file)
        if outgoing.exists():
            self._store.put(outgoing, files_key(self._trial))
            shutil.rmtree(outgoing)
