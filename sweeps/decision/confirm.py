"""`sweep confirm`: the finalists again, on seeds that had no part in choosing them."""

import itertools
from collections.abc import Callable
from typing import Any

from ..core.errors import InputError, Problem
from ..core.scoring.ranking import SEED, unseeded
from ..driver.changes import OnChange
from ..driver.observer import Observer
from ..driver.run import RunOptions
from ..results import Results
from ..results.comparison import compare
from ..results.confirmation import finalists, store_verdict
from ..scheduling.run import run_plan
from ..store.folder import SweepFolder
from ..tracking.mirror import mirrors_of
from .overwriting import refuse_overwriting
from .rerun import (
    kind_of,
    manifest_of,
    plan_again,
    refuse_changes,
    require_best,
    resolved_point,
    share_cache,
    stored_keys,
    with_secrets,
)

_FIRST_SEED = 10_001


def confirm(
    results: Results,
    top: int,
    seeds: int,
    observer: Observer,
    on_change: OnChange | None = None,
    function: Callable[..., Any] | None = None,
) -> dict[str, Any]:
    """Runs in `confirm/` inside the sweep folder, so asking for more seeds or finalists only adds to it."""
    best = require_best(results)
    if top < 1 or seeds < 2:
        raise InputError(Problem(f"top is {top} and seeds is {seeds}", "An interval needs 2 seeds or more."))
    if problem := kind_of(results).seed_problem(manifest_of(results).settings):
        raise InputError(problem)
    parent = SweepFolder(results.dir)
    parent.require_writable()
    chosen = finalists(results, top)
    if on_change is None:
        refuse_changes(results, chosen, function)
    used = [trial.params.get(SEED) for trial in results.trials]
    fresh = list(itertools.islice((seed for seed in itertools.count(_FIRST_SEED) if seed not in used), seeds))
    points = [unseeded(resolved_point(results, one)) | {SEED: seed} for seed in fresh for one in chosen]
    settings = manifest_of(results).settings | with_secrets(results, stored_keys(results))
    own_places = kind_of(results).rerun_keys(settings, {*points[0]})
    plan = plan_again(results, points, {"checkpoint": {"keep": 0}, **own_places}, function)
    refuse_overwriting(plan, chosen)
    folder = SweepFolder(parent.shown / parent.confirmation.name)
    share_cache(folder, parent)
    mirrors = mirrors_of(plan.settings.storage, plan.redactor, folder, observer.note)
    verdict = compare(run_plan(plan, folder, observer, RunOptions(on_change, mirrors=mirrors))) | {
        "selected": best.id
    }
    store_verdict(results, verdict)
    return verdict
