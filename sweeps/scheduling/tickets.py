"""Ray Tune's side of a sweep.

A Tune trial is a ticket for a gang of some shape, and lasts as long as there is work for that gang. Each of
our trials is chosen only once a gang is free for it, with every result that is in by then.
"""

import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from ..core.hardware import Shape
from ..core.messages import Ended
from .actor import GangActor
from .cluster import environment
from .ray_internals import actor_of
from .tune_job import TuneJob

_MAX_PENDING = 64
_LINGER_SECONDS = 20
"""How long a gang stays warm with nothing in sight for it, while no other is waiting."""


@dataclass
class _Ticket:
    work: TuneJob
    shape: Shape
    number: int = -1
    """Of its gang, once it has one."""
    trial: str | None = None
    has_charter: bool = False
    idle_since: float = 0.0


class _Office:
    """Knows the tickets that are out, and decides what each is for."""

    def __init__(self, open_work: Callable[[], Sequence[TuneJob]]) -> None:
        self._open_work = open_work
        self._work = open_work()
        self.tickets: dict[str, _Ticket] = {}
        self._gangs = 0

    def tick(self) -> bool:
        """Whether all is done."""
        self._work = self._open_work()
        for work in self._work:
            work.source.tick(
                Counter(one.shape for one in self.tickets.values() if one.work is work and one.number >= 0)
            )
        return not self._work

    def issue(self, key: str) -> _Ticket | None:
        for work in self._work:
            for shape, wanted in work.source.demand().items():
                own = [one for one in self.tickets.values() if one.work is work and one.shape == shape]
                # One more than fits is asked for, so that a node which joins gets work.
                is_room = len(own) < work.placement.hardware.gangs_that_fit(
                    work.placement.resources(shape)
                ) // shape.nodes or all(one.number >= 0 for one in own)
                if is_room and wanted > sum(one.trial is None for one in own):
                    self.tickets[key] = _Ticket(work, shape)
                    return self.tickets[key]
        return None

    def employ(self, ticket: _Ticket, actor: Any) -> bool:
        """Gives a free gang its next trial. False when the gang is to be released."""
        if ticket.number < 0:
            ticket.number, self._gangs, ticket.idle_since = self._gangs, self._gangs + 1, time.monotonic()
        reserved = ticket.work.source.reserve(ticket.shape)
        if assignment := reserved and ticket.work.source.start(reserved.id, ticket.number):
            if actor:
                actor.assign.remote(assignment, None if ticket.has_charter else ticket.work.gang_config)
            ticket.trial, ticket.has_charter = assignment.id, True
            return True
        is_in_the_way = any(
            other.number < 0 and other.work.source.demand().get(other.shape)
            for other in self.tickets.values()
        )
        is_recent = time.monotonic() - ticket.idle_since < _LINGER_SECONDS
        return not (ticket.work.source.is_done or is_in_the_way) and (
            is_recent or ticket.shape in ticket.work.source.demand()
        )


class _TicketSearcher(Searcher):
    def __init__(self, office: _Office) -> None:
        super().__init__()
        self._office = office

    def suggest(self, trial_id: str) -> Any:
        ticket = self._office.issue(trial_id)
        return ticket and {
            **ticket.shape._asdict(),
            "resources": ticket.work.placement.resources(ticket.shape),
        }

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has seen to it."""

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """Tune's own state is never restored: the record is."""


class _TicketScheduler(FIFOScheduler):
    def __init__(self, office: _Office) -> None:
        super().__init__()
        self._office = office

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        ticket, events = self._office.tickets[trial.trial_id], result.pop("events")
        is_broken = False
        if ticket.trial:
            order = ticket.work.source.handle(ticket.trial, events)
            if not (events and isinstance(events[-1], Ended)):
                if order:
                    actor_of(trial).order.remote(order)
                return TrialScheduler.CONTINUE
            ticket.trial, ticket.idle_since, is_broken = None, time.monotonic(), events[-1].fault == "node"
        if not is_broken and self._office.employ(ticket, actor_of(trial)):
            return TrialScheduler.CONTINUE
        del self._office.tickets[trial.trial_id]
        return TrialScheduler.STOP

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        """The actor itself died, or never started."""
        ticket = self._office.tickets.get(trial.trial_id)
        if ticket is None:
            return
        had_started = ticket.number >= 0
        if (
            not had_started
        ):  # a trial takes the blame, so that a gang which cannot start is not tried for ever
            self._office.employ(ticket, None)
        del self._office.tickets[trial.trial_id]
        if ticket.trial:
            error = f"the gang was lost\n{trial.get_error() or ''}".strip()
            ticket.work.source.handle(
                ticket.trial, [Ended(error=error, fault="node" if had_started else None)]
            )


class _WhenDone(tune.Stopper):
    """Tune asks this at each turn of its loop. Saying yes withdraws the tickets that are still out."""

    def __init__(self, office: _Office) -> None:
        self._office = office

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._office.tick()

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its stopper with the rest of its state


def run_tickets(open_work: Callable[[], Sequence[TuneJob]]) -> None:
    """Runs work on the connected cluster, as much at once as fits, until `open_work` gives none."""
    office = _Office(open_work)
    settings = {
        "TUNE_MAX_PENDING_TRIALS_PG": str(_MAX_PENDING),
        "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
        "TUNE_DISABLE_SIGINT_HANDLER": "1",
        "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
        "RAY_AIR_NEW_OUTPUT": "0",
    }
    with tempfile.TemporaryDirectory(prefix="sweep-tune-") as scratch, environment(settings):
        tune.run(
            GangActor,
            name="sweep",
            num_samples=-1,
            search_alg=_TicketSearcher(office),
            scheduler=_TicketScheduler(office),
            stop=_WhenDone(office),
            reuse_actors=False,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks draws even when it is told not to
        )


def run_job(work: TuneJob) -> None:
    run_tickets(lambda: [] if work.source.is_done else [work])
