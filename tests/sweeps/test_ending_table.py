"""How an attempt ends, for each combination of what happened that matters."""

import pytest

from sweeps.core.messages import Ended
from sweeps.driver.attempts.ending import Ending, Happened, ending_of

RETURNED, STOPPED, RAISED = Ended(), Ended(stopped=True), Ended(error="boom")
AFTER_A_SIGNAL = Ended(was_signalled=True)


@pytest.mark.parametrize(
    ("ended", "facts", "ending"),
    [
        (RETURNED, "has_reached_its_end", "FINISHED"),
        (RETURNED, "", "FINISHED"),  # it stopped early by itself
        (STOPPED, "", "SUSPENDED"),
        (RAISED, "", "FAILED"),
        # Divergence and a verdict hold, however the gang ended.
        (RETURNED, "has_reached_its_end has_diverged", "DIVERGED"),
        (RAISED, "has_diverged is_pruned is_cancelled", "DIVERGED"),
        (STOPPED, "is_pruned is_cancelled is_overdue", "PRUNED"),
        (RAISED, "is_pruned", "PRUNED"),
        (RETURNED, "has_reached_its_end is_pruned", "PRUNED"),
        # An order to stop explains an error, and comes too late for a trial that has returned.
        (STOPPED, "is_cancelled is_overdue", "CANCELLED"),
        (RAISED, "is_cancelled", "CANCELLED"),
        (STOPPED, "is_overdue was_told_to_stop", "OVERDUE"),
        (RAISED, "is_overdue was_told_to_stop", "OVERDUE"),
        (RAISED, "was_told_to_stop", "SUSPENDED"),
        (RETURNED, "has_reached_its_end is_cancelled is_overdue was_told_to_stop", "FINISHED"),
        (RETURNED, "was_told_to_stop", "FINISHED"),
        # Exit status 0 is not believed where a signal or a full disk may have caused it.
        (RETURNED, "is_run_cut_short", "SUSPENDED"),
        (RETURNED, "is_run_cut_short has_reached_its_end", "FINISHED"),
        (RAISED, "is_run_cut_short", "FAILED"),
        (AFTER_A_SIGNAL, "", "SIGNALLED"),
        (AFTER_A_SIGNAL, "was_told_to_stop", "SUSPENDED"),
        (AFTER_A_SIGNAL, "is_cancelled", "CANCELLED"),
        (AFTER_A_SIGNAL, "is_run_cut_short has_reached_its_end", "SUSPENDED"),
        (AFTER_A_SIGNAL, "has_reached_its_end", "FINISHED"),
        (AFTER_A_SIGNAL, "signals_itself", "FINISHED"),
        # Only a trial that would have finished goes back for its evaluation.
        (RETURNED, "has_reached_its_end may_have_missed_evaluation", "GOES_BACK"),
        (RAISED, "may_have_missed_evaluation", "FAILED"),
        (STOPPED, "may_have_missed_evaluation", "SUSPENDED"),
    ],
)
def test_the_ending_of_an_attempt(ended, facts, ending):
    assert ending_of(Happened(ended, **dict.fromkeys(facts.split(), True))) is Ending[ending]
