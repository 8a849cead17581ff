"""`sweep report`: writes the HTML page where nothing is lost by that."""

from pathlib import Path

from ..core.own_packages import report_page
from ..results import Results
from ..store.outputs import check_file, write_file


def write_report(results: Results, output: Path | None) -> Path:
    """By default into the sweep folder, and for several sweeps into the working folder. Raises InputError."""
    page, output = report_page(), output or (Path() if results._parts else results.dir) / "report.html"
    check_file(output, page.REPORT_MARK)
    write_file(output, page.render_report(results), page.REPORT_MARK)
    return output
