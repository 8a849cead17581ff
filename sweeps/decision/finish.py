"""`sweep finish`: runs pruned trials to their end in their own sweep, where they are ranked with the rest."""

from collections.abc import Iterable

from ..core.errors import InputError, Problem
from ..core.state import TrialState
from ..driver.observer import Observer
from ..driver.resuming.changes import OnChange
from ..driver.run import RunOptions
from ..planning.plan import Plan
from ..results import Results
from ..scheduling.run import run_plan
from ..tracking.mirror import mirrors_of
from .rerun import manifest_of, plan_whole

_OTHER_WAY = "To finish all pruned trials, add `--set prune=none` to the command that ran the sweep."


def finish(
    results: Results,
    names: Iterable[str],
    observer: Observer,
    on_change: OnChange | None,
    plan: Plan | None = None,
) -> Results:
    """Without `names`, those that could still have won. Without a `plan`, the folder's settings count."""
    chosen = [results.find(name) for name in names] or results.could_still_win
    for trial in (one for one in chosen if one.state in (TrialState.FAILED, TrialState.DIVERGED)):
        fix = "`sweep run --retry-failed` tries failed trials again."
        raise InputError(Problem(f"trial {trial.id} was not pruned: it {trial.state}", fix))
    plan, folder = plan or _stored_plan(results), results.details.folder
    mirrors = mirrors_of(plan, folder, observer.note)
    options = RunOptions(on_change, mirrors=mirrors, finish=[trial.id for trial in chosen])
    return run_plan(plan, folder, observer, options)


def _stored_plan(results: Results) -> Plan:
    """Refuses one that is not quite the sweep, as when `--set` gave an axis of relative paths."""
    plan, source = plan_whole(results), manifest_of(results).source
    drawn = (plan.admit(trial.point) for trial in results.trials if trial.point in plan.space)
    ids = {one.id for one in plan.trials or filter(None, drawn)}
    has_all = all(trial.id in ids or trial.is_added for trial in results.trials)
    if not has_all or plan.source().checkpoints != source.checkpoints:
        raise InputError(
            Problem(f"the settings stored in {results.dir} do not give its trials here", _OTHER_WAY)
        )
    return plan
