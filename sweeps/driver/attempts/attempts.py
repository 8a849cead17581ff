"""Begins and ends a run's attempts, and in between says whether each goes on, pauses or stops."""

import copy
import time
from dataclasses import asdict, replace

from ...core.errors import InputError
from ...core.evaluations import EvaluationPlan, Timing
from ...core.messages import Assignment, Ended, Order, Saved
from ...core.state import Pruned, TrialState
from ...policies.base import Action
from ..interrupts import Halt
from ..observer import Announcer
from ..queue.trial_queue import TrialQueue
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial
from .advice import ScoreAdvice
from .attempt import Attempt
from .checkpoints import Checkpoints, full_disk
from .cost_meter import CostMeter
from .ending import Ending, Happened, ending_of, is_in_doubt
from .failures import Failures
from .trial_files import TrialFiles


class Attempts:
    """The attempts that are running, with the files, checkpoints, costs and failures that they leave."""

    def __init__(
        self, registry: TrialRegistry, queue: TrialQueue, announcer: Announcer, is_folder_shared: bool
    ) -> None:
        plan, settings = registry.plan, registry.plan.settings
        self._registry, self._queue, self._announcer = registry, queue, announcer
        self._files = TrialFiles(registry, is_folder_shared, announcer.note)
        self.checkpoints = Checkpoints(
            registry, queue.auto_layout.checkpoint_bytes, queue.why_dropped, announcer.note_once
        )
        self._failures = Failures(settings.limits, queue, announcer.note)
        self._advice = ScoreAdvice(registry)
        stay_warm = bool(plan.built_in) or settings.reuse_ranks
        self.meter = CostMeter(queue.policy, bool(settings.checkpoint.pause), stay_warm, announcer.note_once)
        self.halt = Halt()
        self.running: dict[str, Attempt] = {}
        self._needs_score, self._pauses = plan.needs_score, plan.pauses
        self._may_add_evaluations = True

    @property
    def most_at_once(self) -> float:
        return self._failures.host_memory.limit

    def mind_disk(self, running: int) -> InputError | None:
        """Stops the run, and returns why, if the disk has only just room for so many trials to save."""
        if shortage := self.checkpoints.disk_shortage(running):
            self.halt.refuse(shortage)
        return shortage

    def begin(self, trial: SweepTrial, gang: int) -> Assignment:
        """Records the trial as running, and returns what its gang is to run."""
        began = round(time.time(), 2)
        curve, restore = self._files.begin_attempt(trial)
        trial.status.follow(curve)
        trial.status.spans = [*trial.status.spans, [gang, began, began]]
        self._failures.host_memory.note_start(trial.id, self.running)
        self.running[trial.id] = attempt = Attempt(trial, curve, restore, curve.step)
        attempt.can_save = bool(trial.saved_step)
        return Assignment(
            trial.id,
            trial.planned.params | trial.choice.overrides,
            asdict(trial.choice.layout),
            str(trial.folder.path),
            trial.prepared.inputs,
            copy.deepcopy(curve),
            restore,
            self._queue.prefixes.save_at(trial),
            self._failures.trusts_checkpoints(trial.id),
            self.plan_evaluations(attempt),
            trial.status.checkpoint,
            self._may_add_evaluations,
            not self._queue.spares_all,
            tuple(self._queue.lessons),
        )

    def plan_evaluations(self, attempt: Attempt, timing: Timing | None = None) -> EvaluationPlan | None:
        """Where the attempt is to evaluate, and on what. None until some trial has given its `timing`."""
        if timing:
            self.meter.take_timing(attempt.trial.id, timing)
        plan = attempt.evaluations = self.meter.evaluations
        attempt.trial.status.skips_evaluations |= plan not in (None, EvaluationPlan())
        return plan

    def judge(self, attempt: Attempt, may_pause: bool) -> Order:
        """The order for an attempt that waits at a rung. A pruned one may save first, for `sweep finish`."""
        trial, checkpoints, meter = attempt.trial, self.checkpoints, self.meter
        meter.take_attempt(attempt)
        may_save = (
            may_pause
            and attempt.can_save
            and self._queue.policy.pauses
            and self._pauses
            and not (attempt.pruned or self._files.is_damaged_often(trial))
        )
        can_pause = (
            may_save
            and checkpoints.has_room_to_pause(trial, len(self.running) - 1)
            and meter.pausing_pays(checkpoints.size_of(trial))
        )
        verdict = attempt.pruned or self._queue.judge(trial, attempt.curve, can_pause)
        if not isinstance(verdict, Pruned):
            return Order.PAUSE if verdict is Action.PAUSE else Order.CONTINUE
        attempt.pruned = verdict
        is_kept = may_save and checkpoints.would_keep_if_pruned(trial)
        return Order.PAUSE if is_kept and meter.parting_save_pays(checkpoints.size_of(trial)) else Order.STOP

    def interruption(self, attempt: Attempt) -> Order | None:
        """The order that ends an attempt wherever it is: for `sweep stop`, a limit, or an urgent trial."""
        if attempt.is_cancelled:
            return Order.CANCEL
        queue, can_pause = self._queue, attempt.can_save and self._pauses
        must_wait = queue.runs_only_urgent and attempt.trial is not queue.urgent and can_pause
        attempt.is_overdue |= attempt.seconds > self._failures.time_limit and not attempt.is_suspended
        attempt.is_suspended |= self.halt.is_stopping or must_wait or attempt.is_overdue
        return Order.SUSPEND if attempt.is_suspended else None

    def commit_checkpoint(self, attempt: Attempt, saved: Saved) -> None:
        """Records a checkpoint, and hands it to the trials that share their start with this one."""
        parent, attempt.can_save = attempt.trial, True
        self.checkpoints.commit(attempt, saved)
        self.meter.take_save(saved.seconds)
        children = self._queue.prefixes.children(parent, saved.step)
        for child in children if children and not self._files.checkpoint_damage(parent) else ():
            self._files.inherit(child, parent)
            self.checkpoints.hold(child)
            self._queue.put_back(child)
            self._announcer.publish(child)

    def end(self, attempt: Attempt, ended: Ended) -> None:
        """Moves the trial to its next state, which the caller is to record."""
        trial, curve, status = attempt.trial, attempt.curve, attempt.trial.status
        del self.running[trial.id]
        self._take_in(attempt, ended)
        match ending_of(self._happened(attempt, ended)):
            case Ending.DIVERGED if curve.divergence:
                status.diverge(curve.divergence)
            case Ending.PRUNED if attempt.pruned:
                status.prune(attempt.pruned)
            case Ending.CANCELLED:
                status.stop_by_user()
            case Ending.OVERDUE:
                limit = f"{self._failures.time_limit:g} s"
                status.fail(
                    f"it ran for longer than limits.time, {limit}; with a higher one it goes on", "time"
                )
            case Ending.SUSPENDED:
                status.suspend()
            case Ending.FAILED:
                self._fail(attempt, ended)
            case Ending.SIGNALLED:
                error = f"a signal ended the script at step {curve.step}"
                self._fail(attempt, replace(ended, error=error, fault="signal"))
            case Ending.GOES_BACK:
                self._go_back(attempt)
            case Ending.FINISHED:
                status.finish(curve, self._needs_score)
                self._advise(attempt)

    def _take_in(self, attempt: Attempt, ended: Ended) -> None:
        """What an attempt leaves for the later ones, however it has ended."""
        trial, status = attempt.trial, attempt.trial.status
        self._files.end_attempt(trial)
        self._advice.take(attempt.curve)
        self.meter.take_attempt(attempt)
        self._may_add_evaluations &= not ended.has_evaluation_left_trace
        if ended.fault == "disk":
            self.halt.refuse(full_disk(self._registry.store.local("") or self._registry.folder.path))
        if cause := ended.unusable_checkpoint:
            self._announcer.note(
                f"Trial {trial.id} starts from step 0, since it could not be resumed: {cause}"
            )
            self._failures.unresumed.add(trial.id)
            self._files.distrust_all(trial)
            status.unresumed_step, status.checkpoint = max(status.unresumed_step, attempt.first_step), None
        if ended.damaged_checkpoint:
            self._files.give_up_checkpoint(trial, ended.damaged_checkpoint)

    def _happened(self, attempt: Attempt, ended: Ended) -> Happened:
        trial, is_at_end = attempt.trial, attempt.has_reached_its_end
        in_doubt = is_in_doubt(ended, is_at_end)
        is_disk_full = in_doubt and self.mind_disk(0)
        is_signalled = in_doubt and ended.was_signalled and not is_at_end
        may_go_back = self._needs_score and trial.id not in self._failures.gone_back
        return Happened(
            ended,
            has_reached_its_end=is_at_end,
            has_diverged=bool(attempt.curve.divergence),
            # It may have been spared since its verdict.
            is_pruned=bool(attempt.pruned)
            and not (trial.is_added or self._queue.spares_all or self._queue.is_misread(trial)),
            is_cancelled=attempt.is_cancelled,
            is_overdue=attempt.is_overdue,
            was_told_to_stop=self.halt.is_stopping or attempt.is_suspended,
            is_run_cut_short=bool(is_disk_full) or self.halt.is_interrupted,
            signals_itself=is_signalled and self._failures.note_signal(trial.id, attempt.curve.step),
            may_have_missed_evaluation=may_go_back and attempt.may_have_missed_evaluation,
        )

    def _fail(self, attempt: Attempt, ended: Ended) -> None:
        trial = attempt.trial
        if attempt.restore and attempt.curve.step == attempt.first_step and not ended.fault:
            self._files.distrust(attempt.restore)  # the script may have been killed while it wrote that
        self._failures.handle(trial, ended)
        is_one_of_many = trial.state is TrialState.FAILED and self._failures.are_alike
        if is_one_of_many and not self._advice.has_score and self._queue.has_work:
            self._announcer.note_once("Stopping: several trials failed alike, and none has a score.")
            self.halt.is_stopping = True

    def _go_back(self, attempt: Attempt) -> None:
        trial = attempt.trial
        self._announcer.note(f"Trial {trial.id} was resumed past its last evaluation, and goes further back.")
        self._failures.gone_back.add(trial.id)
        if attempt.restore:
            self._files.distrust(attempt.restore)
        trial.status.checkpoint = None
        trial.status.suspend()

    def _advise(self, attempt: Attempt) -> None:
        """After a trial's last step: stops the sweep if a metric is lacking, or says why none is pruned."""
        if not self._needs_score:
            return
        if missing := self._advice.missing(attempt.trial, attempt.curve):
            self.halt.refuse(missing)
        elif self._queue.policy.prunes and (
            note := self._advice.why_not_prunable(attempt.trial, attempt.curve)
        ):
            self._announcer.note_once(note)
