"""Brings a trial's folder back to its last checkpoint before each attempt, or fills it from another's."""

import contextlib
import dataclasses
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from ...core.durability import flush_tree, write_json
from ...core.scoring.curve import Curve
from ...core.secrets.redaction import redacted
from ...core.state import Status
from ...scripts.logs.tail import ends_of_logs
from ...store.checkpoints import checkpoint_key
from ...store.own_checkpoints import put_back_copies, set_aside_checkpoints
from ...store.script_output import set_aside
from ...store.secrets.record import record_secrets, trial_redactor
from ...store.shipping import files_key, input_key, shipped_folders
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial

_IN_CONFIG = ("trainable", "command", "backend", "objective", "env")
"""The sweep's settings that each trial's `config.json` repeats."""
_OFTEN = 2


class TrialFiles:
    """Keeps the files in trials' folders in step with their attempts and checkpoints.

    For nodes that do not share the sweep folder, it moves them through the checkpoint store.
    """

    def __init__(self, registry: TrialRegistry, is_folder_shared: bool, note: Callable[[str], None]) -> None:
        self._registry, self._store, self._note = registry, registry.store, note
        self._trainable, self._given = registry.plan.trainable, registry.plan.redactor.values
        self._is_folder_shared = is_folder_shared
        settings = registry.manifest.settings.to_json()
        self._in_every_config = {key: settings[key] for key in _IN_CONFIG}
        self._damaged: Counter[str] = Counter()
        self._distrusted: set[str] = set()
        self._sent: set[str] = set()

    def distrust(self, checkpoint: str) -> None:
        """Keeps a checkpoint that a script wrote itself from being resumed from again."""
        self._distrusted.add(checkpoint)

    def distrust_all(self, trial: SweepTrial) -> None:
        self._distrusted.update(map(str, self._trainable.own_checkpoints(trial.folder)[0]))

    def give_up_checkpoint(self, trial: SweepTrial, damage: str) -> None:
        """Has the trial start again. A checkpoint inside the sweep folder is set aside."""
        self._damaged[trial.id] += 1
        self._note(f"Trial {trial.id} starts again, since {damage}.")
        folder, saved = self._registry.folder, self._store.local(checkpoint_key(trial.id, trial.saved_step))
        if saved and saved.is_relative_to(folder.path) and saved.exists():
            folder.set_aside(saved, f"{trial.id}-{saved.name}")
        trial.status.checkpoint = None

    def is_damaged_often(self, trial: SweepTrial) -> bool:
        """Whether its own code is the likely cause of damage, as with a `save` that goes on writing."""
        return self._damaged[trial.id] >= _OFTEN

    def begin_attempt(self, trial: SweepTrial) -> tuple[Curve, str | None]:
        """Records the trial as running. Returns its curve so far, and a script's own checkpoint."""
        folder, status = trial.folder, self._tidy(trial)
        folder.cleaned.unlink(missing_ok=True)
        put_back_copies(folder)
        whole, others = self._trainable.own_checkpoints(folder)
        failed = [path for path in whole if str(path) in self._distrusted]
        restore = next((str(path) for path in reversed(whole) if path not in failed), None)
        if others:
            going = f"goes on from {Path(restore).name}" if restore else "starts again"
            self._note(f"Trial {trial.id} {going}, since {others[-1].name} is not known to be whole.")
        if restore and folder.count_reports() < status.reports:
            self._note(f"Trial {trial.id} starts again, since {folder.reports} is damaged.")
            restore = None
        status.reports = folder.count_reports() if restore else _saved_reports(status)
        status.start()
        self._registry.save(trial)
        folder.keep_reports(status.reports)
        if not (restore or status.checkpoint):
            set_aside(folder)
            shutil.rmtree(folder.trusted_copies, ignore_errors=True)
        elif restore:
            set_aside_checkpoints(folder, [*others, *failed])
        params = redacted(self._trainable.defaults() | trial.planned.params | trial.choice.overrides)
        write_json(
            folder.config, trial.listing() | {"params": params} | self._in_every_config, is_disposable=True
        )
        record_secrets(folder, self._given)
        if not self._is_folder_shared:
            self._send(trial)
        return self._registry.read_curve(trial), restore

    def _send(self, trial: SweepTrial) -> None:
        if trial.status.attempts == 1:  # any that are there were set aside
            self._store.delete(files_key(trial.id))
        elif not trial.folder.output.exists():
            self._store.delete(f"{files_key(trial.id)}/{trial.folder.output.name}")
        for folder in set(shipped_folders(trial.prepared.inputs).values()) - self._sent:
            sizes = [file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()]
            if sorted(self._store.sizes(input_key(folder)) or ()) != sorted(sizes):
                self._store.put(Path(folder), input_key(folder))
            self._sent.add(folder)

    def end_attempt(self, trial: SweepTrial) -> None:
        """Fetches the trial's files, and stores the end of its logs without their secrets."""
        folder = trial.folder
        if not self._is_folder_shared:
            self._store.get(files_key(trial.id), folder.path)
            flush_tree(folder.path)
        if end := ends_of_logs(folder.log(0), folder.log(trial.choice.layout.ranks - 1)):
            with contextlib.suppress(OSError):  # a full disk must not keep the result from being recorded
                folder.log_end.write_text(trial_redactor(folder, self._given)(end), encoding="utf-8")

    def checkpoint_damage(self, trial: SweepTrial) -> str | None:
        """What keeps the trial from going on from its checkpoint, as far as is seen without reading that."""
        if not (trial.status.checkpoint and self._registry.has_checkpoint(trial)):
            return "its checkpoint is gone"
        is_whole = trial.folder.has_reports_before(trial.status.checkpoint)
        return None if is_whole else f"{trial.folder.reports} is damaged"

    def inherit(self, child: SweepTrial, parent: SweepTrial) -> None:
        """Gives a trial another's checkpoint, with the reports that led up to it."""
        assert parent.status.checkpoint and child.prepared.prefix
        checkpoint, total = parent.status.checkpoint, int(child.prepared.prefix.total)
        status = self._tidy(child)
        self._store.duplicate(*(checkpoint_key(one.id, checkpoint.step) for one in (parent, child)))
        child.folder.keep_reports(_saved_reports(status))
        reports = parent.folder.read_reports()[0][: checkpoint.reports]
        child.folder.append_reports(
            dataclasses.replace(one, total=total) for one in reports if one.step > child.saved_step
        )
        status.follow(curve := self._registry.read_curve(child))
        status.start_from(dataclasses.replace(checkpoint, reports=curve.reports))
        child.choice, status.skips_evaluations = parent.choice, parent.status.skips_evaluations
        self._registry.save(child)
        self._store.keep_only(child.id, checkpoint.step)

    def _tidy(self, trial: SweepTrial) -> Status:
        """Puts away the files of results that were set aside, and removes what a crash left."""
        folder, status = trial.folder, self._registry.stored_status(trial)
        if not status.attempts and any(map(Path.exists, (folder.reports, folder.config, folder.output))):
            self._registry.folder.set_aside(folder.path)
        if not self._trainable.resumes_from_store:
            status.checkpoint = None
        elif status.checkpoint and (damage := self.checkpoint_damage(trial)):
            self.give_up_checkpoint(trial, damage)
        self._store.keep_only(trial.id, trial.saved_step if status.checkpoint else None)
        folder.path.mkdir(parents=True, exist_ok=True)
        return status


def _saved_reports(status: Status) -> int:
    return status.checkpoint.reports if status.checkpoint else 0
