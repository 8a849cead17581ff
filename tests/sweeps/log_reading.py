"""Reads a log's text as `sweep parse` does, and as a run does."""

from pathlib import Path

from sweeps.core.scoring.curve import Curve
from sweeps.core.scoring.objective import Objective
from sweeps.scripts.logs.clues import Clues
from sweeps.scripts.logs.merging import Merger
from sweeps.scripts.logs.reader import LogReader
from sweeps.scripts.logs.summary import parse_log


def parsed(text):
    Path("a.log").write_bytes(text.encode() if isinstance(text, str) else text)
    return parse_log(Path("a.log"))


def curve_of(text, metric="loss", total=None, epochs=None, clues=None, **reader):
    log, merger, curve = (
        LogReader(**reader, clues=Clues(epochs, **clues or {})),
        Merger(total, epochs, 0),
        Curve(Objective(metric, "min")),
    )
    for report in filter(
        None, (merger.report((0, ""), one) for one in (*log.feed(text.encode()), *log.close()))
    ):
        curve.add(report)
    return curve
