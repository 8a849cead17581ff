"""The ranking of a sweep, as a table or as CSV, and what to type next."""

import shlex
import sys
from collections import Counter

from sweeps.results import Results, show

from .terminal import STYLES, console, duration, number, table

_MAX_ERRORS = 3


def print_ranking(results: Results, limit: int | None = None) -> None:
    out = console()
    axes = list(dict.fromkeys(name for trial in results.trials for name in trial.point))
    ranking = table("#", "trial", *axes, results.objective.metric, "state", "time")
    for place, trial in enumerate(results.trials[:limit], 1):
        is_final = trial.state == "completed"
        score = number(trial.score)
        ranking.add_row(
            str(place) if is_final else "",
            trial.id,
            *(show(trial.point[name]) if name in trial.point else "" for name in axes),
            score if is_final or not score else f"({score})",
            trial.outcome,
            duration(trial.seconds) if trial.seconds else "",
            style="bold green" if trial is results.best else None if is_final else STYLES.get(trial.state),
        )
    out.print()
    out.print(ranking)
    if len(results.trials) > ranking.row_count:
        out.print(f"... and {len(results.trials) - ranking.row_count} more.")
    states = Counter(trial.state for trial in results.trials)
    lines = ["", f"{', '.join(f'{count} {state}' for state, count in states.items()) or 'No trials yet'}."]
    if any(trial.score is not None and trial.state != "completed" for trial in results.trials):
        lines[-1] += " A score in brackets is from part of the schedule."
    errors = {trial.error.splitlines()[0]: trial for trial in results.trials if trial.error}
    failures = [trial for trial in errors.values() if trial.state == "failed"]
    lines += [f"Trial {trial.id} failed: {trial.error}" for trial in failures[:_MAX_ERRORS]]
    if best := results.best:
        lines.append(
            f"Best: {best.name}, with {results.objective.metric} {number(best.score)} (trial {best.id})."
        )
    elif all(trial.is_finished for trial in results.trials):
        lines.append("No trial completed.")
    out.print("\n".join([*lines, *results.notes]), soft_wrap=True)


def print_next_steps(results: Results, program: str) -> None:
    folder = shlex.quote(str(results.dir))
    steps = {f"{program} ui {folder}": "compare the trials in MLflow"}
    if best := results.best:
        steps[f"{program} logs {folder} {best.id}"] = "the best trial's log"
        steps[f"ls {shlex.quote(str(results.dir / best.dir.parent.name / best.id))}"] = "its files"
    steps[f"{program} results {folder} --csv"] = "every trial with its metrics"
    lines = [f"  {command.ljust(max(map(len, steps)))}  # {purpose}" for command, purpose in steps.items()]
    if any(trial.state == "failed" for trial in results.trials):
        lines.append("To try the failed trials again, add `--retry-failed` to the command.")
    console().print("\n".join(["", "Next:", *lines]), soft_wrap=True)


def print_csv(results: Results) -> None:
    results.to_pandas().convert_dtypes().to_csv(sys.stdout, index=False, lineterminator="\n")
