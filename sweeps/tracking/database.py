"""The Optuna study in a database, where Optuna's own tools can follow it."""

import importlib.util
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    check_distribution_compatibility,
)
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState

from ..results import Results
from ..store.folder import SweepFolder
from ..store.journal import StoredTrial, direction, update_trial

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
        self._name = f"{manifest.name}-{manifest.uid}"
        try:
            self._study = storage.get_study_id_from_name(self._name)
        except KeyError:
            self._study = storage.create_new_study([direction(manifest.objective.mode)], self._name)
        self._numbers: dict[tuple[int, str], int] = {}
        """By its number in the folder and its id. A journal that has lost its end gives numbers anew."""
        self._distributions: dict[str, BaseDistribution] = {}
        for one in storage.get_all_trials(self._study, False):
            self._numbers[_key(one)] = one.number
            self._distributions |= one.distributions

    def write(self, trial: StoredTrial, is_closing: bool) -> None:
        storage, known_as = self._storage, (trial.number, trial.definition.id)
        if known_as not in self._numbers:
            template = trial.as_optuna()
            template.user_attrs[_NUMBER] = trial.number
            self._add(template)
            return
        key = storage.get_trial_id_from_study_id_trial_number(self._study, self._numbers[known_as])
        if storage.get_trial(key).state == TrialState.RUNNING:
            update_trial(storage, key, trial)

    def _add(self, trial: FrozenTrial) -> None:
        """The database refuses an axis whose choices, kind or scale differ between trials."""
        trial.distributions, changed = dict(trial.distributions), []
        for name, own in trial.distributions.items():
            known, value = self._distributions.get(name, own), trial.params[name]
            if isinstance(known, CategoricalDistribution) and value in known.choices:
                trial.distributions[name] = known
            elif isinstance(known, FloatDistribution) and not known.log and _is_number(value):
                fits = isinstance(own, FloatDistribution) and not own.log
                trial.distributions[name] = own if fits else _covering([known, own], [value])
            elif not _are_compatible(known, own):
                changed.append(name)
        if changed:
            self._recreate(trial, changed)
        self._store(trial)

    def _store(self, trial: FrozenTrial) -> None:
        key = self._storage.create_new_trial(self._study, trial)
        self._numbers[_key(trial)] = self._storage.get_trial_number_from_id(key)
        self._distributions |= trial.distributions

    def _recreate(self, new: FrozenTrial, changed: list[str]) -> None:
        """Makes the study again, with all that it holds, and with distributions that also fit `new`."""
        storage, study = self._storage, self._study
        trials, directions = storage.get_all_trials(study), storage.get_study_directions(study)
        user_attrs, system_attrs = storage.get_study_user_attrs(study), storage.get_study_system_attrs(study)
        for name in changed:
            having = [one for one in (*trials, new) if name in one.params]
            wider = _covering(
                [one.distributions[name] for one in having], [one.params[name] for one in having]
            )
            for one in having:
                one.distributions[name] = wider
        storage.delete_study(study)
        self._study = storage.create_new_study(directions, self._name)
        for key, value in user_attrs.items():
            storage.set_study_user_attr(self._study, key, value)
        for key, value in system_attrs.items():
            storage.set_study_system_attr(self._study, key, value)
        for one in trials:
            self._store(one)

    def flush(self) -> None:
        pass

    def finish(self, results: Results) -> None:
        self._storage.set_study_user_attr(self._study, "best", results.best and results.best.id)
        self._storage.engine.dispose()


def _key(trial: FrozenTrial) -> tuple[int, str]:
    return trial.user_attrs[_NUMBER], trial.user_attrs["definition"]["id"]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _are_compatible(known: BaseDistribution, new: BaseDistribution) -> bool:
    try:
        check_distribution_compatibility(known, new)
    except ValueError:
        return False
    return True


def _covering(distributions: list[Any], values: list[Any]) -> BaseDistribution:
    """All the choices and values; or, where one is a range and all values are numbers, a range of them."""
    ranges = [one for one in distributions if not isinstance(one, CategoricalDistribution)]
    if ranges and all(map(_is_number, values)):
        ends = [*values, *(end for one in ranges for end in (one.low, one.high))]
        return FloatDistribution(min(ends), max(ends))
    choices = [choice for one in distributions for choice in getattr(one, "choices", ())]
    return CategoricalDistribution(list(dict.fromkeys([*choices, *values])))
