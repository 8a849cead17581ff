"""`sweep report`: one HTML file that works offline."""

import functools
import importlib.util
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import jinja2

from sweeps.results import Results, TrialResult, show
from sweeps.results.insights import evidence, is_number, share_saved

from .. import answer, verdict
from ..terminal import duration, number
from .figures import figures

REPORT_MARK = re.compile(rb"\A<!doctype html>(?:\s*<(?:html|head|meta)[^>]*>)+\s*<title>Sweep ")
"""How every report starts, also those of earlier releases."""
_MAX_FAILURES = 30


def render_report(results: Results) -> str:
    axes = list(dict.fromkeys(name for trial in results.trials for name in trial.point))
    compared, doubted = evidence(results), {trial.id for trial in results.could_still_win}
    failures: defaultdict[str, list[TrialResult]] = defaultdict(list)
    for trial in (trial for trial in results.trials if trial.error):
        failures[(trial.error or "").partition("\n")[0]].append(trial)
    return _template().render(
        results=results,
        best=results.best,
        answer=answer,
        states=Counter(trial.state for trial in results.trials),
        saved=share_saved(results.trials),
        device_time=duration(sum(trial.seconds * trial._ranks for trial in results.trials)),
        comparison=compared and {"headers": verdict.HEADERS, "rows": verdict.rows(compared)[:10]},
        axes=axes,
        rows=[_row(trial, axes, trial.id in doubted) for trial in results.trials],
        failures=list(failures.values())[:_MAX_FAILURES],
        figures=figures(results, axes),
        number=number,
        plotly=_plotly(),
    )


def _row(trial: TrialResult, axes: list[str], could_win: bool) -> dict[str, Any]:
    """Each value as it is shown, and as it sorts."""
    values = [trial.point.get(name, "") for name in axes]
    why = f"breaks {'; '.join(trial.broken)}" if trial.broken else ""
    if (pruned := trial.pruned) is not None:
        cut = "" if pruned["cut"] is None else f", cut {number(pruned['cut'])}"
        why = f"{number(pruned['value'])} at {pruned['rung']}%{cut}{'; could still have won' * could_win}"
    cells = [(show(value), value if is_number(value) else show(value)) for value in values]
    return {"trial": trial, "cells": cells, "why": why, "time": duration(trial.seconds)}


@functools.cache
def _template() -> jinja2.Template:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")


def _plotly() -> str:
    """The figures are plain JSON, so only the package's script is needed, and not its slow import."""
    spec = importlib.util.find_spec("plotly")
    assert spec and spec.origin
    return (Path(spec.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
