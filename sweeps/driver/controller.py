"""Hands out trials to gangs and acts on what they report. It knows nothing of Ray."""

import copy
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict

from ..core.curve import Report
from ..core.errors import InputError, Problem, suggest
from ..core.hardware import Shape
from ..core.messages import Assignment, AtRung, Ended, Event, Order, Placed, Saved
from ..core.state import Pruned, Status
from ..gangs.config import GangConfig
from ..policies.base import Action
from ..store.journal import StoredTrial
from .activity import Activity
from .attempt import Attempt
from .auto_layout import AutoLayout
from .checkpoints import Checkpoints
from .failures import Failures
from .file_sync import FileSync
from .limits import Budget, disk_shortage, full_disk
from .observer import Observer
from .registry import SweepTrial, TrialRegistry
from .trial_queue import TrialQueue

_RECORD_SECONDS = 5
_TICK_SECONDS = 0.25

log = logging.getLogger(__name__)


class Controller:
    """Is a `TrialSource` once it has its gang_config."""

    gang_config: GangConfig

    def __init__(
        self,
        registry: TrialRegistry,
        missing: Sequence[SweepTrial],
        auto_layout: AutoLayout,
        file_sync: FileSync,
        observer: Observer,
        mirror: Callable[[StoredTrial], None],
    ) -> None:
        self.plan = plan = registry.plan
        self._registry, self._auto_layout, self._file_sync = registry, auto_layout, file_sync
        self._observer, self._mirror = observer, mirror
        self._noted: set[str] = set()
        self.queue = TrialQueue(registry, missing, auto_layout, self._note_once)
        self.budget = Budget(
            plan.settings, plan.made_at, sum(one.rank_seconds for one in registry.members.values())
        )
        self._checkpoints = Checkpoints(registry, self._note_once)
        self._failures = Failures(plan.settings.limits.retries)
        self._activity = Activity(plan, registry.folder, self._note_once)
        self._running: dict[str, Attempt] = {}
        self._distrusted: set[str] = set()
        self._has_score = any(member.status.score is not None for member in registry.members.values())
        self._ticked_at = 0.0
        self._is_stopping = self.is_interrupted = False
        self.refusal: InputError | None = None
        """What stopped the sweep, if the user has something to mend."""
        self._settle()
        self.tick({})

    @property
    def is_done(self) -> bool:
        return not self._running and (self._is_stopping or not self.queue.has_work)

    def interrupt(self) -> None:
        """Starts no more trials, and has the running ones save and end. A signal handler may call this."""
        self._is_stopping = self.is_interrupted = True

    def demand(self) -> Mapping[Shape, int]:
        try:
            return {} if self._is_stopping else self.queue.demand()
        except InputError as error:
            self._refuse(error)
            return {}

    def expects(self, shape: Shape) -> bool:
        return shape in self.demand()

    def tick(self, held: Mapping[Shape, int]) -> None:
        if time.monotonic() - self._ticked_at < _TICK_SECONDS or self.is_done:
            return
        self._ticked_at = time.monotonic()
        self._registry.update_manifest()
        self._activity.update(self.demand(), held)
        for wanted in self._registry.folder.take_requests():
            self._stop_by_hand(wanted)
        needed = self.plan.settings.limits.free_disk + self._checkpoints.largest * len(self._running)
        if shortage := disk_shortage(
            filter(None, (self._registry.folder.path, self._registry.store.local(""))), needed
        ):
            self._refuse(shortage)
        left = self.budget.seconds_left(sum(one.member.fit.layout.ranks for one in self._running.values()))
        self.queue.hurry(left)
        if left <= 0:
            self._note_once("The budget is used up. Run again with a larger one to go on.")
            self._is_stopping = True

    def _stop_by_hand(self, trial_id: str | None) -> None:
        if trial_id is None:
            self.interrupt()
        elif attempt := self._running.get(trial_id):
            attempt.is_cancelled = True
        elif (member := self._registry.members.get(trial_id)) and not member.status.is_final:
            self.queue.put_back(member)
            status = (member.stored or self._registry.store_trial(member, Status())).status
            status.stop_by_user()
            self._record(member)
            self._settle()

    def claim(self, shape: Shape, gang: int) -> Assignment | None:
        try:
            member = None if self._is_stopping else self.queue.take(shape)
        except InputError as error:
            self._refuse(error)
            return None
        if member is None:
            return None
        trial, began = member.trial, round(time.time(), 2)
        curve, restore = self._registry.open_folder(member, self._distrusted)
        member.status.follow(curve)
        member.status.spans = [*member.status.spans, [gang, began, began]]
        self._file_sync.send(member)
        self._running[trial.id] = Attempt(member, curve, restore, curve.step)
        self._publish(member)
        return Assignment(
            trial.id,
            trial.params | member.fit.overrides,
            asdict(member.fit.layout),
            str(member.folder.path),
            member.prepared.inputs,
            copy.deepcopy(curve),
            restore,
            self.queue.families.save_at(member),
        )

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        attempt = self._running[trial_id]
        member, order = attempt.member, None
        self.budget.spend(attempt.count_time() * member.fit.layout.ranks)
        if self.is_interrupted:
            self._note_once(
                "Stopping the running trials. Those that can save do so; Ctrl-C again ends them now."
            )
        member.folder.append_reports(event for event in events if isinstance(event, Report))
        for event in events:
            match event:
                case Placed():
                    log.info("trial %s: %s", trial_id, event)
                    if event.is_warm:
                        attempt.start_clock()
                case Report():
                    attempt.add(event)
                case AtRung():
                    order = self._judge(attempt, event.can_save)
                case Saved():
                    self._save(attempt, event)
                case Ended():
                    self._end(self._running.pop(trial_id), event)
                    return None
        if events and time.monotonic() - attempt.recorded_at > _RECORD_SECONDS:
            attempt.recorded_at = time.monotonic()
            self._registry.save(member)
        if events:
            self._publish(member)
        if order is Order.STOP:
            return order
        return Order.CANCEL if attempt.is_cancelled else Order.SUSPEND if self._is_stopping else order

    def abandon(self) -> None:
        """Records that the trials which are still running were cut short."""
        self._is_stopping = True
        for trial_id in list(self._running):
            self._end(self._running.pop(trial_id), Ended(stopped=True))
        self._registry.update_manifest(at_once=True)

    def _judge(self, attempt: Attempt, can_save: bool) -> Order:
        can_pause = can_save and self.queue.policy.pauses
        can_pause = can_pause and self._checkpoints.allows_pause(attempt.member, len(self._running) - 1)
        verdict = self.queue.judge(attempt.member, attempt.curve.rungs, can_pause)
        self._settle()
        if isinstance(verdict, Pruned):
            attempt.pruned = verdict
            return Order.STOP
        return Order.PAUSE if verdict is Action.PAUSE else Order.CONTINUE

    def _save(self, attempt: Attempt, saved: Saved) -> None:
        member = attempt.member
        self._checkpoints.commit(member, saved, attempt.curve.reports)
        heirs = self.queue.families.heirs(member, saved.step)
        for heir in heirs if heirs and self._registry.has_checkpoint(member) else ():
            self._registry.inherit(heir, member)
            self._checkpoints.hold(heir)
            self.queue.put_back(heir)
            self._publish(heir)

    def _end(self, attempt: Attempt, ended: Ended) -> None:
        member, curve, status = attempt.member, attempt.curve, attempt.member.status
        self._file_sync.fetch(member)
        self._has_score |= curve.score is not None
        if ended.fault == "disk":
            self._refuse(full_disk(self._registry.store.local("") or self._registry.folder.path))
        if curve.divergence:
            status.diverge(curve.divergence)
        elif attempt.pruned:
            status.prune(attempt.pruned)
        elif attempt.is_cancelled and (ended.stopped or ended.error):
            status.stop_by_user()
        elif ended.stopped or (ended.error and self._is_stopping):
            status.suspend()
        elif ended.error:
            self._fail(attempt, ended)
        elif curve.score is None and self.plan.needs_score:
            self._lack_objective(attempt)
        else:
            status.finish(curve, self.plan.needs_score)
            if self.queue.policy.prunes and not curve.progress and self.plan.needs_score:
                self._note_once(
                    f"Pruning is off: {self.plan.trainable.progress_fix}, so progress is unknown."
                )
        self.queue.put_back(member)
        self._record(member)
        self._settle()

    def _record(self, member: SweepTrial) -> None:
        self._registry.save(member)
        if member.status.is_final:
            self.queue.end(member)
            self._checkpoints.release(member)
        self._publish(member)

    def _settle(self) -> None:
        """Prunes the paused trials that the latest scores have beaten."""
        for trial_id, reason in self.queue.beaten().items():
            member = self._registry.members[trial_id]
            member.status.prune(reason)
            self._record(member)
        if not (self._is_stopping or self.queue.has_work) and (revived := self.queue.policy.rescue()):
            member = self._registry.members[revived]
            self._note_once(f"No trial has completed, so the best pruned one, {revived}, runs to its end.")
            self._registry.store_trial(member, Status(), anew=True)
            self.queue.put_back(member)

    def _fail(self, attempt: Attempt, ended: Ended) -> None:
        assert ended.error
        member, status, summary = attempt.member, attempt.member.status, ended.error.splitlines()[0]
        if attempt.restore and attempt.curve.step == attempt.first_step and not ended.fault:
            self._distrusted.add(attempt.restore)  # the script may have been killed while it wrote that
        if ended.fault == "memory" and self._auto_layout.is_auto and self._shrink(member):
            status.suspend()
        elif self._failures.is_retried(member.trial.id, ended):
            self._observer.note(f"Trial {member.trial.id} is tried again: {summary}")
            status.suspend()
        else:
            status.fail("out of memory: " * (ended.fault == "memory") + ended.error)
            if self._failures.is_one_of_many(ended) and not self._has_score and self.queue.has_work:
                self._note_once("Stopping: several trials failed alike, and none has a score.")
                self._is_stopping = True

    def _shrink(self, member: SweepTrial) -> bool:
        """Whether the trial has a smaller fit to try."""
        member.status.too_big = self._auto_layout.estimate(member.trial, member.fit)
        self._auto_layout.note_too_big(member.status.too_big)
        self.queue.refit()
        if (fit := self._auto_layout.choose(member.trial)) is None:
            return False
        if fit.layout != member.fit.layout:  # its checkpoint is in the old layout's shards
            member.status.checkpoint = None
        member.fit = fit
        how = ", ".join(
            f"{name} {value}" for name, value in {"ranks": fit.layout.ranks, **fit.overrides}.items()
        )
        self._observer.note(f"Trial {member.trial.id} ran out of memory, and is tried again with {how}.")
        return True

    def _lack_objective(self, attempt: Attempt) -> None:
        member, latest, metric = attempt.member, attempt.curve.latest, self.plan.objective.metric
        reported = f"it reported {', '.join(latest)}" if latest else "it reported nothing"
        member.status.finish(attempt.curve)
        if not self._has_score:
            problem = Problem(
                f"the objective is `{metric}`, but trial {member.trial.id} ended without it; {reported}",
                f"{suggest(metric, latest) if latest else ''} {self.plan.trainable.objective_fix}".strip(),
                ("objective", "metric"),
            )
            self._refuse(InputError(*self.plan.document.placed([problem])))

    def _refuse(self, error: InputError) -> None:
        self.refusal = self.refusal or error
        self._is_stopping = True

    def _publish(self, member: SweepTrial) -> None:
        self._observer.update(self._registry.result(member))
        assert member.stored
        self._mirror(member.stored)

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._observer.note(text)
