"""The Python API."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from .checking.selection import cases_of
from .core.errors import InputError, Problem, suggest
from .core.hardware import Hardware
from .file import reading
from .planning.plan import Plan
from .planning.source import SweepSource
from .results import Results, TrialResult
from .scheduling import cluster
from .store.folder import SweepFolder

if TYPE_CHECKING:
    from .decision.dtype import Dtype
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
        self._source = SweepSource(reading.read_keywords(keys))
        self._dir: Path | None = None

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], profile: str | None = None, set: Iterable[str] = ()
    ) -> "Sweep":
        """Loads a sweep file or a bundled recipe. `set` holds `KEY=VALUE` texts, as `--set` takes them."""
        sweep = cls()
        sweep._source = SweepSource.from_file(path, profile, (set,) if isinstance(set, str) else set)
        return sweep

    def plan(self, *, probe: bool = False) -> dict[str, Any]:
        """Checks the sweep and lists its trials, as `sweep plan --json` does.

        It starts nothing, unless `probe` has it run a few steps of a few trials for an `estimate`.
        """
        hardware = cluster.find_hardware()
        cases = self._source.case_plans(hardware, cases_of(self._source, hardware), to_run=False)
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
        return {"estimate": None} | plan | {"notes": [*self._source.notes, *plan["notes"]], "cases": listed}

    def run(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        address: str | None = None,
        on_change: Literal["keep", "redo"] | None = None,
        retry_failed: bool = False,
        callbacks: Iterable[Any] | None = None,
    ) -> Results:
        """Runs the trials that the sweep folder does not have yet.

        Args:
            dir: The sweep folder. By default `runs/NAME`, or `runs/NAME-PROFILE`. Without a name it is
                `runs/sweep`, or one beside that if it holds the sweep of another trainable.
            address: A Ray cluster to run on. By default, the one that this process is connected to, or
                else an embedded one.
            on_change: What to do with finished trials whose code or data has changed since.
            retry_failed: Runs failed trials again.
            callbacks: Ray Tune callbacks, such as its loggers. Their files go to `tune/` in the sweep folder.
        """
        from .driver.observer import PlainObserver
        from .scheduling.run import checked_callbacks

        return self._run(dir, address, on_change, retry_failed, PlainObserver(), checked_callbacks(callbacks))

    def add(
        self,
        values: Mapping[str, Any],
        dir: str | os.PathLike[str] | None = None,
        *,
        copy_of: str | None = None,
    ) -> TrialResult:
        """Adds one trial, which may be outside the space. A running sweep takes it, or else the next run.

        `dir` is by default the folder of the last `run`. The values that are not given are those of the trial
        `copy_of`, which is an id, its start, or `best`.
        """
        from .decision.add import add

        return add(self._results(dir), values, copy_of)

    def finish(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        trials: Iterable[str] = (),
        address: str | None = None,
        on_change: Literal["keep", "redo"] | None = None,
    ) -> Results:
        """Runs pruned trials to their end, and no others.

        `dir` is by default the folder of the last `run`. `trials` are ids or their starts, and by default
        those of `Results.could_still_win`.
        """
        from .decision.finish import finish
        from .driver.observer import PlainObserver

        names = (trials,) if isinstance(trials, str) else trials
        with cluster.connected(address):
            results = self._results(dir)
            plan = self._plan(cluster.find_hardware(), results.profile, to_run=True)
            return finish(results, names, PlainObserver(), _checked(on_change), plan)

    def confirm(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        top: int = 3,
        seeds: int = 5,
        address: str | None = None,
        on_change: Literal["keep", "redo"] | None = None,
    ) -> dict[str, Any]:
        """Runs the best trials again on fresh seeds, and returns what `sweep confirm --json` prints.

        `dir` is by default the folder of the last `run`. `on_change` allows code or data that has changed.
        """
        from .decision.confirm import confirm
        from .driver.observer import PlainObserver

        trainable = self._source.document.tree.get("trainable")
        with cluster.connected(address):
            function = trainable if callable(trainable) else None
            return confirm(self._results(dir), top, seeds, PlainObserver(), _checked(on_change), function)

    def evaluate(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        trial: str | None = None,
        data: str | os.PathLike[str] | None = None,
        address: str | None = None,
    ) -> dict[str, Any]:
        """Scores a built-in task on the test split or the file `data`, as `sweep evaluate --json` does.

        `dir` is by default the folder of the last `run`, and `trial` the best one.
        """
        from .decision.evaluate import evaluate
        from .decision.rerun import require_best
        from .driver.observer import PlainObserver

        results = self._results(dir)
        chosen = results.find(trial) if trial else require_best(results)
        with cluster.connected(address):
            return evaluate(results, chosen, None if data is None else Path(data), PlainObserver())

    def report(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        output: str | os.PathLike[str] | None = None,
        serve: bool = False,
        port: int | None = None,
    ) -> Path:
        """Writes the HTML report, by default as `report.html` in the sweep folder, and returns its path.

        With `serve`, it prints the link to a live page instead, and serves that until it is interrupted.
        """
        from .decision.report import check_serving, write_report

        check_serving(serve, port, output is not None)
        if serve:
            from .decision.live import serve_report

            serve_report(self._results(dir).dir, port, self._source)
        return write_report(self._results(dir), None if output is None else Path(output))

    def clean(self, dir: str | os.PathLike[str] | None = None, *, yes: bool = False) -> dict[str, Any]:
        """Lists the weights of the trials that have lost, and with `yes` deletes them."""
        from .decision.clean import clean

        return clean(self._results(dir), yes)

    def export(
        self,
        dir: str | os.PathLike[str] | None = None,
        *,
        trial: str | None = None,
        output: str | os.PathLike[str] | None = None,
        refit: bool = False,
        merge: bool = False,
        dtype: "Dtype | None" = None,
        register: str | None = None,
        address: str | None = None,
    ) -> Path:
        """Writes a trial's model as `sweep export` does, and returns its folder.

        Args:
            dir: The sweep folder. By default that of the last `run`.
            trial: An id or its start. By default the best trial.
            output: By default `export` in the sweep folder. Nothing is overwritten.
            refit: Trains a built-in task's setting anew, on its training and dev rows together.
            merge: A whole model, in place of a LoRA adapter.
            dtype: `bf16`, `fp16` or `fp32`. By default as trained.
            register: A name in MLflow's model registry.
            address: A Ray cluster, for a built-in task whose weights must be gathered.
        """
        from .decision.dtype import Dtype
        from .decision.export import export
        from .decision.rerun import require_best
        from .driver.observer import PlainObserver
        from .tracking import model_registry

        if dtype not in (None, *get_args(Dtype)):
            raise InputError(Problem(f"dtype is {dtype!r}", suggest(str(dtype), get_args(Dtype))))
        results, observer = self._results(dir), PlainObserver()
        chosen = results.find(trial) if trial else require_best(results)
        target = results.dir / "export" if output is None else Path(output)
        with cluster.connected(address):
            notes = export(results, chosen, target, observer, dtype, merge, refit)
        for note in notes:
            observer.note(note)
        if register:
            version = model_registry.register(results, chosen, target, register)
            observer.note(f"It is version {version} of {register} in MLflow's model registry.")
        return target

    def _run(
        self,
        dir: str | os.PathLike[str] | None,
        address: str | None,
        on_change: Literal["keep", "redo"] | None,
        retry_failed: bool,
        observer: "Observer",
        callbacks: Sequence[Any] = (),
    ) -> Results:
        on_change = _checked(on_change)
        for note in self._source.notes:
            observer.note(note)
        with cluster.connected(address):
            plan = self._plan_in(dir, cluster.find_hardware())
            folder = SweepFolder(default_folder(plan) if dir is None else dir)
            folder.last_manifest()  # refuses a newer format before anything is written
            from .driver.run import RunOptions
            from .scheduling.run import run_plan
            from .tracking.mirror import mirrors_of

            self._dir = folder.path
            mirrors = mirrors_of(plan, folder, observer.note)
            return run_plan(plan, folder, observer, RunOptions(on_change, retry_failed, mirrors), callbacks)

    def _results(self, dir: str | os.PathLike[str] | None) -> Results:
        folder = dir or self._dir or default_folder(self._plan(cluster.find_hardware(), None, to_run=False))
        results = Results.load(folder)
        return dataclasses.replace(results, details=dataclasses.replace(results.details, source=self._source))

    def _plan_in(self, dir: str | os.PathLike[str] | None, hardware: Hardware) -> Plan:
        """For a run in that folder."""
        return self._plan(hardware, None if dir is None else SweepFolder(dir).last_profile(), to_run=True)

    def _plan(self, hardware: Hardware, remembered: str | None, to_run: bool) -> Plan:
        return self._source.plan(hardware, remembered, to_run)


def _checked(on_change: Literal["keep", "redo"] | None) -> Literal["keep", "redo"] | None:
    if on_change not in ("keep", "redo", None):
        raise InputError(Problem(f"on_change is {on_change!r}", "Use `keep` or `redo`."))
    return on_change


def default_folder(plan: Plan) -> Path:
    """The folder of a sweep that is given no `dir`.

    All sweeps without a `name` would share `runs/sweep`, where each would push the last one's trials out of
    the ranking. So that folder stays with the first trainable, and each other gets one beside it.
    """
    usual = plan.default_dir
    if "name" in plan.document.tree:
        return usual
    origin = plan.source().origin or {}
    label = re.sub(r"\W+", "_", origin["name"].rpartition("<locals>")[2]).strip("_")[:60]

    def numbered(number: int) -> Path:
        return usual.with_name(f"{usual.name}-{label}{f'-{number}' * (number > 1)}")

    taken = list(itertools.takewhile(Path.exists, map(numbered, itertools.count(1))))
    own = next((path for path in (*taken, usual) if _is_own(SweepFolder(path), plan)), None)
    return own or (numbered(len(taken) + 1) if SweepFolder(usual).last_manifest() else usual)


def _is_own(folder: SweepFolder, plan: Plan) -> bool:
    if (manifest := folder.last_manifest()) is None:
        return folder.is_ours()
    now, then = plan.source().origin or {}, manifest.source.origin
    if then is None:  # then it may also hold trials that another sweep has pushed out
        stored, own = manifest.settings, plan.public_settings()
        is_same = (stored.command, stored.trainable) == (own.command, own.trainable)
        return is_same or any(folder.trial(trial.id).path.exists() for trial in plan.trials)
    has_both = then["file"] and now["file"] and (plan.document.folder / then["file"]).is_file()
    return bool(then["name"] == now["name"] and not (has_both and then["file"] != now["file"]))
