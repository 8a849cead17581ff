"""A built-in task as a trainable. It checks its own parameters, and knows its data and its memory."""

import functools
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..core.messages import Entry
from ..core.metric_function import file_of, try_out
from ..core.task import Prepared, SchedulePrefix, Target, Task, Unit
from ..core.validation import Section, validate
from ..file.settings import Settings
from ..own.search_spaces import stable_hash
from . import fingerprints
from .base import Mentions, Trainable
from .watched import texts


class UserMetrics:
    """What is known of the functions that `params.metrics` names. Each is read and tried once for a plan."""

    def __init__(self, folder: Path, env: Mapping[str, str]) -> None:
        self._folder, self._env = folder, env
        self._tried: dict[tuple[str, str], list[str] | InputError] = {}
        self.fingerprint = functools.cache(lambda written: fingerprints.of_file(file_of(written), folder))

    def names(self, written: str, arguments: object) -> list[str]:
        """Those of the metrics that it returns for these arguments. Raises InputError."""
        if (call := (written, json.dumps(arguments, default=str))) not in self._tried:
            try:
                self._tried[call] = try_out(*call, self._folder, self._env)
            except InputError as error:
                self._tried[call] = error
        if isinstance(found := self._tried[call], InputError):
            raise InputError(*found.problems)
        return found


class BuiltIn(Trainable):
    """One of the built-in tasks, on a backend."""

    evaluation_fix = "They have too few steps. Give them more data or a smaller batch."
    logs_writes = False

    def __init__(self, name: str, task: Task[Any], settings: Settings, folder: Path) -> None:
        self.name = f"{name} on {settings.backend}"
        self.metric_fixes = task.metric_fixes
        self._task_name, self._task = name, task
        self._user_metrics = UserMetrics(folder, settings.env)
        self._ranked_by = [one.metric for one in (settings.objective, *settings.objective.also)]
        self._units: dict[str, Unit] = {}
        """By metric, that of the first trial."""

    def entry(self) -> Entry:
        return Entry(task=self._task_name, reports_once_a_step=True)

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        checked = self._task.params.model_validate(params)
        prepared = self._task.prepare(checked, target, cache)
        if problems := list(self._unit_problems(checked)):  # its tokenizer may be here only now
            raise InputError(*problems)
        if not checked.metrics:
            return prepared
        code, scored_on = self._user_metrics.fingerprint(checked.metrics), prepared.scored_on
        if {*target.metrics[:1]} & {*self._user_names(checked)}:
            scored_on = scored_on | {"code of params.metrics": stable_hash(sorted(code.values()))}
        return replace(prepared, fingerprint=prepared.fingerprint | code, scored_on=scored_on)

    def metrics(self, params: dict[str, Any]) -> tuple[str, ...] | None:
        """The names that such a trial reports, or None if the user's function cannot tell its own."""
        task = self._task
        checked = validate(task.params, params, task.placeholders, ("params",))[0]
        if params.get("metrics") and not checked.metrics:
            return None
        try:
            names = [*self._user_names(checked), *task.prediction_metrics(checked)]
        except InputError:
            return None
        return tuple(dict.fromkeys([*names, *task.measured_metrics(checked)]))

    def _user_names(self, params: Any) -> list[str]:
        """Those that `params.metrics` returns. Raises InputError."""
        if not params.metrics:
            return []
        names = self._user_metrics.names(params.metrics, self._task.example_predictions(params))
        if taken := [name for name in names if name in self._task.measured_metrics(params)]:
            cause = f"params.metrics returns `{taken[0]}`, which the task measures itself"
            raise InputError(Problem(cause, "Give yours another name.", ("params", "metrics")))
        return names

    def _unit_problems(self, params: Any) -> Iterator[Problem]:
        """Refuses to rank this trial against an earlier one by a mean over other tokens."""
        for metric in self._ranked_by:
            unit = self._task.unit(params, metric)
            if unit and unit.vocabulary != (first := self._units.setdefault(metric, unit)).vocabulary:
                cause = (
                    f"{first.source} and {unit.source} have different tokenizers, and {metric} is a mean "
                    "over tokens, so it cannot rank them"
                )
                yield Problem(cause, f"Use {unit.instead} in its place.", ("objective",))

    def defaults(self) -> dict[str, Any]:
        filled: Section = self._task.params.model_validate(self._task.placeholders)
        return filled.model_dump(exclude=set(self._task.placeholders))

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        return self._task.is_path(name, value, folder)

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        checked, problems = validate(self._task.params, params, self._task.placeholders, ("params",))
        # Defaults are left out, so that ids survive both spelling one out and a release that adds one.
        identity = checked.model_dump(exclude_defaults=True, exclude=set(self._task.cosmetic))
        problems = [*problems, *self._task.check(checked, target)]
        if all(one.is_harmless for one in problems):
            try:
                self._user_names(checked)
            except InputError as error:
                problems += error.problems
        return identity, [*problems, *self._unit_problems(checked)]

    def memory(self, params: dict[str, Any], target: Target) -> dict[str, int] | None:
        """An estimate of the fullest rank's bytes by kind, if the model's sizes are known here."""
        return self._task.memory(self._task.params.model_validate(params), target)

    def environment(self, target: Target, env: Mapping[str, str]) -> dict[str, str]:
        return {**self._task.environment(target), **env}

    def mentions(self, params: dict[str, Any]) -> Mentions:
        """Its paths have been made absolute."""
        code = {"metrics": str(file_of(params["metrics"]))} if params.get("metrics") else {}
        return Mentions(covered=[text for text in texts(params | code) if text.startswith("/")])

    def read_again(self) -> None:
        self._user_metrics.fingerprint.cache_clear()

    def smaller_passes(self, params: dict[str, Any], target: Target) -> Iterator[dict[str, Any]]:
        return self._task.smaller_passes(self._task.params.model_validate(params), target)

    def prefix(self, params: dict[str, Any]) -> tuple[SchedulePrefix, bool]:
        return self._task.prefix(self._task.params.model_validate(params))
