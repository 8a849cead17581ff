"""The answer to a sweep in sentences: who won, whether to believe it, and why each other trial did not."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator
from typing import Any

from sweeps.results import (
    Results,
    TrialResult,
    TrialState,
    averaged_axes,
    counted,
    counted_repeats,
    on_sample,
    repeat_noun,
    setting_name,
    setting_of,
    settings_in,
    show,
    was_never_run,
)
from sweeps.results.confirmation import confirmed_instead
from sweeps.results.edges import edges
from sweeps.results.effects import Effect
from sweeps.results.held_out import evaluations_of
from sweeps.results.insights import evidence, own_verdict

from .terminal import duration, number, percent
from .verdict import conclusion, span, why_dropped

_MAX_NAMED = 10
_LONGEST_CAUSE = 400
_EXCEPTION = re.compile(r"(?m)^\s*(?:\[rank\d+\]: )?([\w.]*(?:Error|Exception)\b.*)")


def named_score(results: Results, trial: TrialResult) -> str:
    """Such as `loss 0.31`, under `at: best` with its step, or `a mean loss of 0.31 over 5 seeds`."""
    if trial.mean is not None:
        count = sum(one.state == TrialState.COMPLETED for one in _repeats_of(results, trial))
        repeats = counted_repeats(count, averaged_axes(results))
        return f"a mean {results.objective.metric} of {number(trial.mean)} over {repeats}"
    has_step = results.objective.at == "best" and trial.score_step is not None
    return f"{results.objective.metric} {number(trial.score)}{f' at step {trial.score_step}' * has_step}"


def _repeats_of(results: Results, trial: TrialResult) -> list[TrialResult]:
    own = setting_of(trial, results.objective)
    return [
        one for one in results.trials if (one.sweep, setting_of(one, results.objective)) == (trial.sweep, own)
    ]


def places(results: Results) -> list[int]:
    """Each trial's place in the ranking, which the repeats of a setting share."""
    seen: dict[tuple[str, str], int] = {}
    return [
        seen.setdefault((one.sweep, setting_of(one, results.objective)), len(seen) + 1)
        for one in results.trials
    ]


def state_counts(results: Results) -> Counter[str]:
    """How many trials are in each state. Those that a race has kept from running are counted apart."""
    return Counter("dropped" if was_never_run(one) else one.state for one in results.trials)


def held_out(results: Results) -> list[str]:
    """A sentence for each score of the winner that `sweep evaluate` has stored."""
    return list(map(evaluated, evaluations_of(results, results.best))) if results.best else []


def evaluated(evaluation: dict[str, Any]) -> str:
    """The sentence for what `sweep evaluate --json` prints."""
    name, data = evaluation["metric"], evaluation["data"] or "the test split"
    if evaluation["score"] is None:
        return f"On {data}, trial {evaluation['trial']} has no value of {name}."
    return (
        f"On {data}, trial {evaluation['trial']} has {name} {number(evaluation['score'])}, "
        f"against {number(evaluation['dev_score'])} on its dev rows."
    )


def _listed(results: Results, trials: list[TrialResult]) -> str:
    names = [f"{setting_name(results, trial)} ({trial.id})" for trial in trials[:_MAX_NAMED]]
    return "; ".join(names + [f"and {len(trials) - _MAX_NAMED} more"] * (len(trials) > _MAX_NAMED))


def tie(results: Results) -> str | None:
    if not (tied := results.tied):
        return None
    return f"It is an exact tie in {results.objective.metric} with {_listed(results, tied)}."


def no_winner(results: Results) -> str | None:
    """When trials have completed, and none meets the requirements."""
    if not (nearest := results.nearest):
        return None
    return (
        f"No trial meets the requirements. The nearest is {setting_name(results, nearest)}, with "
        f"{named_score(results, nearest)} (trial {nearest.id}), which breaks {' and '.join(nearest.broken)}."
    )


def front(results: Results) -> str | None:
    if not results.pareto_front:
        return None
    trials = [
        one.completed[0] for one in settings_in(results) if one.completed and one.completed[0].is_on_front
    ]
    count = counted(len(trials), "trial" if len(trials) == len(results.pareto_front) else "setting")
    metrics = " and ".join(one.metric for one in (results.objective, *results.objective.also))
    return f"The Pareto front of {metrics} has {count}: {_listed(results, trials)}."


