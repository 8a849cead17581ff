"""Renders the report, which is one HTML file that works offline.

The answer and the ranking are HTML, from `body.html`. The scripts in `scripts/` add the filters and the
plots, from the JSON that `data.py` makes. They use Plotly and DataTables, which are copied into the file.
"""

import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

import jinja2

from sweeps.results import Results, setting_name
from sweeps.results.confirmation import stored_verdict
from sweeps.results.effects import effects
from sweeps.results.insights import own_verdict, share_saved

from .. import answer, verdict
from ..terminal import duration, sample_note
from . import tables
from .axes import axes_of
from .data import Details, page_data

REPORT_MARK = re.compile(rb"\A<!doctype html>(?:\s*<(?:html|head|meta)[^>]*>)+\s*<title>Sweep ")
"""How every report starts, also those of earlier releases."""

_HERE = Path(__file__).parent
_SCRIPTS = (
    *("view", "elements", "plotting"),
    *(
        "ranking",
        "filters",
        "comparison",
        "answers",
        "curves",
        "scores",
        "heat_maps",
        "parallel",
        "timeline",
        "trial",
        "live",
    ),
)
"""They are joined into one module in this order, and the first three define what the others use."""


def render_report(
    results: Results, parts: dict[str, Any] | None = None, pulse: dict[str, Any] | None = None
) -> str:
    """The whole page. A live one comes with its `parts`, and its `pulse`, which says what is running."""
    return _template("page.html").render(
        name=results.name,
        **parts or render_parts(results, Details()),
        pulse=pulse,
        plotly=_library("plotly", "package_data/plotly.min.js"),
        datatables=_library("itables", "html/dt_bundle.js"),
        styles=_library("itables", "html/dt_bundle.css") + (_HERE / "page.css").read_text(encoding="utf-8"),
        scripts="\n".join((_HERE / f"scripts/{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS),
    )


def render_parts(results: Results, details: Details) -> dict[str, Any]:
    """What depends on the results: the `html` of the page's body, and the `data` for its scripts."""
    found, own, confirmed = effects(results), own_verdict(results), stored_verdict(results)
    axes, overturned, reasons = axes_of(results), answer.overturned(results), answer.reasons(results)
    data, columns = page_data(results, axes, found, reasons, details), tables.ranking(results, axes, reasons)
    html = _template("body.html").render(
        results=results,
        best=results.best,
        answer=answer,
        name_of=functools.partial(setting_name, results),
        states=answer.state_counts(results),
        sample_note=sample_note(results.trials),
        has_sample=any(trial.details.rung_rows for trial in results.trials),
        saved=share_saved(results.trials),
        device_time=duration(sum(trial.seconds * trial.details.ranks for trial in results.trials)),
        overturned=overturned,
        edge_warnings=[] if overturned else list(answer.edge_warnings(results, found)),
        settings=own and verdict.settings_table(results, own["repeat"]),
        confirmed=confirmed and verdict.verdict_table(confirmed),
        columns=columns,
        mattered=tables.what_mattered(results, axes, found),
        failures=tables.failures(results),
        rows=tables.rows(columns, data["trials"]),
        runs=[
            (part.name, run)
            for part in results.details.parts or (results,)
            for run in part.details.manifest.runs
        ],
    )
    return {"html": html, "data": data}


@functools.cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template(name)


def _library(package: str, file: str) -> str:
    """Only the package's file is needed, and not its slow import. `<!--` would confuse the HTML parser."""
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return (Path(spec.origin).parent / file).read_text(encoding="utf-8").replace("<!--", r"\x3C!--")
