"""Runs one sweep: gives trials to free gangs, and records what they report. It knows nothing of Ray."""

import logging
import time
from collections.abc import Mapping, Sequence

from ..core.errors import InputError, counted
from ..core.evaluations import Timing
from ..core.hardware import Shape
from ..core.messages import Answer, Assignment, AtRung, Ended, Event, Noted, Order, Placed, Saved, TrainsAgain
from ..core.scoring.curve import Report
from ..core.scoring.lessons import Lesson
from ..core.scoring.ranking import winner
from ..core.state import Status, TrialState
from ..own.search_spaces import point_name
from .attempts.attempt import Attempt
from .attempts.attempts import Attempts
from .budget import Budget
from .observer import Announcer
from .queue.additions import Additions
from .queue.trial_queue import TrialQueue
from .registry import TrialRegistry
from .resuming.changes import OnChange
from .resuming.edit_watch import EditWatch
from .sweep_trial import SweepTrial
from .trial_source import Reservation

_RECORD_SECONDS = 5
_TICK_SECONDS = 0.25

log = logging.getLogger(__name__)


class Controller:
    """The scheduler's `TrialSource` for a sweep. It joins the queue to the running attempts."""

    def __init__(
        self,
        registry: TrialRegistry,
        queue: TrialQueue,
        additions: Additions | None,
        announcer: Announcer,
        on_change: OnChange | None,
        is_folder_shared: bool,
    ) -> None:
        self.registry, self.queue, self.is_folder_shared = registry, queue, is_folder_shared
        self._additions, self._announcer = additions, announcer
        self._attempts = Attempts(registry, queue, announcer, is_folder_shared)
        self.budget = Budget(registry.plan, registry.trials.values())
        self.edits = EditWatch(registry, on_change, announcer.note_once)
        self.halt, self._running = self._attempts.halt, self._attempts.running
        self._reserved: dict[str, SweepTrial] = {}
        self._ended: list[str] = []
        self._ticked_at = 0.0
        if any(trial.status.trains_again for trial in registry.trials.values()):
            self._end_pruning()
        self._run_misread_again("Their logs were misread")
        self._prune_waiting()
        self.tick({})

    @property
    def is_done(self) -> bool:
        return not self._running and (self._is_closed or not (self._reserved or self.queue.has_work))

    @property
    def _is_closed(self) -> bool:
        """Whether no further trial starts. After an edit, the running ones still finish."""
        return self.halt.is_stopping or self.edits.has_seen_edit

    @property
    def _takes_trials(self) -> bool:
        return not self._is_closed and len(self._running) + len(self._reserved) < self._attempts.most_at_once

    def interrupt(self) -> None:
        """Starts no more trials, and has the running ones save and end. A signal handler may call this."""
        self.halt.is_stopping = self.halt.is_interrupted = True

    def abandon(self) -> None:
        """Records that the trials which are still running were cut short."""
        self.halt.is_stopping = True
        self.registry.folder.lock.confirm()
        for attempt in list(self._running.values()):
            self._end(attempt, Ended(stopped=True))
        self.edits.close()
        self.halt.refusal = self.edits.refusal or self.halt.refusal
        self.queue.record_dropped()
        self.registry.update_manifest(at_once=True)
        if self.registry.manifest.dropped and not self.queue.has_work:
            self._attempts.checkpoints.settle()

    def state_of(self, trial_id: str) -> TrialState:
        return self.registry.trials[trial_id].state

    def take_ended(self) -> list[str]:
        ended, self._ended = self._ended, []
        return ended

    def demand(self) -> Mapping[Shape, int]:
        try:
            return self.queue.demand() if self._takes_trials else {}
        except InputError as error:
            self.halt.refuse(error)
            return {}

    def reserve(self, shape: Shape) -> Reservation | None:
        try:
            trial = self.queue.take(shape) if self._takes_trials else None
        except InputError as error:
            self.halt.refuse(error)
            return None
        if trial is None:
            return None
        trial.is_reserved, self._reserved[trial.id] = True, trial
        self.registry.stored_status(trial)  # numbers it now, since gangs come up in any order
        return Reservation(trial.id, trial.point)

    def start(self, trial_id: str, gang: int) -> Assignment | None:
        self.registry.folder.lock.confirm()
        if (trial := self._reserved.pop(trial_id, None)) is None:
            return None
        trial.is_reserved = False
        self._attempts.mind_disk(len(self._running) + 1)
        if self.halt.is_stopping or not self.edits.allows_start(trial):
            self.queue.put_back(trial)
            return None
        assignment = self._attempts.begin(trial, gang)
        self._mind_budget()  # one more trial would now have to be stopped
        self._announcer.publish(trial)
        return assignment

    def handle(self, trial_id: str, events: Sequence[Event]) -> Answer | None:
        self.registry.folder.lock.confirm()
        attempt, attempts = self._running[trial_id], self._attempts
        trial = attempt.trial
        order: Answer | None = None
        self.budget.spend(attempt, attempts.meter.costs.save)
        if self.halt.is_interrupted:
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
                    self._learn(event.lessons)
                case Timing():
                    order = attempts.plan_evaluations(attempt, event)
                case AtRung():
                    attempt.can_save = event.can_save
                    order = attempts.judge(attempt, may_pause=not self.edits.has_seen_edit)
                    self._prune_waiting()
                case Noted():
                    self._announcer.note_once(event.text)
                case TrainsAgain():
                    trial.status.trains_again = True
                    self.registry.save(trial)
                    self._end_pruning()
                case Saved():
                    attempts.commit_checkpoint(attempt, event)
                case Ended():
                    self._end(attempt, event)
                    return None
        if events and time.monotonic() - attempt.recorded_at > _RECORD_SECONDS:
            attempt.recorded_at = time.monotonic()
            self.registry.save(trial)
        if events:
            self._announcer.publish(trial)
        return order if order is Order.STOP else attempts.interruption(attempt) or order

    def tick(self, held: Mapping[Shape, int]) -> None:
        if time.monotonic() - self._ticked_at < _TICK_SECONDS or self.is_done:
            return
        self._ticked_at = time.monotonic()
        self.registry.folder.lock.confirm()
        self.queue.record_dropped()
        self.registry.update_manifest()
        self.edits.tick()
        self._announcer.publish_waiting(
            {*self.demand(), *map(self.queue.shape, self._reserved.values())}, held
        )
        requests = self.registry.folder.take_requests()
        self._take_added()  # a request may be about one of these
        for wanted in requests:
            self._stop_on_request(wanted)
        self._attempts.mind_disk(len(self._running))
        self._mind_budget()

    def _take_added(self) -> None:
        if not self._additions or self._is_closed:
            return
        for trial, is_new in self._additions.take_in_while_running():
            if trial.is_added:
                self._announcer.note(f"Trial {trial.id} was added: {point_name(trial.point)}.")
            self.queue.take_added(trial, is_new)

    def _mind_budget(self) -> None:
        if not self.budget.is_limited:
            return
        queue, running = self.queue, list(self._running.values())
        trials, objective = self.registry.trials.values(), self.registry.objective
        if urgent := self.budget.urgent(trials, running, objective, queue.urgent):
            queue.hurry(urgent, is_spared=not winner(list(trials), objective))
            queue.runs_only_urgent |= self.budget.needs_devices(urgent, running)
        if self.budget.is_used_up(running):
            self._announcer.note_once("The budget is used up. Run again with a larger one to go on.")
            self.halt.is_stopping = True

    def _stop_on_request(self, trial_id: str | None) -> None:
        """`sweep stop`, for one trial or with None for the sweep."""
        if trial_id is None:
            self.interrupt()
        elif attempt := self._running.get(trial_id):
            attempt.is_cancelled = True
        elif (trial := self.registry.trials.get(trial_id)) and not trial.status.is_final:
            self._reserved.pop(trial_id, None)
            trial.is_reserved = False
            self.queue.put_back(trial)
            self.registry.stored_status(trial).stop_by_user()
            self._record(trial)
            self._prune_waiting()

    def _end(self, attempt: Attempt, ended: Ended) -> None:
        self._attempts.end(attempt, ended)
        self.queue.put_back(attempt.trial)
        self._record(attempt.trial)
        self.edits.end_attempt(attempt.trial)
        self._prune_waiting()
        self._take_added()  # there may be no further tick

    def _record(self, trial: SweepTrial) -> None:
        self.registry.save(trial)
        self._announcer.publish(trial)
        if trial.status.is_final:
            self.queue.end(trial)
            self._attempts.checkpoints.release(trial)
            self._ended.append(trial.id)

    def _prune_waiting(self) -> None:
        """Prunes the paused trials that the latest scores have beaten. At the end, one may come back."""
        policy, trials = self.queue.policy, self.registry.trials
        for trial_id, why in policy.beaten(self.queue.begun).items():
            trials[trial_id].status.prune(why)
            self._record(trials[trial_id])
        if not self._is_closed and (rescued := self.queue.rescue()):
            cause = f"The trials that beat {rescued} have not completed"
            if self.registry.plan.repeats.are_raced:
                cause = f"The setting of the pruned trial {rescued} can still win"
            self._announcer.note(f"{cause}, so it runs to its end.")
            self.registry.spare(rescued)
            self.queue.put_back(trials[rescued])

    def _end_pruning(self) -> None:
        """Spares all trials of a script that trains more than once. Those that were pruned run again."""
        if self.queue.spares_all or not self.queue.policy.prunes:
            return
        self.queue.spare_all()
        pruned = [trial for trial in self.registry.trials.values() if trial.status.pruned]
        self._run_again(
            pruned, "The script trains more than once, so no trial is pruned on its first training"
        )

    def _learn(self, lessons: Sequence[Lesson]) -> None:
        """Takes in what a trial has shown of its script's log. Verdicts that came before it are void."""
        new = [one for one in lessons if one not in self.queue.lessons]
        self.queue.lessons |= dict.fromkeys(new)
        if cause := next((one for one in new if one.bears_on(self.registry.objective)), None):
            self.queue.judge_anew()
            if not self._run_misread_again(str(cause)):
                self._announcer.note(f"{cause}.")

    def _run_misread_again(self, cause: str) -> bool:
        """Returns whether any pruned trial was misread."""
        trials = self.registry.trials.values()
        if pruned := [one for one in trials if one.status.pruned and self.queue.is_misread(one)]:
            self._run_again(pruned, cause)
        return bool(pruned)

    def _run_again(self, pruned: list[SweepTrial], cause: str) -> None:
        again = f" {counted(len(pruned), 'pruned trial')}: to run again." * bool(pruned)
        self._announcer.note(f"{cause}.{again}")
        for trial in pruned:
            self.registry.record(trial, Status(), anew=True)
            self.queue.put_back(trial)
            self._announcer.publish(trial)
