"""The ranking of a sweep, as a table or as CSV, and what to type next."""

import csv
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from sweeps.results import (
    Results,
    TrialResult,
    TrialState,
    can_win,
    counted,
    has_repeats,
    setting_name,
    show,
    table_rows,
    was_never_run,
)
from sweeps.results.confirmation import stored_verdict
from sweeps.results.insights import differing_settings, own_verdict, settings_of

from .answer import (
    against_majority,
    doubts,
    evaluated,
    front,
    held_out,
    named_score,
    no_doubts,
    no_winner,
    places,
    state_counts,
    tie,
)
from .terminal import (
    STYLES,
    as_final,
    console,
    duration,
    harmless,
    number,
    print_lines,
    sample_note,
    score_text,
    table,
)
from .verdict import print_verdict

_MAX_ERRORS = 3
_WORTH_CLEANING = 100e6


def _columns(results: Results) -> list[tuple[str, Callable[[TrialResult], str]]]:
    """Each header, with what a trial shows under it."""
    objective, trials = results.objective, results.trials

    def setting(name: str) -> Callable[[TrialResult], str]:
        return lambda trial: show(values[name]) if name in (values := settings_of(trial)) else ""

    def further(name: str) -> Callable[[TrialResult], str]:
        return lambda trial: as_final(trial, number(trial.metrics.get(name)))

    def mean(trial: TrialResult) -> str:
        text = number(trial.mean) * (trial.state == TrialState.COMPLETED)
        return f"({text})" if text and trial.details.dropped else text

    optional: list[tuple[object, str, Callable[[TrialResult], str]]] = [
        (has_repeats(results), "mean", mean),
        (
            objective.at == "best",
            "at step",
            lambda one: "" if one.score_step is None else str(one.score_step),
        ),
        (objective.also, "front", lambda one: "*" * one.is_on_front),
        (True, "state", lambda one: one.outcome + ", added" * one.is_added),
        (True, "time", lambda one: duration(one.seconds) if one.seconds else ""),
        (any(one.broken for one in trials), "breaks", lambda one: "; ".join(one.broken)),
    ]
    return [
        *([("sweep", attrgetter("sweep"))] if results.details.parts else []),
        ("trial", lambda one: one.id),
        *((name, setting(name)) for name in differing_settings(results)),
        (objective.metric, lambda one: as_final(one, score_text(one))),
        *((one.metric, further(one.metric)) for one in objective.also),
        *((header, cell) for is_shown, header, cell in optional if is_shown),
    ]


def print_ranking(results: Results, limit: int | None = None, program: str = "sweep") -> None:
    out, columns, best = console(), _columns(results), results.best
    ranking = table(["#", *(header for header, _ in columns)])
    listed = [
        pair for pair in zip(places(results), results.trials, strict=True) if not was_never_run(pair[1])
    ]
    for place, trial in listed[:limit]:
        has_place = can_win(trial)
        style = None if has_place else "dim" if trial.broken else STYLES.get(trial.state)
        cells = (cell(trial) for _, cell in columns)
        ranking.add_row(
            str(place) if has_place else "", *cells, style="bold green" if trial is best else style
        )
    out.print("", ranking)
    if len(listed) > ranking.row_count:
        out.print(f"... and {len(listed) - ranking.row_count} more.")
    states = state_counts(results)
    lines = ["", f"{', '.join(f'{count} {state}' for state, count in states.items()) or 'No trials yet'}."]
    if any(trial.score is not None and trial.state != TrialState.COMPLETED for trial in results.trials):
        lines[-1] += " A score in brackets is from part of the schedule."
    if any(trial.mean is not None and trial.details.dropped for trial in results.trials):
        lines[-1] += " A mean in brackets is over part of the repeats."
    lines += filter(None, [sample_note(results.trials[:limit])])
    waits = Counter(trial.waiting_for for trial in results.trials if trial.waiting_for)
    lines += [f"{count} waiting for {reason}." for reason, count in waits.items()]
    errors = {trial.error.splitlines()[0]: trial for trial in results.trials if trial.error}
    failures = [trial for trial in errors.values() if trial.state == TrialState.FAILED]
    lines += [f"Trial {trial.id} failed: {trial.error}" for trial in failures[:_MAX_ERRORS]]
    if best:
        where = f" of {best.sweep}" if results.details.parts else ""
        name, score = setting_name(results, best), named_score(results, best)
        lines.append(f"Best: {name}, with {score} (trial {best.id}{where}).")
        lines += filter(None, (*held_out(results), tie(results), front(results)))
        if (compared := against_majority(results)) and not compared[1]:
            lines.append(compared[0])
        if doubted := doubts(results, program):
            lines.append("\n  ".join(doubted))
        lines += filter(None, [no_doubts(results)])
    elif nearest := no_winner(results):
        lines.append(nearest)
    elif all(trial.is_finished for trial in results.trials):
        lines.append("No trial completed.")
    out.print("\n".join([*lines, *results.notes]), soft_wrap=True)
    if verdict := own_verdict(results):
        print_verdict(verdict, limit, results)
    if verdict := stored_verdict(results):
        print_verdict(verdict, limit)


