"""The answer to a sweep in sentences: who won, whether to believe it, and why each other trial did not."""

import re
import shlex
from collections.abc import Iterator

from sweeps.results import Results, TrialResult, TrialState, can_win, counted, on_sample, setting_of, show
from sweeps.results.comparison import confirmed_instead
from sweeps.results.edges import edges
from sweeps.results.effects import Effect
from sweeps.results.insights import evidence

from .terminal import duration, number, percent
from .verdict import conclusion

_MAX_NAMED = 10
_LONGEST_CAUSE = 400
_EXCEPTION = re.compile(r"(?m)^\s*(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)")


def named_score(results: Results, trial: TrialResult) -> str:
    """Such as `loss 0.31`, and under `at: best` with its step."""
    has_step = results.objective.at == "best" and trial.score_step is not None
    return f"{results.objective.metric} {number(trial.score)}{f' at step {trial.score_step}' * has_step}"


def _listed(trials: list[TrialResult]) -> str:
    names = [f"{trial.name} ({trial.id})" for trial in trials[:_MAX_NAMED]]
    return "; ".join(names + [f"and {len(trials) - _MAX_NAMED} more"] * (len(trials) > _MAX_NAMED))


def tie(results: Results) -> str | None:
    if not (tied := results.tied):
        return None
    return f"It is an exact tie in {results.objective.metric} with {_listed(tied)}."


def no_winner(results: Results) -> str | None:
    """When trials have completed, and none meets the requirements."""
    if not (nearest := results.nearest):
        return None
    return (
        f"No trial meets the requirements. The nearest is {nearest.name}, with "
        f"{named_score(results, nearest)} (trial {nearest.id}), which breaks {' and '.join(nearest.broken)}."
    )


def front(results: Results) -> str | None:
    if not (trials := results.pareto_front):
        return None
    metrics = " and ".join(one.metric for one in (results.objective, *results.objective.also))
    return f"The Pareto front of {metrics} has {counted(len(trials), 'trial')}: {_listed(trials)}."


def margin(results: Results) -> str:
    best = results.best
    assert best
    if tied := tie(results):
        return tied
    rivals = [
        one
        for one in results.trials
        if can_win(one, results.objective) and (one.sweep, setting_of(one)) != (best.sweep, setting_of(best))
    ]
    if not rivals:
        return (
            f"No other setting ran to its end{' and met the requirements' * bool(results.objective.require)}."
        )
    cost = results.objective.cost
    lead = cost(rivals[0].score or 0) - cost(best.score or 0)
    if lead <= 0:
        return f"{rivals[0].name} scores {number(rivals[0].score)}{', the same' * (not lead)}."
    return f"It is {number(lead)} ahead of the runner-up, {rivals[0].name}."


def noise(results: Results) -> tuple[str, str | None]:
    """Whether the win is beyond noise, and the command that would find out."""
    if verdict := evidence(results):
        return conclusion(verdict), None
    assert results.best
    own = next((part for part in results.details.parts if part.name == results.best.sweep), None)
    if own and (verdict := evidence(own)):
        return f"Between the sweeps, the noise is unknown. Within {own.name}: {conclusion(verdict)}", None
    within = " within its own sweep" if own else ""
    return (
        f"Whether that is beyond noise is unknown, since it ran on one seed. To find out{within}:",
        f"sweep confirm {shlex.quote(str((own or results).dir))}",
    )


def overturned(results: Results) -> tuple[TrialResult, str, str] | None:
    """If `sweep confirm` found another winner: that trial, a sentence, and the command for its model."""
    if not ((other := confirmed_instead(results)) and (best := results.best)):
        return None
    folder = shlex.quote(str(results.dir))
    verbs = ["finish"] * (other.state != TrialState.COMPLETED) + ["export"]
    return (
        other,
        f"On the sweep's own seed {best.name} came first, with {named_score(results, best)}, and the ranking "
        "below is of that seed. For the confirmed winner's model:",
        " && ".join(f"sweep {verb} {folder} {other.id}" for verb in verbs),
    )


def outlook(trial: TrialResult) -> str:
    """What finishing a pruned trial may bring and will cost, such as `7% chance, 3 min 5 s to finish`."""
    cost = f", {duration(trial.seconds_to_finish)} to finish" if trial.seconds_to_finish else ""
    return f"{percent(trial.chance_of_winning or 0)} chance{cost}"


def no_doubts(results: Results) -> str | None:
    """When trials were pruned, and none of them is worth finishing."""
    chances = [one.chance_of_winning for one in results.trials if one.chance_of_winning is not None]
    if results.could_still_win or not chances:
        return None
    return f"No pruned trial is worth finishing: the best chance of winning is {percent(max(chances))}."


def doubts(results: Results, program: str = "sweep") -> tuple[str, str] | None:
    """The sentence that names the pruned trials which are worth finishing, and the command for them."""
    if not (trials := results.could_still_win):
        return None
    named = "; ".join(f"{trial.name} ({trial.id}, {outlook(trial)})" for trial in trials)
    return (
        f"{counted(len(trials), 'pruned trial')} could still have won: {named}. "
        f"To run {'it' if len(trials) == 1 else 'them'} to the end:",
        " && ".join(_finish_commands(results, program)),
    )


def _finish_commands(results: Results, program: str) -> Iterator[str]:
    for part in results.details.parts or (results,):
        if ids := [trial.id for trial in results.could_still_win if trial.sweep == part.name]:
            named = ids if results.details.parts else []
            yield " ".join([program, "finish", shlex.quote(str(part.dir)), *named])


def against_majority(results: Results) -> tuple[str, bool] | None:
    """For a classifier: the sentence, and whether the winner beats always answering the majority class."""
    share = None if results.details.parts else results.details.manifest.baselines.get("accuracy")
    accuracy = results.best.metrics.get("accuracy") if results.best else None
    if share is None or accuracy is None:
        return None
    beats = accuracy > share + 1e-9
    verb = "beats" if beats else "does not beat"
    return f"Its accuracy of {accuracy:.1%} {verb} the majority class, {share:.1%}.", beats


def edge_warnings(results: Results, effects: dict[str, Effect]) -> Iterator[tuple[str, str]]:
    """Each sentence with the option that acts on it."""
    for edge in edges(results, effects):
        value = show(results.best.point[edge.axis]) if results.best else ""
        yield (
            f"The winner's {edge.axis}, {value}, is at the {edge.side} end of its axis. To look further:",
            edge.option,
        )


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
    when = "" if rung == max(trial.details.status.rungs, default=rung) else "earlier on, "
    had = f"{when}its {'best ' * (objective.at == 'best')}{objective.metric} was {number(value)}"
    had += on_sample(trial.details.rung_rows)
    if needed is None:
        verdict = "which was too far behind the other trials"
    elif number(needed) == number(value) or objective.cost(value) <= objective.cost(needed):
        verdict = "and enough other trials were as good"
    else:
        verdict = (
            f"and it needed {number(needed)} or {'less' if objective.mode == 'min' else 'more'} to go on"
        )
    return f"Stopped at {trial.progress:.0%} of its schedule: {had}, {verdict}."
