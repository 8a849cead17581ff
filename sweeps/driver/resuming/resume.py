"""Brings a sweep folder in line with the sweep as it is now: which results stand, and which trials run again.

All is decided before anything is written, so a refusal leaves the folder as it was.
"""

import copy
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...core.errors import InputError, Problem, counted, suggest
from ...core.scoring.curve import Curve
from ...core.scoring.objective import Objective, further_metrics, is_feasible, unreported
from ...core.state import Status, TrialState
from ...kinds.watched import of_settings
from ...own.search_spaces import flatten
from ...policies.base import Policy
from ...store.manifest import Manifest
from ...watching.inputs import differing
from ..registry import TrialRegistry
from . import earlier_releases
from .changes import OnChange, Revision, change_refusal, differences, has_work


@dataclass(frozen=True)
class Resume:
    """Decides what becomes of each stored trial when a sweep is run again."""

    registry: TrialRegistry
    earlier: Manifest | None
    """The manifest of the last run."""
    policy: Policy
    """A new one, which no trial has entered."""
    on_change: OnChange | None
    retry_failed: bool

    def reconcile(self, note: Callable[[str], None]) -> None:
        """Decides, and then writes. Raises InputError when the user has something to decide or to mend."""
        registry = self.registry
        revisions = [
            Revision(one, one.stored.definition, copy.deepcopy(one.status))
            for one in registry.trials.values()
            if one.stored
        ]
        for revision in revisions:
            if revision.status.state is TrialState.RUNNING:  # its driver was killed
                revision.status.suspend()
            if not revision.then.has_all_data or revision.then.data != revision.trial.prepared.data:
                revision.revise()  # more may be watched from now on
        self._apply_changes(revisions)
        is_scored_again = self._apply_objective([one for one in revisions if not one.is_anew])
        self._apply_further_metrics([one for one in revisions if not one.is_anew])
        earlier_releases.review(registry, [one for one in revisions if not one.is_anew])
        doubts = earlier_releases.settle_doubts(revisions, self.on_change)
        for revision in revisions if self.retry_failed else ():
            _retry(revision)
        self._apply_time_limit(revisions)
        self._review_pruning(revisions, is_scored_again)

        if self.earlier and (edits := list(differences(self.earlier.settings, registry.manifest.settings))):
            note("\n".join(["Changed since the last run:", *edits]))
        self._write(revisions, note)
        for told, count in Counter(one.told for one in revisions if one.told).items():
            note(f"{counted(count, 'trial')}: {told}.")
        for doubt in doubts:
            registry.manifest.notes.append(doubt)
            note(doubt)
        finished = (one.trial for one in revisions if one.status.is_final)
        if damaged := [one.folder.reports for one in finished if not one.folder.has_curve_of(one.status)]:
            cause = f"lost some or all of their curves, as in {damaged[0]}"
            note(f"{counted(len(damaged), 'finished trial')}: {cause}. Their scores stand.")
        if removed := len(registry.journal.trials.keys() - registry.trials.keys()):
            gone = "no longer in the sweep, so stored but not ranked"
            note(f"{counted(removed, 'trial')} of earlier runs: {gone}.")

    def _apply_changes(self, revisions: list[Revision]) -> None:
        """For trials whose code or data has changed. One that has no work to lose just runs again."""
        affected = [(one, names) for one in revisions if (names := self._changes(one))]
        at_stake = [names for revision, names in affected if has_work(revision.status)]
        if at_stake and self.on_change is None:
            raise change_refusal(set().union(*at_stake), len(at_stake))
        for revision, _ in affected:
            self._keep_or_redo(revision, "the code or data changed")
        for revision in (one for one in revisions if one.then.doubts and not one.told):
            self._keep_or_redo(revision, f"{' and '.join(revision.then.doubts)} changed while it ran")
        for revision in (one for one in revisions if has_work(one.status) and _is_respelt(one)):
            revision.revise(
                revision.told or "kept, though a number such as 1 is now written 1.0, or the reverse"
            )

    def _keep_or_redo(self, revision: Revision, why: str) -> None:
        if self.on_change == "keep" and has_work(revision.status):
            revision.revise(f"kept, though {why}")
        else:
            revision.set_aside(why)

    def _changes(self, revision: Revision) -> set[str]:
        registry = self.registry
        names = registry.inputs.changes(revision.then, revision.trial.prepared, has_work(revision.status))
        if revision.then.watched is None and self.earlier:  # then the last run's keys must do
            names |= differing(of_settings(self.earlier.settings), of_settings(registry.manifest.settings))
        return names

    def _apply_objective(self, revisions: list[Revision]) -> bool:
        """Scores trials again that ran under another objective. Returns whether there are any."""
        plan, objective = self.registry.plan, self.registry.objective
        curves = []
        for revision in revisions:
            if revision.then.objective.scoring != objective.scoring:
                revision.revise()
                if not revision.status.attempts:  # the files there are of results that were set aside
                    continue
                if plan.built_in and objective.at == "best" and revision.status.skips_evaluations:
                    revision.set_aside("`at: best` needs evaluations that were left out")
                elif (folder := revision.trial.folder).has_curve_of(revision.status):
                    curves.append((revision, self.registry.read_curve(revision.trial)))
                else:
                    revision.set_aside(f"the objective changed, and {folder.reports} is damaged")
        reported = dict.fromkeys(name for _, curve in curves for name in curve.latest)
        is_unknown = bool(reported) and objective.metric not in reported
        if is_unknown and self.on_change != "redo":
            cause = f"no stored trial has reported `{objective.metric}`; they reported {', '.join(reported)}"
            fix = f"{suggest(objective.metric, reported)} If it is new, `--on-change redo` runs them again."
            raise InputError(*plan.document.placed([Problem(cause, fix, ("objective", "metric"))]))
        for revision, curve in curves:
            if is_unknown:
                revision.set_aside("the new objective has no value there")
            else:
                _score_again(revision, curve)
        return bool(curves)

    def _apply_further_metrics(self, revisions: list[Revision]) -> None:
        """Takes the metrics from the curves again, where `require` or `also` has changed."""
        registry, objective = self.registry, self.registry.objective
        edited = [one for one in revisions if one.then.objective != objective]
        for revision in edited:
            status = revision.status
            if has_work(status) and revision.trial.folder.has_curve_of(status):
                status.take_metrics(registry.read_curve(revision.trial))
            revision.revise()
        completed = [one for one in revisions if one.status.state is TrialState.COMPLETED]
        is_done = (
            len(registry.trials) == sum(one.status.is_final for one in revisions) and not registry.to_sample
        )
        reported = {name: None for one in revisions for name in one.status.metrics}
        if not completed or not (edited or is_done) or further_metrics(objective).keys() <= reported.keys():
            return
        reported |= {name: None for one in completed for name in registry.read_curve(one.trial).latest}
        advice = "If it is new, `--on-change redo` runs them again."
        problems = unreported(objective, reported, "no stored trial has reported", advice)
        if problems and self.on_change != "redo":
            raise InputError(*registry.plan.document.placed(problems))
        for revision in (one for one in revisions if problems and one.status.attempts):
            revision.set_aside("a metric of `require` or `also` has no value there")

    def _apply_time_limit(self, revisions: list[Revision]) -> None:
        then, now = (
            one.settings.limits.time or math.inf
            for one in (self.earlier or self.registry.manifest, self.registry.manifest)
        )
        for revision in (one for one in revisions if one.status.fault == "time" and now > then):
            revision.status.retry()
            revision.revise("to go on, since limits.time is higher now")

    def _review_pruning(self, revisions: list[Revision], is_scored_again: bool) -> None:
        """A trial stays pruned only if the policy would prune it among the trials that there are now."""
        pruned = [one for one in revisions if one.status.pruned]
        if pruned and not (is_scored_again or self._have_rivals_or_policy_changed(revisions)):
            objective = self.registry.objective
            well_led = _led_by_feasible((one.status for one in revisions), objective)
            pruned = [one for one in pruned if _may_have_lost_grounds(one, objective, well_led)]
        if not pruned:
            return
        rates = {one.trial.id: one.trial.prepared.rate.peak for one in revisions}
        verdicts = self.policy.review({one.trial.id: one.status for one in revisions}, rates)
        for revision in pruned:
            if (verdict := verdicts.get(revision.trial.id)) is None:
                revision.set_aside(
                    "it would not be pruned now" if self.policy.prunes else "pruning is now off"
                )
            elif verdict != revision.status.pruned:
                revision.status.pruned = verdict
                revision.revise()

    def _have_rivals_or_policy_changed(self, revisions: list[Revision]) -> bool:
        """Since the last run. More rivals change no verdict, but a trial that comes back may lack its own."""
        earlier, now = self.earlier, self.registry.manifest
        if earlier is None or not self.policy.prunes:
            return True
        is_same_policy = earlier.settings.prune == now.settings.prune and earlier.policy in (None, now.policy)
        listed = {one["id"] for one in earlier.trials}
        return (
            not is_same_policy
            or bool(listed - self.registry.trials.keys())
            or any(one.status.pruned and one.trial.id not in listed for one in revisions)
            or any(one.is_anew and has_work(one.trial.status) for one in revisions)
        )

    def _write(self, revisions: list[Revision], note: Callable[[str], None]) -> None:
        """Pruned trials go first: after a crash in between, nothing else might show that they must run."""
        registry = self.registry
        for revision in sorted(revisions, key=lambda one: not (one.trial.status.pruned and one.is_anew)):
            if revision.last_report and not revision.is_anew:
                revision.trial.folder.append_reports([revision.last_report])
            if revision.is_changed:
                registry.record(revision.trial, revision.status, revision.is_anew)
        for stored in registry.journal.trials.values():
            if stored.status.state is TrialState.RUNNING:
                stored.status.suspend()
                registry.journal.save(stored)
        paused = (trial for trial in registry.trials.values() if trial.state is TrialState.PAUSED)
        lacking = [trial for trial in paused if not registry.has_checkpoint(trial)]
        for trial in lacking:
            trial.status.checkpoint = None
            trial.status.suspend()
        if lacking:
            note(f"{counted(len(lacking), 'trial')}: to start again, since the checkpoint is gone.")


