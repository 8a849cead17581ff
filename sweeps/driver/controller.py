"""Runs one sweep: gives trials to free gangs, and records what they report. It knows nothing of Ray."""

import copy
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace

from ..core.errors import InputError, counted
from ..core.evaluations import EvaluationPlan, Timing
from ..core.hardware import Shape
from ..core.messages import Answer, Assignment, AtRung, Ended, Event, Noted, Order, Placed, Saved, TrainsAgain
from ..core.scoring.curve import Curve, Report
from ..core.scoring.ranking import can_win, winner
from ..core.state import Pruned, Status, TrialState
from ..own.search_spaces import point_name
from ..policies.base import Action
from .activity import Activity
from .additions import Additions
from .advice import ScoreAdvice
from .attempt import Attempt
from .auto_layout import AutoLayout
from .budget import Budget
from .checkpoints import Checkpoints
from .cost_meter import CostMeter
from .disk import full_disk
from .edit_watch import EditWatch
from .failures import Failures
from .host_memory import HostMemory
from .observer import Announcer
from .registry import TrialRegistry
from .sweep_trial import SweepTrial
from .trial_files import TrialFiles
from .trial_queue import TrialQueue
from .trial_source import Reservation

_RECORD_SECONDS = 5
_TICK_SECONDS = 0.25

log = logging.getLogger(__name__)


