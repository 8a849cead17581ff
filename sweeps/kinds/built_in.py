"""A built-in task as a trainable. It checks its own parameters, and knows its data and its memory."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import Problem
from ..core.messages import Entry
from ..core.task import Prepared, SchedulePrefix, Target, Task
from ..core.validation import Section, validate
from .base import Mentions, Trainable
from .watched import texts


class BuiltIn(Trainable):
    """One of the built-in tasks, on a backend."""

    evaluation_fix = "They have too few steps. Give them more data or a smaller batch."
    logs_writes = False

    def __init__(self, name: str, task: Task[Any], backend: str) -> None:
        self.name = f"{name} on {backend}"
        self.metrics = task.metrics
        self._task_name, self._task = name, task

    def entry(self) -> Entry:
        return Entry(task=self._task_name, reports_once_a_step=True)

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return self._task.prepare(self._task.params.model_validate(params), target, cache)

    def defaults(self) -> dict[str, Any]:
        filled: Section = self._task.params.model_validate(self._task.placeholders)
        return filled.model_dump(exclude=set(self._task.placeholders))

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        return self._task.is_path(name, value, folder)

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        checked, problems = validate(self._task.params, params, self._task.placeholders, ("params",))
        # Defaults are left out, so that ids survive both spelling one out and a release that adds one.
        identity = checked.model_dump(exclude_defaults=True, exclude=set(self._task.cosmetic))
        return identity, [*problems, *self._task.check(checked, target)]

    def memory(self, params: dict[str, Any], target: Target) -> dict[str, int] | None:
        """An estimate of the fullest rank's bytes by kind, if the model's sizes are known here."""
        return self._task.memory(self._task.params.model_validate(params), target)

    def environment(self, target: Target, env: Mapping[str, str]) -> dict[str, str]:
        return {**self._task.environment(target), **env}

    def mentions(self, params: dict[str, Any]) -> Mentions:
        """Its paths have been made absolute."""
        return Mentions(covered=[text for text in texts(params) if text.startswith("/")])

    def smaller_passes(self, params: dict[str, Any], target: Target) -> Iterator[dict[str, Any]]:
        return self._task.smaller_passes(self._task.params.model_validate(params), target)

    def prefix(self, params: dict[str, Any]) -> tuple[SchedulePrefix, bool]:
        return self._task.prefix(self._task.params.model_validate(params))
