"""What the planner, the driver and `export` need of a trainable, without running any of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ..core.errors import InputError, Problem
from ..core.messages import Entry
from ..core.task import Prepared, SchedulePrefix, Target
from ..own.search_spaces import flatten, stable_hash
from ..scripts.job import Job
from ..store.trial_folder import TrialFolder
from .watched import texts
from .weights import Scored, copy_own_weights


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
    """The class methods serve a sweep folder whose code may be gone, and take its stored settings."""

    name: str
    """Stands for it in trial ids."""
    metrics: tuple[str, ...] | None = None
    """All that it reports, if that is known."""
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
    needs_torch = False
    logs_writes = True
    """Its Python processes may be made to log the files that they write."""
    runs_only_python = True
    preloaded_task: str | None = None
    """The built-in task whose libraries a forkserver may import for its ranks."""
    estimates_memory = is_built_in = False
    keeps_ranks_warm = True
    resumes_from_store = True
    pauses_by_default = True
    is_in_memory = False
    """It cannot be found again from the sweep folder."""
    export_params: ClassVar[dict[str, Any] | None] = None
    """With these parameters, a trial that is run again writes the model that `copy_weights` looks for."""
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
    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared: ...

    def notes(self) -> list[Problem]:
        """What the user should know of it, whatever the trial."""
        return []

    def origin(self, project: Path) -> dict[str, str | None]:
        """What tells it from others through edits: a short `name`, and a function object's `file`."""
        return {"name": self.name, "file": None}

    def defaults(self) -> dict[str, Any]:
        return {}

    def named_settings(self, params: dict[str, Any]) -> dict[str, Any]:
        """All that a trial is given by name, flat."""
        return flatten(params)

    def is_path(self, name: str, value: str, folder: Path, is_option: bool) -> bool:
        """A function runs in the sweep file's folder, so only what `--set` gives from elsewhere may move."""
        return is_option and any(mark in value for mark in "./") and _exists(folder / value)

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        """The parameters as they count in the trial's id, and the trial's problems."""
        return params, []

    def memory(self, params: dict[str, Any], target: Target) -> dict[str, int] | None:
        return None

    def environment(self, target: Target, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that its ranks start with, given the sweep file's `env`."""
        return dict(env)

    def watched(self) -> dict[str, str]:
        """Hashes of what else its trials depend on, such as the caller's variables."""
        return {}

    def held_data(self) -> dict[str, str]:
        """Hashes of the data that it brings along in memory."""
        return {}

    def mentions(self, params: dict[str, Any]) -> Mentions:
        named = [f"{name}={text}" for name, value in flatten(params).items() for text in texts(value)]
        return Mentions([named])

    def read_again(self) -> None:
        """Drops what it has read from files, which have since been written."""
        for name in [
            name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)
        ]:
            delattr(self, name)

    def given_texts(self, params: dict[str, Any]) -> list[str]:
        """The texts that a trial is given, any of which may be a path."""
        return list(texts(params))

    def code_folders(self, cwd: Path) -> list[Path]:
        """Where the code is that other nodes need."""
        return [cwd]

    def command_line(self, params: dict[str, Any], ranks: int) -> list[str] | None:
        return None

    def smaller_passes(self, params: dict[str, Any], target: Target) -> Iterator[dict[str, Any]]:
        return iter(())

    def prefix(self, params: dict[str, Any]) -> tuple[SchedulePrefix, bool] | None:
        return None

    def own_checkpoints(self, folder: TrialFolder) -> tuple[list[Path], list[Path]]:
        """Of a trainable that keeps its own: those that are whole, oldest first, and the others."""
        return [], []

    def source_text(self, cwd: Path, fingerprint: Mapping[str, str]) -> str:
        """The user's own code, as far as it can be read."""
        files = (cwd / name for name in fingerprint if name.endswith(".py"))
        return "\n".join(file.read_text(errors="replace") for file in files if file.is_file())

    @classmethod
    def watched_settings(cls, settings: Mapping[str, Any]) -> dict[str, str]:
        """Hashes of the keys that decide a score, and are no part of a trial's id."""
        return {"`setup`": stable_hash(settings["setup"])} if settings.get("setup") else {}

    def secrets(self) -> set[str]:
        """Those in files that it reads and copies into a trial's folder."""
        return set()

    @classmethod
    def seed_problem(cls, settings: Mapping[str, Any]) -> Problem | None:
        """Why the parameter `seed` would not reach it."""
        return None

    @classmethod
    def rerun_keys(cls, settings: Mapping[str, Any], axes: Collection[str]) -> dict[str, Any]:
        """The keys to replace, so that reruns which differ in these axes each write to their own place."""
        return {}

    @classmethod
    def with_absolute_paths(cls, keys: dict[str, Any], project: Path) -> dict[str, Any]:
        """The keys of a sweep file, such that the file works outside its `project` folder."""
        return keys

    @classmethod
    def merge_adapter(cls, folder: Path) -> list[str]:
        """Makes a whole model of the LoRA adapter from `copy_weights`. Returns notes for the user."""
        fix = "Leave it out, and merge a script's adapter with PEFT's `merge_and_unload`."
        raise InputError(Problem("--merge is for the built-in tasks", fix))

    @classmethod
    def copy_weights(
        cls, trial_dir: Path, fetch_checkpoint: Callable[[Path], bool], into: Path, scored: Scored
    ) -> list[str] | None:
        """Copies a completed trial's model. Returns what the user should know of it, or None if it has none.

        `fetch_checkpoint` copies its final checkpoint to a folder, and says whether there was one.
        """
        return copy_own_weights(trial_dir, fetch_checkpoint, into, scored)


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except (OSError, ValueError):
        return False
