"""`sweep report`: writes the HTML page where nothing is lost by that."""

from pathlib import Path

from ..core.errors import InputError, Problem
from ..own.dashboards import report
from ..results import Results
from ..store.outputs import check_file, write_file


def write_report(results: Results, output: Path | None) -> Path:
    """By default into the sweep folder, and for several sweeps into the working folder. Raises InputError."""
    output = output or (Path() if results.details.parts else results.dir) / "report.html"
    check_file(output, report.REPORT_MARK)
    write_file(output, report.render_report(results), report.REPORT_MARK)
    return output


def check_serving(serve: bool, port: int | None, is_for_a_file: bool) -> None:
    """Raises InputError for options that do not go together."""
    if serve and is_for_a_file:
        raise InputError(
            Problem("a live page shows one sweep, and writes no file", "Give one folder, and no output.")
        )
    if port is not None and not serve:
        raise InputError(Problem("a port is given, but no page is served", "Add `--serve`."))
