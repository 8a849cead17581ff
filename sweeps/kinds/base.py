"""What the planner and the driver need of a trainable, without running any of it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..core.errors import Problem
from ..core.messages import Entry
from ..core.task import Prepared, Target
from ..own.search_spaces import flatten
from ..scripts.job import Job
from ..store.trial_folder import TrialFolder
from .watched import texts


@dataclass(frozen=True)
class Mentions:
    """The texts that a trial is given, any of which may name a file that it reads."""

    lines: list[list[str]] = field(default_factory=list)
    """Command lines, and settings as `name=value`."""
    covered: list[str] = field(default_factory=list)
    """Paths that its fingerprint has, and that are only to be watched while it runs."""
    env: Mapping[str, str] = field(default_factory=dict)
    setup: list[list[str]] = field(default_factory=list)
    asked: list[str] = field(default_factory=list)
    """The entries of `watch`."""


class Trainable(ABC):
    """What a sweep runs for each trial: a built-in task, a function or a command."""

    name: str
    """Stands for it in trial ids."""
    ranks: int | None = None
    """The gang that it asks for by itself."""
    has_ranks_in_id = True
    """False where sweep folders exist whose ids were made before these ranks were known."""
    workdir: Path | None = None
    """Where it runs, if not in the sweep file's folder."""
    python: str | None = None
    """The interpreter that it names for set-up commands."""
    runs_in_known_python = True
    """False for a program that may choose an interpreter by itself."""
    main_python: str | None = None
    """The interpreter that it trains in, if not ours."""
    logs_writes = True
    """Its Python processes may be made to log the files that they write."""
    runs_only_python = True
    keeps_ranks_warm = True
    resumes_from_store = True
    pauses_by_default = True
    is_in_memory = False
    """It cannot be found again from the sweep folder."""
    secrets: Set[str] = frozenset()
    """Those in files that it reads and copies into a trial's folder."""
    objective_fix = (
        "The objective must be a name that is passed to `trial.report`, or a key of a mapping that is "
        "returned. Plain numbers count, one for each objective, only if the function reports nothing."
    )
    progress_fix = "`report` is not given `total`"
    evaluation_fix = "Evaluate whenever `trial.should_evaluate(step, total)` is true."

    @abstractmethod
    def entry(self) -> Entry | Job:
        """How a rank loads it."""

    @abstractmethod
    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        """Makes a trial's inputs ready, and hashes what its result depends on. Raises InputError."""

    def origin(self, project: Path) -> dict[str, str | None]:
        """What tells it from others through edits: a short `name`, and a function object's `file`."""
        return {"name": self.name, "file": None}

    def defaults(self) -> dict[str, Any]:
        """The parameters that a trial has unless it is given others."""
        return {}

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        """Whether a parameter is a path from `folder`, to be made absolute.

        A function runs in the sweep file's folder, so only what `--set` gives from elsewhere may move.
        """
        return is_option and any(mark in value for mark in "./") and os.path.exists(folder / value)  # noqa: PTH110

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        """The parameters as they count in the trial's id, and the trial's problems."""
        return params, []

    def environment(self, target: Target, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that its ranks start with, given the sweep file's `env`."""
        return dict(env)

    def mentions(self, params: dict[str, Any]) -> Mentions:
        """The texts that may name a trial's files."""
        named = [f"{name}={text}" for name, value in flatten(params).items() for text in texts(value)]
        return Mentions([named])

    def read_again(self) -> None:
        """Drops what it has read from files, which have since been written."""
        for name in list(vars(self)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)

    def command_line(self, params: dict[str, Any], ranks: int) -> list[str]:
        """A trial's script and arguments, if it is a command."""
        return []

    def where_printed(self, metric: str, folder: TrialFolder, ranks: int) -> str | None:
        """Where the logs seem to have a metric that was not reported, and how to read it."""
        return None

    def own_checkpoints(self, folder: TrialFolder) -> tuple[list[Path], list[Path]]:
        """The checkpoints that it wrote itself: those that are whole, oldest first, and the others."""
        return [], []
