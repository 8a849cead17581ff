"""Prepares the trials of a plan, each with the versions of the files that it reads."""

from collections.abc import Iterable
from pathlib import Path

from ..core.task import Prepared
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial
from ..watching.inputs import Inputs, Project


class TrialInputs(Inputs):
    def __init__(self, plan: Plan, folder: SweepFolder, stored: Iterable[StoredTrial]) -> None:
        settings, file = plan.settings, plan.source()["file"]
        project = Project(plan.cwd, plan.document.folder, file, settings.ignore, bool(settings.setup))
        super().__init__(project, folder, stored)
        self.plan, self._cache = plan, folder.cache

    def prepare(self, trial: PlannedTrial, cache: Path | None = None) -> Prepared:
        """Raises InputError when its data or model is bad."""
        prepared = self.plan.prepare(trial, cache or self._cache)
        return self.with_data(trial.id, prepared, self.plan.mentions(trial))

    def look_again(self) -> None:
        super().look_again()
        self.plan.trainable.read_again()
