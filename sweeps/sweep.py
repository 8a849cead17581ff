"""The Python API."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from .checking.selection import Case, read_cases
from .core.errors import InputError, Problem
from .core.hardware import Hardware
from .file import layers, reading
from .file.document import Document
from .file.settings import profile_problems
from .planning.plan import Plan, make_plan
from .results import Results
from .scheduling import cluster
from .store.folder import SweepFolder

if TYPE_CHECKING:
    from .driver.observer import Observer


class Sweep:
    """A search over the parameters of a trainable. It takes the keys of a sweep file.

    `trainable` may also be a function of one `Trial`, `search["sampler"]` an Optuna sampler, and `prune` an
    Optuna pruner. `space` may be a function of an Optuna trial.
    The keys are checked by `plan` and `run`, which raise InputError.

    >>> def train(trial):
    ...     trial.report({"loss": (trial.params["x"] - 2) ** 2})
    >>> sweep = Sweep(trainable=train, space={"x": [1, 2, 3]}, objective={"metric": "loss", "mode": "min"})
    >>> [trial["params"] for trial in sweep.plan()["trials"]]
    [{'x': 1}, {'x': 2}, {'x': 3}]
    """

    def __init__(self, **keys: Any) -> None:
        self._document = reading.read_keywords(keys)
        self._profile: str | None = None
        self._options: list[str] = []
        self._cwd = Path.cwd()
        self._notes: list[str] = []
        self._dir: Path | None = None

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], profile: str | None = None, set: Iterable[str] = ()
    ) -> "Sweep":
        """Loads a sweep file or a bundled recipe. `set` holds `KEY=VALUE` texts, as `--set` takes them."""
        file, is_recipe = reading.find_file(path)
        sweep = cls()
        sweep._document = reading.read_file(file, file.name if is_recipe else os.fspath(path), is_recipe)
        sweep._document.tree.setdefault("name", file.stem.lstrip(".") or "sweep")
        sweep._profile = profile
        sweep._options = [set] if isinstance(set, str) else list(set)
        if is_recipe:
            sweep._notes.append(f"There is no file {path} here, so this is the bundled recipe {file}.")
        return sweep

    def plan(self, *, probe: bool = False) -> dict[str, Any]:
        """Checks the sweep and lists its trials, as `sweep plan --json` does.

        It starts nothing, unless `probe` has it run a few steps of a few trials for an `estimate`.
        """
        hardware = cluster.find_hardware()
        cases = self._case_plans(hardware, self._cases(hardware), to_run=False)
        listed = {name: case.to_json() for name, case in cases.items()}
        try:
            plan = self._plan(hardware, remembered=None, to_run=False).to_json()
        except InputError:
            if not cases:
                raise
            # Every case is sound, so the rest of the file is only their common part.
            plan = next(iter(listed.values())) | {"trials": [], "to_sample": 0, "excluded": []}
        if probe:
            from .scheduling.probing import estimate

            plan["estimate"] = estimate(self._plan(hardware, remembered=None, to_run=True))
        return {"estimate": None} | plan | {"notes": [*self._notes, *plan["notes"]], "cases": listed}

    def run(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        address: str | None = None,
        on_change: Literal["keep", "redo"] | None = None,
        retry_failed: bool = False,
    ) -> Results:
        """Runs the trials that the sweep folder does not have yet.

        Args:
            dir: The sweep folder. By default `runs/NAME`, or `runs/NAME-PROFILE`.
            address: A Ray cluster to run on. By default, the one that this process is connected to, or
                else an embedded one.
            on_change: What to do with finished trials whose code or data has changed since.
            retry_failed: Runs failed trials again.
        """
        from .driver.observer import PlainObserver

        return self._run(dir, address, on_change, retry_failed, PlainObserver())

    def confirm(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        top: int = 3,
        seeds: int = 5,
        address: str | None = None,
    ) -> dict[str, Any]:
        """Runs the best trials again on fresh seeds, and returns what `sweep confirm --json` prints.

        `dir` is by default the folder of the last `run`.
        """
        from .decision.confirm import confirm
        from .driver.observer import PlainObserver

        trainable = self._document.tree.get("trainable")
        with cluster.connected(address):
            folder = dir or self._dir or self._plan(cluster.find_hardware(), None, to_run=False).default_dir
            function = trainable if callable(trainable) else None
            return confirm(Results.load(folder), top, seeds, PlainObserver(), function=function)

    def _run(
        self,
        dir: str | os.PathLike[str] | None,
        address: str | None,
        on_change: Literal["keep", "redo"] | None,
        retry_failed: bool,
        observer: "Observer",
    ) -> Results:
        if on_change not in ("keep", "redo", None):
            raise InputError(Problem(f"on_change is {on_change!r}", "Use `keep` or `redo`."))
        for note in self._notes:
            observer.note(note)
        manifest = None if dir is None else SweepFolder(dir).read_manifest()
        with cluster.connected(address):
            plan = self._plan(cluster.find_hardware(), manifest.profile if manifest else None, to_run=True)
            folder = SweepFolder(plan.default_dir if dir is None else dir)
            folder.read_manifest()  # refuses a newer format before anything is written
            from .driver.run import RunOptions
            from .scheduling.run import run_plan
            from .tracking.mirror import mirrors_of

            self._dir = folder.path
            mirrors = mirrors_of(plan.settings.storage, plan.settings.env, folder, observer.note)
            return run_plan(plan, folder, observer, RunOptions(on_change, retry_failed, mirrors))

    def _profiled(self, hardware: Hardware, remembered: str | None) -> tuple[Document, str | None]:
        profile = self._profile
        if profile is None and (profile := layers.automatic_profile(self._document, hardware.counts())):
            profile = remembered if remembered in layers.named(self._document, "profiles") else profile
        if profile is None:
            return self._document, None
        return layers.with_named(self._document, "profiles", profile), profile

    def _plan(self, hardware: Hardware, remembered: str | None, to_run: bool) -> Plan:
        document, profile = self._profiled(hardware, remembered)
        return make_plan(
            self._with_options(document), profile, hardware, profile_problems(self._document), to_run
        )

    def _cases(self, hardware: Hardware) -> dict[str, Case]:
        """Raises InputError with the problems of them all."""
        document = self._with_options(self._profiled(hardware, None)[0])
        cases, problems = read_cases(layers.named(document, "cases"))
        if problems:
            self._case_plans(hardware, cases, to_run=False, known=problems)
        return cases

    def _case_plans(
        self, hardware: Hardware, names: Iterable[str], to_run: bool, known: Iterable[Problem] = ()
    ) -> dict[str, Plan]:
        """A case needs no objective, since its expectations name the metrics that count."""
        profiled, profile = self._profiled(hardware, None)
        document, plans, problems = self._with_options(profiled), {}, list(known)
        for name in names:
            case = self._with_options(layers.with_named(document, "cases", name))
            case.tree.setdefault("objective", {"metric": "loss", "mode": "min"})
            try:
                plans[name] = dataclasses.replace(
                    make_plan(case, profile, hardware, [], to_run), needs_score=False
                )
            except InputError as error:
                problems += error.problems
        if problems := problems + (profile_problems(self._document) if plans or problems else []):
            raise InputError(*document.placed(problems))
        return plans

    def _with_options(self, document: Document) -> Document:
        for option in self._options:
            document = layers.with_option(document, option, self._cwd)
        return document
