"""`sweep report`: one HTML file that works offline.

The answer and the ranking are HTML, from `page.html`. The scripts in `scripts/` add the filters and the
plots, from the JSON that `data.py` makes. They use Plotly and DataTables, which are copied into the file.
"""

import functools
import importlib.util
import re
from pathlib import Path

import jinja2

from sweeps.results import Results, setting_name
from sweeps.results.confirmation import stored_verdict
from sweeps.results.effects import effects
from sweeps.results.insights import own_verdict, share_saved

from .. import answer, verdict
from ..terminal import duration, sample_note
from . import tables
from .axes import axes_of
from .data import page_data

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
    ),
)
"""They are joined into one module in this order, and the first three define what the others use."""


def render_report(results: Results) -> str:
    found, own, confirmed = effects(results), own_verdict(results), stored_verdict(results)
    axes, overturned, reasons = axes_of(results), answer.overturned(results), answer.reasons(results)
    return _template().render(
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
        columns=tables.ranking(results, axes, reasons),
        mattered=tables.what_mattered(results, axes, found),
        failures=tables.failures(results),
        data=page_data(results, axes, found, reasons),
        plotly=_library("plotly", "package_data/plotly.min.js"),
        datatables=_library("itables", "html/dt_bundle.js"),
        styles=_library("itables", "html/dt_bundle.css") + (_HERE / "page.css").read_text(encoding="utf-8"),
        scripts="\n".join((_HERE / f"scripts/{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS),
    )


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_HERE), autoescape=True, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.get_template("page.html")


def _library(package: str, file: str) -> str:
    """Only the package's file is needed, and not its slow import. `<!--` would confuse the HTML parser."""
    spec = importlib.util.find_spec(package)
    assert spec and spec.origin
    return (Path(spec.origin).parent / file).read_text(encoding="utf-8").replace("<!--", r"\x3C!--")
