"""The Ray Tune scheduler of a sweep: it pauses, promotes and stops Tune's trials as the driver decides.

Each point is one Tune trial. Tune's own checkpoints are not used: the ranks write theirs to the sweep's
store, so a trial is paused without one, and each attempt is told where to go on from.
"""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray.tune.experiment import Trial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler

from ..core.hardware import Shape
from ..core.messages import Ended
from ..core.state import TrialState
from ..driver.trial_source import Reservation
from . import cluster
from .actor import EVENTS
from .gang_pool import Gang, GangPool
from .ray_internals import MEMORY_MONITOR, actor_of, has_resources, kill_starting_actor
from .tune_job import TuneJob
from .worker_starts import FailedStarts, WorkerWatch

_PATIENCE_SECONDS = 30
"""A trial that waits this long for a new gang, as on a cluster that others use, gets the next idle one."""


@dataclass
class _Turn:
    """A trial's use of a gang, from being reserved until it pauses or ends."""

    reserved: Reservation
    shape: Shape
    gang: Gang
    is_reused: bool
    reserved_at: float
    has_actor: bool = False
    is_assigned: bool = False


@dataclass
class _Entry:
    job: TuneJob
    id: str
    """The sweep's id of the trial. Tune's differs, since loggers take it to be new in each run."""
    tune_trial: Trial


