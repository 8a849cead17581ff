"""Ray Tune's side of a sweep.

A Tune trial is a ticket for a gang of some size. Which of our trials it runs is decided only once it holds
the gang. So tickets can always be waiting, without which Tune would release warm actors, and yet the sampler
chooses each point with every result that is in by then.
"""

import tempfile
from collections import Counter
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher

from ..driver.conductor import Conductor
from ..gangs.messages import Charter, Ended
from ..planning.plan import Plan
from .actor import GangActor
from .cluster import environment
from .ray_internals import actor_of

_MAX_WAITING = 32


class _Tickets:
    def __init__(self, conductor: Conductor) -> None:
        self.conductor = conductor
        self.waiting: dict[str, int] = {}
        """The gang size of each ticket that has no trial yet."""
        self.bound: dict[str, str] = {}


class _TicketSearcher(Searcher):
    def __init__(self, tickets: _Tickets, plan: Plan, charter: Charter) -> None:
        super().__init__()
        self._tickets, self._plan, self._charter = tickets, plan, charter

    def suggest(self, trial_id: str) -> Any:
        conductor = self._tickets.conductor
        ranks = conductor.size_wanted(Counter(self._tickets.waiting.values()))
        if ranks is None:
            return Searcher.FINISHED if conductor.is_done else None
        self._tickets.waiting[trial_id] = ranks
        return {"ranks": ranks, "resources": self._plan.gang(ranks), "charter": self._charter}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        self._tickets.waiting.pop(trial_id, None)

    def save_to_dir(self, checkpoint_dir: str, session_str: str = "default") -> None:
        """Tune's own state is never restored: the record is."""


class _TicketScheduler(FIFOScheduler):
    def __init__(self, tickets: _Tickets) -> None:
        super().__init__()
        self._tickets = tickets

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> Any:
        tickets, ticket = self._tickets, trial.trial_id
        if ticket in tickets.waiting:
            assignment = tickets.conductor.claim(tickets.waiting.pop(ticket))
            if assignment is None:
                return TrialScheduler.STOP
            tickets.bound[ticket] = assignment.id
            actor_of(trial).assign.remote(assignment)
            return TrialScheduler.CONTINUE
        events = result["events"]
        order = tickets.conductor.handle(tickets.bound[ticket], events)
        if events and isinstance(events[-1], Ended):
            del tickets.bound[ticket]
            return TrialScheduler.STOP
        if order:
            actor_of(trial).order.remote(order)
        return TrialScheduler.CONTINUE

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        """The actor itself died, or never started."""
        tickets, ticket = self._tickets, trial.trial_id
        if ticket in tickets.waiting and (assignment := tickets.conductor.claim(tickets.waiting.pop(ticket))):
            tickets.bound[ticket] = assignment.id  # so that a gang which cannot start is not tried for ever
        if ticket in tickets.bound:
            error = f"the gang was lost\n{trial.get_error() or ''}".strip()
            tickets.conductor.handle(tickets.bound.pop(ticket), [Ended(error=error)])


class _WhenDone(tune.Stopper):
    """Withdraws the tickets that are still waiting when there is nothing left for them."""

    def __init__(self, conductor: Conductor) -> None:
        self._conductor = conductor

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        return self._conductor.is_done

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its stopper with the rest of its state


def run_tickets(conductor: Conductor, plan: Plan, charter: Charter) -> None:
    """Runs the conductor's trials on the connected cluster, as many at once as its resources hold."""
    sizes = {trial.ranks for trial in (*plan.trials, *plan.probes)}
    gangs = max(plan.hardware.gangs_that_fit(plan.gang(ranks)) for ranks in sizes)
    tickets = _Tickets(conductor)

    settings = {
        "TUNE_MAX_PENDING_TRIALS_PG": str(min(max(gangs, 1), _MAX_WAITING)),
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
            search_alg=_TicketSearcher(tickets, plan, charter),
            scheduler=_TicketScheduler(tickets),
            stop=_WhenDone(conductor),
            reuse_actors=True,
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks draws even when it is told not to
        )
