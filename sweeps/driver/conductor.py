"""Hands out trials to gangs and acts on what they report. It knows nothing of Ray."""

import copy
import logging
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from ..curve import Curve, Report
from ..errors import InputError, Problem, suggest
from ..gangs.messages import Assignment, AtRung, Ended, Event, Order, Placed, Saved
from ..study.record import StoredTrial
from ..study.search import Search
from .checkpoints import Checkpoints
from .ledger import Ledger, Member
from .observer import Observer

MAX_ALIKE_FAILURES = 3
_SAVE_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    member: Member
    curve: Curve
    is_pruned: bool = False
    counted_at: float = field(default_factory=time.monotonic)
    saved_at: float = field(default_factory=time.monotonic)


class Conductor:
    def __init__(
        self,
        ledger: Ledger,
        missing: Sequence[Member],
        observer: Observer,
        mirror: Callable[[StoredTrial], None],
    ) -> None:
        self._ledger, self._observer, self._mirror = ledger, observer, mirror
        self._plan = ledger.plan
        self._search = Search(ledger.plan, len(ledger.record.trials))
        self._checkpoints = Checkpoints(ledger, self._note_once)
        self._waiting: defaultdict[int, deque[Member]] = defaultdict(deque)
        self._running: dict[str, _Attempt] = {}
        self._to_sample = ledger.to_sample
        self._failures: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._noted: set[str] = set()
        self._has_score = False
        self._is_stopping = False
        self.refusal: InputError | None = None
        """Bad input that showed only once trials ran. It has stopped the sweep."""
        probes = self._plan.probes
        self._sampled_size = probes[0].ranks if probes and not self._plan.searches_layouts else None
        for member in missing:
            self._waiting[member.trial.ranks].append(member)
        for member in ledger.members.values():
            if member.status.is_final:
                status = member.status
                self._search.enter(member.trial, {int(rung): value for rung, value in status.rungs.items()})
                self._search.tell(member.trial.id, status.state, status.score)
                self._has_score |= status.score is not None

    @property
    def prunes(self) -> bool:
        return self._search.prunes

    @property
    def is_done(self) -> bool:
        has_work = self._to_sample > 0 or any(self._waiting.values())
        return not self._running and (self._is_stopping or not has_work)

    def stop(self) -> None:
        """Starts no more trials, and has the running ones save and end. A signal handler may call this."""
        self._is_stopping = True

    def size_wanted(self, requested: Mapping[int, int]) -> int | None:
        """The size of one more gang to ask for, given how many of each size have been `requested`."""
        if self._is_stopping:
            return None
        for size, waiting in self._waiting.items():
            if len(waiting) > requested.get(size, 0):
                return size
        if self._sampled_size:
            size = self._sampled_size
            return size if len(self._waiting[size]) + self._to_sample > requested.get(size, 0) else None
        # The size is part of the point, so the point cannot wait for the gang.
        return self.size_wanted(requested) if self._sample() else None

    def claim(self, size: int) -> Assignment | None:
        """The next trial for a free gang of this size."""
        if not self._waiting[size] and size == self._sampled_size:
            self._sample()
        if self._is_stopping or not self._waiting[size]:
            return None
        member = self._waiting[size].popleft()
        trial = member.trial
        curve = self._ledger.open_folder(member)
        member.status.follow(curve)
        self._search.enter(trial, curve.rungs)
        self._running[trial.id] = _Attempt(member, curve)
        self._publish(member)
        return Assignment(
            trial.id,
            trial.params,
            asdict(trial.layout),
            str(member.folder.path),
            member.prepared.inputs,
            copy.deepcopy(curve),
        )

    def handle(self, trial_id: str, events: Sequence[Event]) -> Order | None:
        """Records a running trial's events, and returns the order for its gang, if there is one."""
        attempt = self._running[trial_id]
        member, curve = attempt.member, attempt.curve
        assert member.stored
        now = time.monotonic()
        member.status.seconds += now - attempt.counted_at
        attempt.counted_at = now
        member.folder.append_reports(event for event in events if isinstance(event, Report))
        order = None
        if self._is_stopping:
            self._note_once(
                "Stopping the running trials. Those that can save do so; Ctrl-C again ends them now."
            )
            order = Order.SUSPEND
        for event in events:
            match event:
                case Placed():
                    log.info("trial %s: %s", trial_id, event)
                case Report():
                    curve.add(event)
                    member.status.follow(curve)
                case AtRung():
                    attempt.is_pruned = self._search.should_prune(trial_id, curve.rungs)
                    order = Order.STOP if attempt.is_pruned else order or Order.CONTINUE
                case Saved():
                    self._checkpoints.commit(member, event.step, curve.reports)
                case Ended():
                    self._end(self._running.pop(trial_id), event)
                    return None
        if events and now - attempt.saved_at > _SAVE_SECONDS:
            attempt.saved_at = now
            self._ledger.record.save(member.stored)
        if events:
            self._publish(member)
        return order

    def abandon(self) -> None:
        """Records that the trials which are still running were cut short."""
        self.stop()
        for trial_id in list(self._running):
            self._end(self._running.pop(trial_id), Ended(stopped=True))

    def _sample(self) -> bool:
        if self._is_stopping or not self._to_sample:
            return False
        trial = self._search.sample(self._ledger.members)
        if trial is None:
            self._note_once(f"The space has no more points to try; {self._to_sample} trials are left out.")
            self._to_sample = 0
            return False
        try:
            self._waiting[trial.ranks].append(self._ledger.enrol(trial))
        except InputError as error:
            self._refuse(error)
            return False
        self._to_sample -= 1
        self._ledger.write_manifest()
        return True

    def _end(self, attempt: _Attempt, ended: Ended) -> None:
        member, curve, status = attempt.member, attempt.curve, attempt.member.status
        assert member.stored
        trial = member.trial
        self._has_score |= curve.score is not None
        if curve.divergence:
            status.state, status.error = "diverged", curve.divergence
        elif attempt.is_pruned:
            status.state = "pruned"
        elif ended.stopped or (ended.error and self._is_stopping):
            status.suspend()
        elif ended.error:
            self._fail(member, ended)
        elif curve.score is None:
            self._lack_objective(member, curve)
        else:
            status.state, status.progress = "completed", 1.0
            if self.prunes and not curve.progress:
                self._note_once("Pruning is off: `report` is not given `total`, so progress is unknown.")
        self._ledger.record.save(member.stored)
        if status.is_final:
            self._search.tell(trial.id, status.state, status.score)
            self._checkpoints.release(member)
        self._publish(member)

    def _fail(self, member: Member, ended: Ended) -> None:
        assert ended.error
        trial, summary = member.trial, ended.error.splitlines()[0]
        self._failures[trial.id] += 1
        if ended.is_retryable and self._failures[trial.id] <= self._plan.settings.limits.retries:
            self._observer.note(f"Trial {trial.id} is tried again: {summary}")
            member.status.suspend()
            self._waiting[trial.ranks].appendleft(member)
            return
        member.status.state, member.status.error = "failed", ended.error
        likeness = summary.partition(" raised ")[2] or summary  # whichever rank raised it first
        self._errors[likeness] += 1
        has_more = self._to_sample or any(self._waiting.values())
        if self._errors[likeness] >= MAX_ALIKE_FAILURES and not self._has_score and has_more:
            self._note_once(f"Stopping: {MAX_ALIKE_FAILURES} trials failed alike, and none has a score.")
            self.stop()

    def _lack_objective(self, member: Member, curve: Curve) -> None:
        metric = self._plan.objective.metric
        reported = f"it reported {', '.join(curve.latest)}" if curve.latest else "it reported nothing"
        member.status.state, member.status.error = "failed", f"`{metric}` was never reported; {reported}"
        if not self._has_score:
            fix = f"{suggest(metric, curve.latest)} " if curve.latest else ""
            problem = Problem(
                f"the objective is `{metric}`, but trial {member.trial.id} ended without it; {reported}",
                f"{fix}The objective must be a name that is passed to `trial.report`.",
                ("objective", "metric"),
            )
            self._refuse(InputError(*self._plan.document.placed([problem])))

    def _refuse(self, error: InputError) -> None:
        self.refusal = self.refusal or error
        self.stop()

    def _publish(self, member: Member) -> None:
        self._observer.update(self._ledger.result(member))
        assert member.stored
        self._mirror(member.stored)

    def _note_once(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._observer.note(text)