def print_next_steps(results: Results, program: str, losers_bytes: int = 0) -> None:
    """`losers_bytes` is what `sweep clean` would free."""
    folder = shlex.quote(str(results.dir))
    steps = {f"{program} ui {folder}": "compare the trials in MLflow"}
    steps[f"{program} report {folder}"] = "filter, compare and plot the trials, in one HTML file"
    if results.best:
        steps[f"{program} confirm {folder}"] = "is the win real? Reruns the best on fresh seeds"
        if results.details.manifest.is_built_in:
            steps[f"{program} evaluate {folder}"] = "the best trial's score on the test split"
        steps[f"{program} export {folder}"] = "the best trial's model"
    steps[f"{program} logs {folder}"] = "what the best trial printed"
    if losers_bytes >= _WORTH_CLEANING:
        steps[f"{program} clean {folder}"] = f"the losers' weights take {decimal(losers_bytes)}"
    lines = [f"  {command.ljust(max(map(len, steps)))}  # {purpose}" for command, purpose in steps.items()]
    if any(trial.state == TrialState.FAILED for trial in results.trials):
        lines.append("To try the failed trials again, add `--retry-failed` to the command.")
    console().print("\n".join(["", "Next:", *lines]), soft_wrap=True)


def print_evaluation(evaluation: dict[str, Any]) -> None:
    """Prints what `Sweep.evaluate` returns."""
    dev = evaluation["dev_metrics"]
    rows = [(name, number(value), number(dev.get(name))) for name, value in evaluation["metrics"].items()]
    console().print(table(("metric", f"{evaluation['rows']} held-out rows", "dev rows"), rows))
    print_lines("", evaluated(evaluation), *evaluation["notes"])


def print_cleaning(cleaning: dict[str, Any], folder: Path, program: str) -> None:
    """Prints what `Sweep.clean` returns."""
    if not (trials := cleaning["trials"]):
        print_lines("No trial that has lost has any weights to delete.")
        return
    rows = [(one["id"], one["name"], str(len(one["files"])), decimal(one["bytes"])) for one in trials]
    console().print(table(("trial", "setting", "files", "size"), rows))
    weights = f"the weights of {counted(len(trials), 'trial')}"
    if cleaning["is_deleted"]:
        print_lines("", f"Deleted {weights}, which frees {decimal(cleaning['bytes'])}.")
    else:
        command = f"{program} clean {shlex.quote(str(folder))} --yes"
        print_lines("", f"To delete {weights}, and free {decimal(cleaning['bytes'])}:", f"  {command}")


def print_csv(results: Results) -> None:
    rows = table_rows(results)
    names = list(dict.fromkeys(name for row in rows for name in row))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows([map(_cell, names), *([_cell(row.get(name)) for name in names] for row in rows)])


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula, so that gets an apostrophe."""
    if isinstance(value, str):
        return harmless(
            f"'{value}" if re.match(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]", value) else value
        )
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return int(value)
    return show(value) if isinstance(value, list | dict) else value
