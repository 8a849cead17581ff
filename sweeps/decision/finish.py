"""`sweep finish`: runs pruned trials to their end in their own sweep, where they are ranked with the rest."""

from collections.abc import Iterable

from ..core.errors import InputError, Problem
from ..core.state import TrialState
from ..driver.observer import Observer
from ..driver.resuming.changes import OnChange
from ..driver.run import RunOptions
from ..planning.plan import Plan
from ..results import Results, settings_in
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
    """Finishes these trials, by default those that could still have won, with the other repeats of each.

    Without a `plan`, the folder's settings count.
    """
    chosen = [results.find(name) for name in names] or results.could_still_win
    repeats = {trial.id: setting.trials for setting in settings_in(results) for trial in setting.trials}
    for trial in (one for one in chosen if one.state in (TrialState.FAILED, TrialState.DIVERGED)):
        fix = "`sweep run --retry-failed` tries failed trials again."
        raise InputError(Problem(f"trial {trial.id} was not pruned: it {trial.state}", fix))
    plan, folder = plan or _stored_plan(results), results.details.folder
    mirrors = mirrors_of(plan, folder, observer.note)
    others = [
        one for trial in chosen for one in repeats[trial.id] if not one.details.status.is_stopped_by_user
    ]
    options = RunOptions(
        on_change, mirrors=mirrors, finish=list(dict.fromkeys(one.id for one in (*chosen, *others)))
    )
    return run_plan(plan, folder, observer, options)


def _stored_plan(results: Results) -> Plan:
    """Refuses one that is not quite the sweep, as when `--set` gave an axis of relative paths."""
    plan, source = plan_whole(results), manifest_of(results).source
    drawn = (plan.admit(trial.point) for trial in results.trials if trial.point in plan.space)
    is_listed = plan.trials and not results.details.manifest.has_single_draws
    ids = {one.id for one in (plan.trials if is_listed else filter(None, drawn))}
    planned = (own.trials for own in settings_in(results) if not any(one.is_added for one in own.trials))
    has_all = all(trial.id in ids for trials in planned for trial in trials)
    if not has_all or plan.source().checkpoints != source.checkpoints:
        raise InputError(
            Problem(f"the settings stored in {results.dir} do not give its trials here", _OTHER_WAY)
        )
    return plan