def margin(results: Results) -> str:
    """The winner's lead over the runner-up. Of repeats, that between their means on those that both have."""
    if tied := tie(results):
        return tied
    best, *rivals = (one for one in settings_in(results) if one.can_win)
    if not rivals:
        return (
            f"No other setting ran to its end{' and met the requirements' * bool(results.objective.require)}."
        )
    name, lead, paired = setting_name(results, rivals[0].completed[0]), rivals[0].costs[0] - best.costs[0], ""
    if (verdict := own_verdict(results)) and (second := verdict["finalists"][1])["behind"] is not None:
        lead, repeats = second["behind"], counted(len(second["scores"]), verdict["repeat"])
        interval = f", with a 95% interval of {span(second['behind_interval'])}" * bool(
            second["behind_interval"]
        )
        paired = f", on the mean of {repeats}{interval}"
    if lead <= 0:
        return f"{name} scores {number(rivals[0].score)}{', the same' * (not lead)}."
    return f"It is {number(lead)} ahead of the runner-up, {name}{paired}."


def noise(results: Results) -> tuple[str, str | None]:
    """Whether the win is beyond noise, and the command that would find out."""
    if not results.details.parts and (verdict := evidence(results)):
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
    plural = best.mean is not None and "seed" in best.point
    seeds = f"seed{'s' * plural}"
    verbs = ["finish"] * (other.state != TrialState.COMPLETED) + ["export"]
    return (
        other,
        f"On the sweep's own {seeds} {setting_name(results, best)} came first, with "
        f"{named_score(results, best)}, and the ranking below is of {'those' if plural else 'that'} {seeds}. "
        "For the confirmed winner's model:",
        " && ".join(f"sweep {verb} {folder} {other.id}" for verb in verbs),
    )


def outlook(results: Results, trial: TrialResult) -> str:
    """What finishing a trial's setting may bring and will cost, such as `7% chance, 3 min to finish`."""
    seconds = sum(one.seconds_to_finish or 0 for one in _repeats_of(results, trial))
    cost = f", {duration(seconds)} to finish" if seconds else ""
    return f"{percent(trial.chance_of_winning or 0)} chance{cost}"


def no_doubts(results: Results) -> str | None:
    """When trials were pruned, and none of them is worth finishing."""
    lost = [one for one in results.trials if one.chance_of_winning is not None]
    if results.could_still_win or not lost:
        return None
    chance = percent(max(one.chance_of_winning or 0 for one in lost))
    return f"No {_lost_noun(lost)} is worth finishing: the best chance of winning is {chance}."


def _lost_noun(trials: list[TrialResult]) -> str:
    return "dropped setting" if all(one.details.dropped for one in trials) else "pruned trial"


def doubts(results: Results, program: str = "sweep") -> tuple[str, str] | None:
    """The sentence that names the pruned trials which are worth finishing, and the command for them."""
    if not (trials := results.could_still_win):
        return None
    named = "; ".join(f"{setting_name(results, one)} ({one.id}, {outlook(results, one)})" for one in trials)
    return (
        f"{counted(len(trials), _lost_noun(trials))} could still have won: {named}. "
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
    accuracy = settings_in(results)[0].metrics.get("accuracy") if results.best else None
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


def reasons(results: Results) -> list[str]:
    """For each trial, why it stopped or cannot win. Empty for one that completed and may."""
    repeat, settings = (
        repeat_noun(averaged_axes(results)),
        zip(settings_in(results), results.settings, strict=False),
    )
    dropped = {
        (trial.sweep, trial.id): f"Its setting was dropped: {why_dropped(described['dropped'], repeat)}."
        for setting, described in settings
        for trial in setting.trials
        if described["dropped"]
    }
    return [
        " ".join(filter(None, (_reason(results, one), dropped.get((one.sweep, one.id)))))
        for one in results.trials
    ]


def _reason(results: Results, trial: TrialResult) -> str:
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
