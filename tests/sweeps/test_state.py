import json

import pytest

from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.core.state import Checkpoint, IllegalTransition, Pruned, Status, TrialState


def scored(metric="loss"):
    curve = Curve(Objective(metric, "min"))
    curve.add(Report(2, 2, {"loss": 0.5}))
    return curve


CHANGES = {
    "start": Status.start,
    "suspend": Status.suspend,
    "start_from": lambda status: status.start_from(Checkpoint(1, 1)),
    "prune": lambda status: status.prune(Pruned(5, 2, 1)),
    "stop_by_user": Status.stop_by_user,
    "diverge": lambda status: status.diverge("loss is nan"),
    "fail": lambda status: status.fail("broken"),
    "finish": lambda status: status.finish(scored()),
    "score_again": lambda status: status.score_again(scored()),
    "retry": Status.retry,
}


@pytest.mark.parametrize(
    ("state", "legal"),
    [
        ("pending", "start suspend start_from prune stop_by_user"),
        ("paused", "start suspend start_from prune stop_by_user"),
        ("running", "suspend start_from prune stop_by_user diverge fail finish"),
        ("completed", "score_again"),
        ("diverged", "score_again"),
        ("failed", "score_again retry"),
        ("pruned", "retry"),
    ],
)
def test_only_the_legal_changes_are_made(state, legal):
    for name, change in CHANGES.items():
        status = Status(TrialState(state))
        if name in legal.split():
            change(status)
        else:
            with pytest.raises(IllegalTransition):
                change(status)
            assert status == Status(TrialState(state))
    with pytest.raises(AttributeError):
        status.state = TrialState.COMPLETED


def test_a_whole_curve_fails_or_completes_as_the_objective_changes():
    status = Status(TrialState.RUNNING)
    status.finish(scored("los"))
    assert (status.state, status.error) == ("failed", "`los` was never reported; it reported loss")
    status.score_again(scored())
    assert (status.state, status.score, status.error) == ("completed", 0.5, None)


def test_a_status_is_the_same_after_it_was_stored():
    status = Status(rungs={5: 2.0}, checkpoint=Checkpoint(1, 2, 3))
    status.prune(Pruned(5, 2.0, 1.0))
    stored = json.loads(json.dumps(status.to_json()))
    assert (Status.from_json(stored), stored["pruned"]) == (status, {"rung": 5, "value": 2, "cut": 1})