def _is_respelt(revision: Revision) -> bool:
    """Its id is the same, but the trainable would now get an int for a float, or a float for an int."""
    then, now = flatten(revision.then.params), flatten(revision.trial.planned.params)
    return any({type(then.get(name)), type(value)} == {int, float} for name, value in now.items())


def _score_again(revision: Revision, curve: Curve) -> None:
    status = revision.status
    # Under `at: best`, a checkpoint also holds what the trial took for its best so far.
    holds_best = "best" in (curve.objective.at, revision.then.objective.at)
    can_stand = status.state is TrialState.PRUNED or (status.state is TrialState.PAUSED and not holds_best)
    if status.ran_to_end:
        status.score_again(curve)
        has_failed = status.state is TrialState.FAILED
        lacks = "failed, since the new objective was not reported there; `--retry-failed` runs them again"
        revision.revise(lacks if has_failed else "scored again under the new objective")
    elif can_stand and not curve.divergence:
        status.follow(curve)
        status.checkpoint = None if holds_best else status.checkpoint
        revision.revise("scored again under the new objective")
    else:
        revision.set_aside("the objective changed")


def _retry(revision: Revision) -> None:
    status = revision.status
    if status.state is TrialState.FAILED and status.ran_to_end:
        revision.set_aside("it ended without the objective")
    elif status.state is TrialState.FAILED or status.is_stopped_by_user:
        status.retry()
        revision.revise("failed or stopped before, to be tried again")


def _led_by_feasible(statuses: Iterable[Status], objective: Objective) -> set[int | None]:
    """The rungs whose best trial has completed and meets the requirements. None stands for the end."""
    leaders: dict[int | None, tuple[float, Status]] = {}
    for status in (one for one in statuses if one.state is TrialState.COMPLETED or one.pruned):
        final = [] if status.pruned else [(None, status.score or 0)]
        for rung, value in (*final, *status.rungs.items()):
            if rung not in leaders or objective.cost(value) < leaders[rung][0]:
                leaders[rung] = objective.cost(value), status
    return {
        rung for rung, (_, one) in leaders.items() if not one.pruned and is_feasible(objective, one.metrics)
    }


def _may_have_lost_grounds(revision: Revision, now: Objective, well_led: set[int | None]) -> bool:
    """Whether a pruned trial must be judged again, when only `objective.require` or `also` was edited.

    Under requirements alone, it stays out if the best trial, and the best at its rung, meet them.
    """
    assert revision.status.pruned
    then = revision.then.objective
    if {*now.require} <= {*then.require} and {*now.also} <= {*then.also}:
        return False
    return bool(now.also) or not {None, revision.status.pruned.rung} <= well_led
