"""The Optuna study in a database, where Optuna's own tools can follow it."""

import importlib.util

from optuna.storages import RDBStorage
from optuna.trial import TrialState

from ..results import Results
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial, direction, update_trial
from .mirror import Page

_NUMBER = "number_in_folder"


def with_driver(url: str) -> str:
    """SQLAlchemy may take a bare `postgresql://` to mean psycopg2, while our extra installs psycopg."""
    scheme, _, rest = url.partition("://")
    is_bare = scheme in ("postgres", "postgresql") and importlib.util.find_spec("psycopg")
    return f"postgresql+psycopg://{rest}" if is_bare else url


class DatabaseWriter:
    def __init__(self, folder: SweepFolder, url: str) -> None:
        manifest = folder.read_manifest()
        assert manifest
        self._storage = storage = RDBStorage(with_driver(url), engine_kwargs={"pool_pre_ping": True})
        name = f"{manifest.name}-{manifest.uid}"
        try:
            self._study = storage.get_study_id_from_name(name)
        except KeyError:
            self._study = storage.create_new_study([direction(manifest.objective["mode"])], name)
        self._numbers = {
            one.user_attrs[_NUMBER]: one.number for one in storage.get_all_trials(self._study, False)
        }

    def write(self, trial: StoredTrial, is_closing: bool) -> None:
        storage = self._storage
        if trial.number not in self._numbers:
            template = trial.as_optuna()
            template.user_attrs[_NUMBER] = trial.number
            self._numbers[trial.number] = storage.get_trial_number_from_id(
                storage.create_new_trial(self._study, template)
            )
            return
        key = storage.get_trial_id_from_study_id_trial_number(self._study, self._numbers[trial.number])
        if storage.get_trial(key).state == TrialState.RUNNING:
            update_trial(storage, key, trial.status)

    def flush(self) -> None:
        pass

    def finish(self, results: Results, page: Page) -> None:
        self._storage.set_study_user_attr(self._study, "best", results.best and results.best.id)
        self._storage.engine.dispose()
