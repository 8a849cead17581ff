"""Why a trial stopped or cannot win, in a sentence."""

import re

from sweeps.results import Results, TrialResult, TrialState, on_sample

from .terminal import number

_LONGEST_CAUSE = 400
_EXCEPTION = re.compile(r"(?m)^\s*(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)")


def reason(results: Results, trial: TrialResult) -> str:
    """Empty for a trial that completed and may win."""
    if trial.broken:
        return f"It cannot win, since it breaks {' and '.join(trial.broken)}."
    if trial.pruned:
        return _pruned(results, trial)
    if trial.error:
        return cause(trial.error)
    done = f"At {trial.progress:.0%} of its schedule" if trial.progress else ""
    waits = f"waiting for {trial.waiting_for}" if trial.waiting_for else ""
    return "" if trial.state == TrialState.COMPLETED else ", ".join(filter(None, (done, waits)))


def cause(error: str) -> str:
    """The first line. Where that gives only an exit status, the last exception in the log is added."""
    first, _, rest = error.partition("\n")
    raised = _EXCEPTION.findall(rest)
    text = f"{first}: {raised[-1]}" if raised and not re.search(r"Error|Exception", first) else first
    return text if len(text) <= _LONGEST_CAUSE else f"{text[:_LONGEST_CAUSE]}…"


def _pruned(results: Results, trial: TrialResult) -> str:
    assert trial.pruned
    objective, rung, value, needed = results.objective, *map(trial.pruned.get, ("rung", "value", "cut"))
    assert value is not None
    when = "" if rung == max(trial._rungs, default=rung) else "earlier on, "
    had = f"{when}its {'best ' * (objective.at == 'best')}{objective.metric} was {number(value)}"
    had += on_sample(trial._rung_rows)
    if needed is None:
        verdict = "which was too far behind the other trials"
    elif number(needed) == number(value) or objective.cost(value) <= objective.cost(needed):
        verdict = "and enough other trials were as good"
    else:
        verdict = (
            f"and it needed {number(needed)} or {'less' if objective.mode == 'min' else 'more'} to go on"
        )
    return f"Stopped at {trial.progress:.0%} of its schedule: {had}, {verdict}."
