"""The ranking as a table to paste: in Markdown, in LaTeX, and in HTML for a notebook."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from sweeps.results import Results, TrialResult, averaged_axes, repeat_noun, settings_in, show
from sweeps.results.insights import differing_settings, settings_of

from .answer import state_counts
from .terminal import as_final, harmless, number, score_text
from .verdict import span

_NOTEBOOK_ROWS = 20
_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]<>|~&$!#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)|(?<=www)\.|@")
_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class _Table:
    """Plain text, each cell on one line."""

    headers: list[str]
    rows: list[list[str]]
    bold: int | None
    """The column of the first row that has the winner's score."""


def _table(results: Results) -> _Table:
    """A row for each setting. With repeats it has their mean, and otherwise the one trial's score."""
    objective, compared, averaged = results.objective, results.settings, averaged_axes(results)
    axes = [name for name in differing_settings(results) if not (compared and name in averaged)]
    further = [one.metric for one in objective.also]
    leading = ["#", *["sweep"] * bool(results.details.parts), *axes]
    scores = (
        [f"mean {objective.metric}", "95% interval", f"{repeat_noun(averaged)}s"]
        if compared
        else [objective.metric]
    )
    rows = []
    for place, setting in enumerate(settings_in(results)):
        trial = (setting.completed or setting.trials)[0]
        values, own = settings_of(trial), [as_final(trial, score_text(trial))]
        if compared:
            one = compared[place]
            own = [
                number(one["mean"]),
                span(one["interval"]),
                f"{len(one['scores'])} of {len(setting.trials)}",
            ]
        rows.append(
            [
                str(place + 1) * setting.can_win,
                *[trial.sweep] * bool(results.details.parts),
                *(show(values[name]) if name in values else "" for name in axes),
                *own,
                *(number(setting.metrics.get(name)) for name in further),
                _state(trial),
            ]
        )
    lines = [[_one_line(cell) for cell in row] for row in ([*leading, *scores, *further, "state"], *rows)]
    return _Table(lines[0], lines[1:], len(leading) if results.best else None)


def _state(trial: TrialResult) -> str:
    if trial.broken:
        return f"breaks {' and '.join(trial.broken)}"
    return "dropped" if trial.details.dropped else trial.outcome + ", on the front" * trial.is_on_front


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))


def _cells(table: _Table, escape: Callable[[str], str], bold: str) -> list[list[str]]:
    """The headers and then the rows. `bold` is the markup around the winner's score, which is its `%s`."""
    lines = [list(map(escape, row)) for row in (table.headers, *table.rows)]
    if table.bold is not None:
        lines[1][table.bold] = bold % lines[1][table.bold]
    return lines


def as_markdown(results: Results) -> str:
    """A table in GitHub's dialect."""
    headers, *rows = _cells(_table(results), lambda text: _MARKDOWN_SIGNS.sub(r"\\\g<0>", text), "**%s**")
    return "\n".join(f"| {' | '.join(row)} |" for row in (headers, ["---"] * len(headers), *rows))


def as_latex(results: Results) -> str:
    """A `tabular` that needs no package."""
    cells = _cells(
        _table(results), lambda text: text.translate(_LATEX_SIGNS).replace("--", "-{}-"), r"\textbf{%s}"
    )
    headers, *rows = (" & ".join(row) + r" \\" for row in cells)
    lines = [rf"\begin{{tabular}}{{{'l' * len(cells[0])}}}", r"\hline", headers, r"\hline", *rows, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def as_html(results: Results) -> str:
    """The top of the ranking. The classes keep a notebook from reading `$` as mathematics."""
    headers, *rows = _cells(_table(results), html.escape, "<strong>%s</strong>")
    counts = ", ".join(f"{count} {state}" for state, count in state_counts(results).items())
    cut = f" The best {_NOTEBOOK_ROWS} are shown." * (len(rows) > _NOTEBOOK_ROWS)
    caption = html.escape(f"Sweep {results.name}, ranked by {results.objective}: {counts}.{cut}")
    lines = [f"<tr><th>{'</th><th>'.join(headers)}</th></tr>"]
    lines += [f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows[:_NOTEBOOK_ROWS]]
    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{caption}</caption>{"".join(lines)}</table>'
    )
