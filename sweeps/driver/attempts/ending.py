"""Decides how an attempt has ended, from what happened in it. It changes nothing."""

import enum
from dataclasses import dataclass

from ...core.messages import Ended


class Ending(enum.Enum):
    """What becomes of a trial when its attempt is over."""

    DIVERGED = enum.auto()
    PRUNED = enum.auto()
    CANCELLED = enum.auto()
    """By `sweep stop`."""
    OVERDUE = enum.auto()
    """It has passed `limits.time`."""
    SUSPENDED = enum.auto()
    """It is to go on later."""
    FAILED = enum.auto()
    SIGNALLED = enum.auto()
    """A signal from outside ended its script early, which is a failure too."""
    GOES_BACK = enum.auto()
    """It was resumed past its last evaluation, and is to go on from an earlier step."""
    FINISHED = enum.auto()


@dataclass(frozen=True)
class Happened:
    """What the gang said at an attempt's end, and what the driver knows of it."""

    ended: Ended
    has_reached_its_end: bool = False
    has_diverged: bool = False
    is_pruned: bool = False
    is_cancelled: bool = False
    is_overdue: bool = False
    was_told_to_stop: bool = False
    is_run_cut_short: bool = False
    """The run was interrupted, or its disk is full."""
    signals_itself: bool = False
    """The script is known to end with a signal of its own, as with `kill 0`."""
    may_have_missed_evaluation: bool = False


def is_in_doubt(ended: Ended, has_reached_its_end: bool) -> bool:
    """Whether a trainable that returned may have obeyed a signal, or lost its last lines to a full disk."""
    return not (ended.stopped or ended.error) and (ended.was_signalled or not has_reached_its_end)


def ending_of(happened: Happened) -> Ending:
    """The first ending that applies. A script that did stop early by itself will again when resumed."""
    ended, in_doubt = happened.ended, is_in_doubt(happened.ended, happened.has_reached_its_end)
    is_stopped = ended.stopped or (in_doubt and happened.is_run_cut_short)
    is_signalled = (
        in_doubt and ended.was_signalled and not (happened.has_reached_its_end or happened.signals_itself)
    )
    if happened.has_diverged:
        return Ending.DIVERGED
    if happened.is_pruned:
        return Ending.PRUNED
    if not (is_stopped or ended.error or is_signalled):
        return Ending.GOES_BACK if happened.may_have_missed_evaluation else Ending.FINISHED
    if happened.is_cancelled:
        return Ending.CANCELLED
    if happened.is_overdue:
        return Ending.OVERDUE
    if is_stopped or happened.was_told_to_stop:
        return Ending.SUSPENDED
    return Ending.FAILED if ended.error else Ending.SIGNALLED