class SweepScheduler(FIFOScheduler):
    """Carries the driver's decisions to Tune.

    `open_jobs` gives the jobs that are not done, and is asked at each turn of Tune's loop.
    """

    def __init__(
        self,
        open_jobs: Callable[[], Sequence[TuneJob]],
        pool: GangPool,
        note: Callable[[str], None] | None = None,
    ) -> None:
        super().__init__()
        self._open_jobs, self._pool = open_jobs, pool
        self._jobs = open_jobs()
        self._controller: Any = None
        self._entries: dict[Trial, _Entry] = {}
        self._by_id: dict[tuple[TuneJob, str], _Entry] = {}
        self._turns: dict[Trial, _Turn] = {}
        self._staging: Trial | None = None
        self._last_on: dict[Gang, tuple[TuneJob, Shape]] = {}
        self._gang_numbers: dict[Any, int] = {}
        # On a cluster, a gang may start on any node, and a node may leave while it does.
        self._workers = WorkerWatch(note) if cluster.is_embedded() else None
        self._failed_starts = FailedStarts(2 if cluster.is_embedded() else 3)
        self._unstarted: list[tuple[TuneJob, _Turn]] = []
        """The trials that are still reserved, and whose gang failed to start."""
        self.failed: set[Trial] = set()
        """The trials that failed or diverged. To Tune they were stopped, which keeps their actors."""

    @property
    def is_finished(self) -> bool:
        return not self._jobs

    def next_trial(self, create: Callable[[Reservation, Gang], Trial]) -> Trial | None:
        """Reserves a trial if a gang is free, one in each turn of Tune's loop. Returns it if it is new."""
        if self._staging:
            return None
        self._tick()
        self._mind_starts()
        wanted = [(job, shape) for job in self._jobs for shape in job.source.demand()]
        wanted += [(job, turn.shape) for job, turn in self._unstarted]
        self._pool.update([job.gang(shape) for job, shape in wanted])
        if self._serve_overdue():
            return None
        idle = self._pool.idle()

        def warm_first(want: tuple[TuneJob, Shape]) -> tuple[bool, int, bool]:
            """Ray gives out the lowest free devices. So with the widest gangs first, blocks are aligned."""
            job, shape = want
            gang = job.gang(shape)
            width = 0 if gang in idle or job.placement.device == "cpu" else shape.ranks
            return gang not in idle, -width, self._last_on.get(gang) != want

        for job, shape in sorted(wanted, key=warm_first):
            gang = job.gang(shape)
            is_free = gang in idle or (self._pool.has_room(gang) and not self._failed_starts.is_paused)
            if is_free and (reserved := self._reserve(job, shape)):
                entry = self._by_id.get((job, reserved.id))
                trial = entry.tune_trial if entry else create(reserved, gang)
                self._entries[trial] = self._by_id[job, reserved.id] = _Entry(job, reserved.id, trial)
                self._turns[trial] = _Turn(reserved, shape, gang, gang in idle, time.monotonic())
                self._pool.take(gang)
                self._staging = trial
                return None if entry else trial
        return None

    def _reserve(self, job: TuneJob, shape: Shape) -> Reservation | None:
        for place, (its_job, turn) in enumerate(self._unstarted):
            if (its_job, turn.shape) == (job, shape):
                return self._unstarted.pop(place)[1].reserved
        return job.source.reserve(shape)

    def _mind_starts(self) -> None:
        """Raises InputError if gangs cannot start. While any is up, the trials go on there."""
        self._unstarted = [(job, turn) for job, turn in self._unstarted if job in self._jobs]
        turns = self._turns.values()
        if any(turn.has_actor or turn.is_reused for turn in turns) or self._pool.idle():
            if self._workers:
                self._workers.rest()
            return
        failure = self._failed_starts.failure() if turns or self._unstarted else None
        if turns and self._workers and not failure:
            failure = self._workers.failure(any(has_resources(self._controller, one) for one in self._turns))
        if failure:
            for trial in self._turns:
                kill_starting_actor(self._controller, trial)
            raise failure

    def _tick(self) -> None:
        """Lets each job mind its limits, and stops the trials that have ended while they were paused."""
        for job in self._jobs:
            held = Counter(
                turn.shape
                for trial, turn in self._turns.items()
                if self._entries[trial].job is job
                and (turn.has_actor or has_resources(self._controller, trial))
            )
            job.source.tick(held)
            for trial_id in job.source.take_ended():
                if (entry := self._by_id.get((job, trial_id))) and job.source.state_of(trial_id).is_final:
                    self._stop(entry)
        before, self._jobs = self._jobs, self._open_jobs()
        if before != self._jobs:
            for entry in [entry for entry in self._entries.values() if entry.job not in self._jobs]:
                self._stop(entry)

    def _serve_overdue(self) -> bool:
        """Whether Tune is to be left to give an idle gang to a trial that has long waited for one."""
        due = time.monotonic() - _PATIENCE_SECONDS
        overdue = {
            turn.gang for turn in self._turns.values() if not turn.has_actor and turn.reserved_at < due
        }
        idle = self._pool.idle()
        if overdue & idle.keys():
            return True
        for gang in idle.elements() if overdue else ():
            self._pool.release(gang)
        return False

    def on_trial_add(self, tune_controller: Any, trial: Trial) -> None:
        self._controller = tune_controller
        self._pool.attach(tune_controller)

    def choose_trial_to_run(self, tune_controller: Any) -> Trial | None:
        """A new trial, or a paused one that is promoted."""
        trial, self._staging = self._staging, None
        if trial and trial.placement_group_factory != self._turns[trial].gang:
            trial.update_resources(self._turns[trial].gang)  # `parallel: auto` has widened it
        return trial

    def on_trial_start(self, trial: Trial) -> None:
        """Sends the trial to its actor, ahead of Tune's first call for a result."""
        entry, turn, actor = self._entries[trial], self._turns[trial], actor_of(trial)
        number = self._gang_numbers.setdefault(actor, len(self._gang_numbers))
        turn.has_actor = True
        if not turn.is_reused:
            self._failed_starts.clear()
        if assignment := entry.job.source.start(entry.id, number):
            turn.is_assigned = True
            actor.assign.remote(assignment, entry.job.gang_spec(turn.shape))

    def on_trial_result(self, tune_controller: Any, trial: Trial, result: dict[str, Any]) -> Any:
        entry, events = self._entries[trial], result[EVENTS]
        if self._turns[trial].is_assigned:
            order = entry.job.source.handle(entry.id, events)
            if not (events and isinstance(events[-1], Ended)):
                if order:
                    actor_of(trial).order.remote(order)
                return TrialScheduler.CONTINUE
        if entry.job.source.state_of(entry.id).is_final:
            self._forget(entry)
            return TrialScheduler.STOP
        self._end_turn(entry)
        tune_controller.pause_trial(trial, should_checkpoint=False)
        return TrialScheduler.NOOP

    def on_trial_error(self, tune_controller: Any, trial: Trial) -> None:
        """Ends the attempt of an actor that died, or never started. A retry is a new Tune trial."""
        if (entry := self._entries.get(trial)) is None:
            return
        source, turn = entry.job.source, self._turns.get(trial)
        error = _error_of(trial)
        if turn and not (turn.has_actor or turn.is_reused or MEMORY_MONITOR in error):
            printed = self._workers.errors() if self._workers else ""
            self._failed_starts.add(turn.reserved_at, f"{printed}\n{error}")
            self._unstarted.append((entry.job, turn))
        elif turn and (turn.is_assigned or source.start(entry.id, len(self._gang_numbers))):
            source.handle(entry.id, [_loss(turn, error)])
        self._forget(entry)

    def _end_turn(self, entry: _Entry) -> None:
        if turn := self._turns.pop(entry.tune_trial, None):
            self._pool.give_back(turn.gang)
            self._last_on[turn.gang] = entry.job, turn.shape

    def _forget(self, entry: _Entry) -> None:
        self._end_turn(entry)
        del self._entries[entry.tune_trial], self._by_id[entry.job, entry.id]
        if entry.job.source.state_of(entry.id) in (TrialState.FAILED, TrialState.DIVERGED):
            self.failed.add(entry.tune_trial)

    def _stop(self, entry: _Entry) -> None:
        self._forget(entry)
        self._controller.stop_trial(entry.tune_trial)


def _loss(turn: _Turn, error: str) -> Ended:
    """The memory monitor may also have ended the gang while it was idle or starting, which blames nobody."""
    _, monitor, details = error.partition(MEMORY_MONITOR)
    if monitor and turn.has_actor:
        usage = details.strip().partition("\n")[0]
        return Ended(error=f"{monitor}\n{usage}".strip(), fault="memory_monitor", exception=monitor)
    return Ended(error=f"the gang was lost\n{error}".strip(), fault="node")


def _error_of(trial: Trial) -> str:
    with contextlib.suppress(OSError, TypeError):
        return Path(trial.error_file).read_text(encoding="utf-8", errors="replace")
    return ""