class Controller:
    """A `TrialSource`. Without `advice`, as in `sweep check`, a trial may complete with no score."""

    def __init__(
        self,
        registry: TrialRegistry,
        queue: TrialQueue,
        files: TrialFiles,
        checkpoints: Checkpoints,
        meter: CostMeter,
        auto_layout: AutoLayout,
        budget: Budget,
        failures: Failures,
        host_memory: HostMemory,
        activity: Activity,
        announcer: Announcer,
        edits: EditWatch,
        additions: Additions | None,
        advice: ScoreAdvice | None,
    ) -> None:
        self._registry, self.queue, self._files, self._checkpoints = registry, queue, files, checkpoints
        self._auto_layout, self.budget, self._failures = auto_layout, budget, failures
        self._activity, self._announcer, self._advice = activity, announcer, advice
        self._additions, self.edits = additions, edits
        self._reserved: dict[str, SweepTrial] = {}
        self._running: dict[str, Attempt] = {}
        self._ended: list[str] = []
        self._host_memory, self._meter = host_memory, meter
        self._may_add_evaluations = True
        self._has_score = any(trial.score is not None for trial in registry.trials.values())
        self._has_completed = winner(list(registry.trials.values()), registry.objective) is not None
        self._reported = {name: None for trial in registry.trials.values() for name in trial.metrics}
        self._ticked_at = 0.0
        self._is_stopping = self.is_interrupted = False
        self.refusal: InputError | None = None
        """What stopped the sweep, if the user has something to mend."""
        if any(trial.status.trains_again for trial in registry.trials.values()):
            self._end_pruning()
        self._prune_waiting()
        self.tick({})

    @property
    def is_done(self) -> bool:
        return not self._running and (self._is_closed or not (self._reserved or self.queue.has_work))

    @property
    def _is_closed(self) -> bool:
        """No further trial starts. After an edit, the running ones still finish."""
        return self._is_stopping or self.edits.has_seen_edit

    def interrupt(self) -> None:
        """Starts no more trials, and has the running ones save and end. A signal handler may call this."""
        self._is_stopping = self.is_interrupted = True

    def abandon(self) -> None:
        """Records that the trials which are still running were cut short."""
        self._is_stopping = True
        self._registry.folder.lock.confirm()
        for trial_id in list(self._running):
            self._end(self._running.pop(trial_id), Ended(stopped=True))
        self.edits.close()
        self.refusal = self.edits.refusal or self.refusal
        self._registry.update_manifest(at_once=True)

    def state_of(self, trial_id: str) -> TrialState:
        return self._registry.trials[trial_id].state

    def take_ended(self) -> list[str]:
        ended, self._ended = self._ended, []
        return ended

    @property
    def _takes_trials(self) -> bool:
        return not self._is_closed and len(self._running) + len(self._reserved) < self._host_memory.limit

    def demand(self) -> Mapping[Shape, int]:
        try:
            return self.queue.demand() if self._takes_trials else {}
        except InputError as error:
            self._refuse(error)
            return {}

    def tick(self, held: Mapping[Shape, int]) -> None:
        if time.monotonic() - self._ticked_at < _TICK_SECONDS or self.is_done:
            return
        self._ticked_at = time.monotonic()
        self._registry.folder.lock.confirm()
        self._registry.update_manifest()
        self.edits.tick()
        self._activity.update({*self.demand(), *map(self.queue.shape, self._reserved.values())}, held)
        requests = self._registry.folder.take_requests()
        self._take_added()  # a request may be about one of these
        for wanted in requests:
            self._stop_on_request(wanted)
        if shortage := self._checkpoints.disk_shortage(len(self._running)):
            self._refuse(shortage)
        self._mind_budget()

    def _take_added(self) -> None:
        if not self._additions or self._is_closed:
            return
        for trial, is_new in self._additions.take_in_while_running():
            self._announcer.note(f"Trial {trial.id} was added: {point_name(trial.point)}.")
            self.queue.take_added(trial, is_new)

    def _mind_budget(self) -> None:
        if not self.budget.is_limited:
            return
        queue, running = self.queue, list(self._running.values())
        urgent = self.budget.urgent(
            self._registry.trials.values(), running, self._registry.objective, queue.urgent
        )
        if urgent:
            queue.hurry(urgent, is_spared=not self._has_completed)
            queue.runs_only_urgent |= self.budget.needs_devices(urgent, running)
        if self.budget.is_used_up(running):
            self._announcer.note_once("The budget is used up. Run again with a larger one to go on.")
            self._is_stopping = True

    def _stop_on_request(self, trial_id: str | None) -> None:
        """`sweep stop`, for one trial or with None for the sweep."""
        if trial_id is None:
            self.interrupt()
        elif attempt := self._running.get(trial_id):
            attempt.is_cancelled = True
        elif (trial := self._registry.trials.get(trial_id)) and not trial.status.is_final:
            self._reserved.pop(trial_id, None)
            trial.is_reserved = False
            self.queue.put_back(trial)
            self._registry.stored_status(trial).stop_by_user()
            self._record(trial)
            self._prune_waiting()

    def reserve(self, shape: Shape) -> Reservation | None:
        try:
            trial = self.queue.take(shape) if self._takes_trials else None
        except InputError as error:
            self._refuse(error)
            return None
        if trial is None:
            return None
        trial.is_reserved, self._reserved[trial.id] = True, trial
        self._registry.stored_status(trial)  # numbers it now, since gangs come up in any order
        return Reservation(trial.id, trial.point)

    def start(self, trial_id: str, gang: int) -> Assignment | None:
        self._registry.folder.lock.confirm()
        if (trial := self._reserved.pop(trial_id, None)) is None:
            return None
        trial.is_reserved, began = False, round(time.time(), 2)
        if shortage := self._checkpoints.disk_shortage(len(self._running) + 1):
            self._refuse(shortage)
        if self._is_stopping or not self.edits.allows_start(trial):
            self.queue.put_back(trial)
            return None
        curve, restore = self._files.begin_attempt(trial)
        trial.status.follow(curve)
        trial.status.spans = [*trial.status.spans, [gang, began, began]]
        self._host_memory.note_start(trial.id, self._running)
        self._running[trial.id] = attempt = Attempt(trial, curve, restore, curve.step)
        attempt.can_save = bool(trial.saved_step)
        self._mind_budget()  # one more trial would now have to be stopped
        self._announcer.publish(trial)
        return Assignment(
            trial.id,
            trial.planned.params | trial.choice.overrides,
            asdict(trial.choice.layout),
            str(trial.folder.path),
            trial.prepared.inputs,
            copy.deepcopy(curve),
            restore,
            self.queue.prefixes.save_at(trial),
            self._failures.trusts_checkpoints(trial.id),
            self._evaluations_for(attempt),
            trial.status.checkpoint,
            self._may_add_evaluations,
            not self.queue.spares_all,
        )

    def _evaluations_for(self, attempt: Attempt) -> EvaluationPlan | None:
        plan = attempt.evaluations = self._meter.evaluations
        attempt.trial.status.skips_evaluations |= plan not in (None, EvaluationPlan())
        return plan

    def handle(self, trial_id: str, events: Sequence[Event]) -> Answer | None:
        self._registry.folder.lock.confirm()
        attempt = self._running[trial_id]
        trial = attempt.trial
        order: Answer | None = None
        self.budget.spend(attempt, self._meter.costs.save)
        if self.is_interrupted:
            self._announcer.note_once(
                "Stopping the running trials. Those that can save do so; Ctrl-C again ends them now."
            )
        trial.folder.append_reports(event for event in events if isinstance(event, Report))
        for event in events:
            match event:
                case Placed():
                    log.info("trial %s: %s", trial_id, event)
                    attempt.place(event.is_warm)
                case Report():
                    attempt.add(event)
                case Timing():
                    self._meter.take_timing(trial_id, event)
                    order = self._evaluations_for(attempt)
                case AtRung():
                    attempt.can_save = event.can_save
                    order = self._judge(attempt, event)
                case Noted():
                    self._announcer.note_once(event.text)
                case TrainsAgain():
                    trial.status.trains_again = True
                    self._registry.save(trial)
                    self._end_pruning()
                case Saved():
                    self._commit_checkpoint(attempt, event)
                case Ended():
                    self._end(self._running.pop(trial_id), event)
                    return None
        if events and time.monotonic() - attempt.recorded_at > _RECORD_SECONDS:
            attempt.recorded_at = time.monotonic()
            self._registry.save(trial)
        if events:
            self._announcer.publish(trial)
        if order is Order.STOP:
            return order
        if attempt.is_cancelled:
            return Order.CANCEL
        can_pause = attempt.can_save and self._checkpoints.pauses
        must_wait = self.queue.runs_only_urgent and trial is not self.queue.urgent and can_pause
        attempt.is_overdue |= attempt.seconds > self._failures.time_limit and not attempt.is_suspended
        attempt.is_suspended |= self._is_stopping or must_wait or attempt.is_overdue
        return Order.SUSPEND if attempt.is_suspended else order

    def _judge(self, attempt: Attempt, at_rung: AtRung) -> Order:
        trial, checkpoints, meter = attempt.trial, self._checkpoints, self._meter
        meter.take_attempt(attempt)
        may_save = (
            at_rung.can_save
            and self.queue.policy.pauses
            and not (self.edits.has_seen_edit or attempt.pruned)
            and checkpoints.pauses
            and not self._files.is_damaged_often(trial)
        )
        can_pause = (
            may_save
            and checkpoints.has_room_to_pause(trial, len(self._running) - 1)
            and meter.pausing_pays(checkpoints.size_of(trial))
        )
        verdict = attempt.pruned or self.queue.judge(trial, attempt.curve, can_pause)
        self._prune_waiting()
        if isinstance(verdict, Pruned):
            attempt.pruned = verdict
            is_kept = may_save and checkpoints.would_keep_if_pruned(trial)
            return (
                Order.PAUSE if is_kept and meter.parting_save_pays(checkpoints.size_of(trial)) else Order.STOP
            )
        return Order.PAUSE if verdict is Action.PAUSE else Order.CONTINUE

    def _end_pruning(self) -> None:
        """For a script that trains more than once. Trials that were pruned on its first run again."""
        if self.queue.spares_all or not self.queue.policy.prunes:
            return
        self.queue.spare_all()
        pruned = [trial for trial in self._registry.trials.values() if trial.status.pruned]
        again = f" {counted(len(pruned), 'pruned trial')}: to run again." * bool(pruned)
        self._announcer.note(
            f"The script trains more than once, so no trial is pruned on its first training.{again}"
        )
        for trial in pruned:
            self._registry.record(trial, Status(), anew=True)
            self.queue.put_back(trial)
            self._announcer.publish(trial)

    def _commit_checkpoint(self, attempt: Attempt, saved: Saved) -> None:
        parent, attempt.can_save = attempt.trial, True
        self._checkpoints.commit(attempt, saved)
        self._meter.take_save(saved.seconds)
        children = self.queue.prefixes.children(parent, saved.step)
        for child in children if children and not self._files.checkpoint_damage(parent) else ():
            self._files.inherit(child, parent)
            self._checkpoints.hold(child)
            self.queue.put_back(child)
            self._announcer.publish(child)

    def _end(self, attempt: Attempt, ended: Ended) -> None:
        trial, curve, status = attempt.trial, attempt.curve, attempt.trial.status
        self._files.end_attempt(trial)
        self._has_score |= curve.score is not None or curve.sample_score is not None
        self._reported |= dict.fromkeys(curve.latest)
        self._meter.take_attempt(attempt)
        if ended.fault == "disk":
            self._refuse(full_disk(self._registry.store.local("") or self._registry.folder.path))
        self._may_add_evaluations &= not ended.has_evaluation_left_trace
        if cause := ended.unusable_checkpoint:
            self._announcer.note(
                f"Trial {trial.id} starts from step 0, since it could not be resumed: {cause}"
            )
            self._failures.distrust_checkpoints(trial.id)
            self._files.distrust_all(trial)
            status.unresumed_step, status.checkpoint = max(status.unresumed_step, attempt.first_step), None
        if ended.damaged_checkpoint:
            self._files.give_up_checkpoint(trial, ended.damaged_checkpoint)
        if not (ended.stopped or ended.error):
            ended = self._judge_return(attempt, ended)
        if curve.divergence:
            status.diverge(curve.divergence)
        elif attempt.pruned and not (trial.is_added or self.queue.spares_all):  # since its verdict, perhaps
            status.prune(attempt.pruned)
        elif attempt.is_cancelled and (ended.stopped or ended.error):
            status.stop_by_user()
        elif attempt.is_overdue and (ended.stopped or ended.error):
            limit = f"{self._failures.time_limit:g} s"
            status.fail(f"it ran for longer than limits.time, {limit}; with a higher one it goes on", "time")
        elif ended.stopped or (ended.error and (self._is_stopping or attempt.is_suspended)):
            status.suspend()
        elif ended.error:
            self._fail(attempt, ended)
        elif self._advice and attempt.may_have_missed_evaluation and self._failures.may_go_back(trial.id):
            self._announcer.note(
                f"Trial {trial.id} was resumed past its last evaluation, and goes further back."
            )
            if attempt.restore:
                self._files.distrust(attempt.restore)
            status.checkpoint = None
            status.suspend()
        else:
            status.finish(curve, needs_score=self._advice is not None)
            self._advise(trial, curve)
        self.queue.put_back(trial)
        self._record(trial)
        self.edits.end_attempt(trial)
        self._prune_waiting()
        self._take_added()  # there may be no further tick

    def _judge_return(self, attempt: Attempt, ended: Ended) -> Ended:
        """A script that exits with 0 may have obeyed a signal, or have lost its last lines to a full disk.

        If it did stop early by itself, it will again.
        """
        trial, step = attempt.trial, attempt.curve.step
        if ended.was_signalled or not attempt.has_reached_its_end:
            if shortage := self._checkpoints.disk_shortage(0):
                self._refuse(shortage)
            if shortage or self.is_interrupted:
                return replace(ended, stopped=True)
        is_cut_short = ended.was_signalled and not attempt.has_reached_its_end
        if is_cut_short and self._failures.is_signal_from_outside(trial.id, step):
            return replace(ended, error=f"a signal ended the script at step {step}", fault="signal")
        return ended

    def _record(self, trial: SweepTrial) -> None:
        self._registry.save(trial)
        self._announcer.publish(trial)
        if trial.status.is_final:
            self.queue.end(trial)
            self._checkpoints.release(trial)
            self._ended.append(trial.id)
            self._has_completed |= can_win(trial, self._registry.objective)

    def _prune_waiting(self) -> None:
        """Prunes the paused trials that the latest scores have beaten. At the end, one may come back."""
        policy, trials = self.queue.policy, self._registry.trials
        for trial_id, why in policy.beaten(self.queue.begun).items():
            trials[trial_id].status.prune(why)
            self._record(trials[trial_id])
        if not (self._is_closed or self.queue.has_work) and (rescued := policy.rescue()):
            self._announcer.note(f"The trials that beat {rescued} have not completed, so it runs to its end.")
            self._registry.spare(rescued)
            self.queue.put_back(trials[rescued])

    def _fail(self, attempt: Attempt, ended: Ended) -> None:
        assert ended.error
        trial, status, error = attempt.trial, attempt.trial.status, ended.error
        summary = error.splitlines()[0]
        if attempt.restore and attempt.curve.step == attempt.first_step and not ended.fault:
            self._files.distrust(attempt.restore)  # the script may have been killed while it wrote that
        if self._files.were_deleted(trial):
            ended, summary = replace(ended, fault="deleted"), f"{trial.folder.path} was deleted while it ran"
        if ended.fault == "memory_monitor" and self._host_memory.is_to_blame(trial.id):
            ended = replace(ended, fault="memory")
            may_shrink = self._auto_layout.is_in_host_memory
        else:
            may_shrink = ended.fault == "memory"
        if may_shrink and self._auto_layout.is_auto and self._shrink(trial):
            status.suspend()
        elif ended.fault == "memory_monitor":
            self._announcer.note(
                f"Trial {trial.id} is tried again, with at most {self._host_memory.limit} at once: {summary}"
            )
            status.suspend()
        elif self._failures.is_retried(trial.id, ended):
            self._announcer.note(f"Trial {trial.id} is tried again: {summary}")
            status.suspend()
        else:
            status.fail("out of memory: " * (ended.fault == "memory") + error, ended.fault)
            if self._failures.is_one_of_many(ended) and not self._has_score and self.queue.has_work:
                self._announcer.note_once("Stopping: several trials failed alike, and none has a score.")
                self._is_stopping = True

    def _shrink(self, trial: SweepTrial) -> bool:
        """Gives a trial that ran out of memory a smaller micro-batch or a wider layout, if there is one."""
        trial.status.too_big = self._auto_layout.estimate(trial.planned, trial.choice)
        self._auto_layout.note_too_big(trial.status.too_big)
        self.queue.choose_layouts_again()
        if (choice := self._auto_layout.choose(trial.planned)) is None:
            return False
        if choice.layout != trial.choice.layout:  # its checkpoint is in the old layout's shards
            trial.status.checkpoint = None
        trial.choice = choice
        how = ", ".join(
            f"{name} {value}" for name, value in {"ranks": trial.ranks, **choice.overrides}.items()
        )
        self._announcer.note(f"Trial {trial.id} ran out of memory, and is tried again with {how}.")
        return True

    def _advise(self, trial: SweepTrial, curve: Curve) -> None:
        """After a trial's last step: stops the sweep if a metric is lacking, or says why none is pruned."""
        if not (advice := self._advice):
            return
        trials = len(self._registry.trials) + self._registry.to_sample
        if not self._has_score:
            self._refuse(advice.missing_objective(trial.id, curve))
        elif trial.state is TrialState.COMPLETED and (
            missing := advice.missing_metrics(trial.id, curve, self._reported)
        ):
            self._refuse(missing)
        elif trial.status.skips_evaluations:  # it was evaluated as often as pays
            return
        elif self.queue.policy.prunes and (note := advice.why_not_prunable(curve, trials)):
            self._announcer.note_once(note)

    def _refuse(self, error: InputError) -> None:
        self.refusal = self.refusal or error
        self._is_stopping = True
