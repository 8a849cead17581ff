"""`sweep confirm`: the finalists again, on seeds that had no part in choosing them."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..core.scoring.objective import SEED
from ..core.scoring.repeats import setting_point
from ..driver.observer import Observer
from ..driver.resuming.changes import OnChange
from ..driver.run import RunOptions
from ..file.settings import Settings
from ..kinds.command import Command
from ..own.search_spaces import Point, canonical
from ..planning.plan import Plan
from ..results import Results, TrialResult, settings_in
from ..results.comparison import compare
from ..results.confirmation import finalists, over_seeds, store_verdict
from ..scheduling.run import run_plan
from ..scripts.outputs import moved_into_trial, outputs_of
from ..store.folder import SweepFolder
from ..tracking.mirror import mirrors_of
from .rerun import (
    plan_again,
    plan_for_checks,
    refuse_changes,
    require_best,
    resolved_point,
    share_cache,
    stored_keys,
    with_secrets,
)
from .weights import WEIGHT_SUFFIXES

_FIRST_SEED = 10_001
_CLOCK_SLACK_SECONDS = 0.05


def confirm(
    results: Results,
    top: int,
    seeds: int,
    observer: Observer,
    on_change: OnChange | None = None,
    function: Callable[..., Any] | None = None,
) -> dict[str, Any]:
    """Reruns the finalists, on each seed with all their folds, and returns the verdict.

    The reruns are a sweep in `confirm/`, so asking for more seeds or finalists only adds to it.
    """
    best = require_best(results)
    if top < 1 or seeds < 2:
        raise InputError(Problem(f"top is {top} and seeds is {seeds}", "An interval needs 2 seeds or more."))
    command = plan_for_checks(results).trainable if results.details.manifest.settings.command else None
    if isinstance(command, Command) and not command.takes_seed():
        fix = "Put `${seed}` in the command, and the seed that was used under `params`."
        raise InputError(
            Problem("the command takes no seed from the sweep, so all reruns would be alike", fix)
        )
    parent = results.details.folder
    parent.require_writable()
    chosen = finalists(results, top)
    if on_change is None:
        refuse_changes(results, chosen, function)
    used = [trial.params.get(SEED) for trial in results.trials]
    fresh = list(itertools.islice((seed for seed in itertools.count(_FIRST_SEED) if seed not in used), seeds))
    points = [point | {SEED: seed} for seed in fresh for point in _unseeded_points(results, chosen)]
    own_places = _own_outputs(Settings.from_json(with_secrets(results, stored_keys(results))), {*points[0]})
    keys = {"checkpoint": {"keep": 0}, "objective": over_seeds(results.objective).to_json(), **own_places}
    plan = plan_again(results, points, keys, function)
    _refuse_overwriting(plan, chosen)
    folder = SweepFolder(parent.shown / parent.confirmation.name)
    share_cache(folder, parent)
    options = RunOptions(on_change, mirrors=mirrors_of(plan, folder, observer.note))
    verdict = compare(run_plan(plan, folder, observer, options), [SEED]) | {"selected": best.id}
    store_verdict(results, verdict)
    return verdict


def _unseeded_points(results: Results, chosen: list[TrialResult]) -> list[Point]:
    """The points of all trials of these trials' settings, without their seeds."""
    repeats = {trial.id: setting.trials for setting in settings_in(results) for trial in setting.trials}
    points = (
        setting_point(resolved_point(results, one), [SEED]) for trial in chosen for one in repeats[trial.id]
    )
    return list({canonical(one): one for one in points}.values())


def _own_outputs(settings: Settings, axes: Collection[str]) -> dict[str, Any]:
    """The keys to replace, so that reruns of a command which differ in these axes write apart."""
    before, command = settings.before, settings.command or []
    shared = [output for output in outputs_of(command) if output.is_shared(axes)]
    lines = shared and moved_into_trial([*before, command, *settings.after], len(before), shared)
    return {"command": lines[len(before)], "after": lines[len(before) + 1 :]} if lines else {}


def _refuse_overwriting(plan: Plan, trials: Iterable[TrialResult]) -> None:
    """Raises InputError if the reruns' arguments point at weights that one of `trials` has written."""
    command, workdir = plan.trainable, plan.cwd
    if not isinstance(command, Command):
        return
    spans = [(trial.id, span[1], span[2]) for trial in trials for span in trial.details.status.spans]
    texts = {text for rerun in plan.trials for text in command.given_texts(rerun.params)}
    paths = {(workdir / text).resolve() for text in texts if "\0" not in text and len(text) < 255}
    for path in sorted(paths):
        for file in () if workdir.resolve().is_relative_to(path) else _weights_in(path):
            written = file.stat().st_mtime
            for trial_id, began, ended in spans:
                if began <= written <= ended + _CLOCK_SLACK_SECONDS:
                    cause = f"{file} was written while trial {trial_id} ran, and a rerun may write over it"
                    fix = f"Move {path} to another place first. In new sweeps, write into `${{trial_dir}}`."
                    raise InputError(Problem(cause, fix))


def _weights_in(path: Path) -> Iterator[Path]:
    files = (path, *path.glob("*"), *path.glob("*/*")) if path.is_dir() else (path,)
    return (file for file in files if file.suffix in WEIGHT_SUFFIXES and file.is_file())
