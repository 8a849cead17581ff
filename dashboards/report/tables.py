"""The report's tables that are written as HTML: the ranking, what mattered, and the failures."""

import functools
import html
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from sweeps.results import Results, TrialResult, TrialState, can_win, has_repeats, was_never_run
from sweeps.results.effects import Effect

from ..answer import cause, outlook, places
from ..terminal import as_final, duration, number, score_text
from .axes import Axis

Cell = tuple[str, tuple[float, float]]
"""Its text and its sort key: a group, whose order is never reversed, and a value within that."""

_EMPTY: Cell = "", (2, 0)
_MAX_FAILURES = 30
_EFFECTS = {
    Effect.LARGE: "large",
    Effect.SMALL: "small",
    Effect.UNCLEAR: "these trials cannot tell",
    Effect.UNTESTED: "too few trials to tell",
}


@dataclass(frozen=True)
class Column:
    header: str
    kind: str
    """Its CSS class."""
    cells: list[Cell]


def ranking(results: Results, axes: list[Axis], reasons: list[str]) -> list[Column]:
    objective, trials = results.objective, results.trials
    reason = dict(zip(map(id, trials), reasons, strict=True))

    def texts(header: str, kind: str, text: Callable[[TrialResult], str]) -> Column:
        own = list(map(text, trials))
        order = {one: place for place, one in enumerate(sorted(set(own)))}
        return Column(header, kind, [(one, (0, order[one])) if one else _EMPTY for one in own])

    def numbers(
        header: str, value: Callable[[TrialResult], float | None], text: Callable[[Any], str]
    ) -> Column:
        return Column(
            header, "number", [_EMPTY if one is None else (text(one), (0, one)) for one in map(value, trials)]
        )

    def further(name: str) -> Column:
        values = ((trial, trial.metrics.get(name)) for trial in trials)
        return Column(name, "number", [_score(trial, value, number(value)) for trial, value in values])

    def why(trial: TrialResult) -> str:
        is_hopeful = any(trial is one for one in results.could_still_win)
        return reason[id(trial)] + (
            f" It could still have won: {outlook(results, trial)}." if is_hopeful else ""
        )

    scores = [_score(one, one.score, score_text(one), one.sample_rows) for one in trials]
    numbered = enumerate(zip(places(results), trials, strict=True), 1)
    ranks: list[Cell] = [(str(place) * can_win(trial), (0, n)) for n, (place, trial) in numbered]
    optional = [
        (True, Column("#", "number", ranks)),
        (True, texts("trial", "id", lambda one: one.id)),
        (True, Column(objective.metric, "number", scores)),
        (
            has_repeats(results),
            numbers("mean", lambda one: one.mean if can_win(one) or one.broken else None, number),
        ),
        (objective.at == "best", numbers("at step", lambda one: one.score_step, str)),
        *((True, further(one.metric)) for one in objective.also),
        (objective.also, texts("Pareto front", "", lambda one: "yes" * one.is_on_front)),
        (
            True,
            texts(
                "state",
                "",
                lambda one: one.state + ", added" * one.is_added + ", dropped" * was_never_run(one),
            ),
        ),
        (results.details.parts, texts("sweep", "setting", lambda one: one.sweep)),
        *((True, _setting(axis)) for axis in axes),
        (True, numbers("time", lambda one: one.seconds or None, duration)),
        (
            any(map(why, trials)),
            texts("why it cannot win" if objective.require else "why it stopped", "why", why),
        ),
    ]
    return [column for is_shown, column in optional if is_shown]


def rows(columns: list[Column], trials: list[dict[str, Any]]) -> Markup:
    """The HTML of the ranking's rows, which a template is too slow for. `trials` are the page's data."""
    cells = [[_cell_html(column.kind, cell) for cell in column.cells] for column in columns]
    own = zip(trials, *cells, strict=True)
    return Markup(
        "\n".join(f'<tr class="{trial["kind"]}"><td></td>{"".join(row)}</tr>' for trial, *row in own)
    )


@functools.lru_cache(maxsize=2**16)
def _cell_html(kind: str, cell: Cell) -> str:
    text, (group, value) = html.escape(cell[0]), cell[1]
    title = f' title="{text}"' * (kind == "setting")
    if kind == "id":
        text = f'<button class="trial">{text}</button>'
    elif kind == "why":  # a browser may break a line after the hyphen of 2e-5
        text = "<div>" + re.sub(r"\S*-\S*", r'<span class="word">\g<0></span>', text) + "</div>"
    return f'<td data-order="{group} {value}"{title}>{text}</td>'


def _score(trial: TrialResult, value: float | None, text: str, sample_rows: int = 0) -> Cell:
    """Final scores are sorted first, then partial ones on the whole set, and then those of each sample."""
    if value is None or not math.isfinite(value):
        return _EMPTY
    group = 0 if trial.state == TrialState.COMPLETED else 2 - 1 / (1 + sample_rows)
    return as_final(trial, text), (group, value)


def _setting(axis: Axis) -> Column:
    cells = [
        _EMPTY if position is None else (label or "", (0, position))
        for label, position in zip(axis.labels, axis.positions, strict=True)
    ]
    return Column(axis.name, "number" if axis.is_numeric else "setting", cells)


def what_mattered(results: Results, axes: list[Axis], effects: dict[str, Effect]) -> dict[str, Any] | None:
    """For each axis its effect and the best trials' values; and the one that alone parts the first two."""
    own = places(results)
    best = [
        n for n, trial in enumerate(results.trials) if can_win(trial) and own[n - 1 : n] != own[n : n + 1]
    ]
    if not (effects and best):
        return None
    by_name, top = {axis.name: axis for axis in axes}, best[: min(max(3, max(own) // 10), 10)]
    rows = [(name, _EFFECTS[effect], _values(by_name[name], top)) for name, effect in effects.items()]
    second = best[:2][-1]
    parting = [name for name in effects if by_name[name].positions[0] != by_name[name].positions[second]]
    is_parted = len(parting) == 1 < len(effects) and not results.tied
    return {
        "rows": rows,
        "top": len(top),
        "unit": "setting" if has_repeats(results) else "trial",
        "parting": parting[0] if is_parted else None,
    }


def _values(axis: Axis, trials: list[int]) -> list[str]:
    """Words, each of which is to stay on one line."""
    own = sorted(
        {(position, axis.labels[n] or "") for n in trials if (position := axis.positions[n]) is not None}
    )
    if axis.ticks is None and len(own) > 2:
        return [own[0][1], "to", own[-1][1]]
    return [f"{label}," for _, label in own[:-1]] + [label for _, label in own[-1:]]


def failures(results: Results) -> list[tuple[str, list[int]]]:
    """Each cause with the places of its trials in the ranking. Causes that differ only in numbers are one."""
    groups: dict[tuple[str, str], dict[int, str]] = {}
    for place, trial in enumerate(results.trials):
        if trial.state in (TrialState.FAILED, TrialState.DIVERGED):
            text = cause(trial.error or "")
            groups.setdefault((trial.state, re.sub(r"[\d.]+", "", text)), {})[place] = text
    described = []
    for (state, _), own in groups.items():
        such_as = ", such as" if len({*own.values()}) > 1 else ""
        described.append((f"{len(own)} {state}{such_as}: {next(iter(own.values()))}", list(own)))
    return sorted(described, key=lambda group: -len(group[1]))[:_MAX_FAILURES]
