"""Reads files of recorded learning curves, for `sweep replay`."""

import codecs
import csv
import gzip
import io
import math
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..core.curve import Report
from ..core.errors import InputError, Problem

_COLUMNS = ("task", "config_id", "step", "max_step", "mode", "value", "cost")
_FORM = f"A curve file is CSV, plain or gzipped, with the columns {', '.join(_COLUMNS)}."
METRIC = "value"


@dataclass
class Run:
    mode: str
    points: list[tuple[Report, float]] = field(default_factory=list)
    """Each evaluation, with the cost up to it."""


def read_curves(path: Path) -> dict[str, list[Run]]:
    """The runs of each task. Raises InputError."""
    text = _text(path)
    header = text.partition("\n")[0]
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=max(",;\t", key=header.count))
    tasks: defaultdict[str, dict[str, Run]] = defaultdict(dict)
    try:
        names = [name.strip().lower() for name in next(rows, [])]
        if missing := [name for name in _COLUMNS if name not in names]:
            raise ValueError(f"the column `{missing[0]}` is missing")
        places = [names.index(name) for name in _COLUMNS]
        for row in (row for row in rows if any(cell.strip() for cell in row)):
            if len(row) != len(names):
                raise ValueError(f"the row has {len(row)} fields, and the header {len(names)}")
            task, config, step, last, mode, value, cost = (row[place].strip() for place in places)
            if (mode := mode.lower()) not in ("min", "max"):
                raise ValueError(f"mode is `{mode}`, and should be min or max")
            if mode != next(iter(tasks[task].values()), Run(mode)).mode:
                raise ValueError(f"the task {task} has both modes")
            report = Report(
                int(_amount("step", step)), int(_amount("max_step", last)), {METRIC: _number(value)}
            )
            tasks[task].setdefault(config, Run(mode)).points.append((report, _amount("cost", cost)))
    except (ValueError, csv.Error) as error:
        raise InputError(Problem(str(error), _FORM, place=f"{path}:{max(1, rows.line_num)}")) from None
    if not tasks:
        raise InputError(Problem(f"{path} has no rows", _FORM))
    for run in (run for runs in tasks.values() for run in runs.values()):
        run.points.sort(key=lambda point: point[0].step)
    return {task: list(runs.values()) for task, runs in tasks.items()}


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        data = gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            Problem(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}", _FORM)
        ) from None
    is_wide = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace").lstrip()


def _number(text: str) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        raise ValueError(f"`{text[:40]}` is not a number") from None


def _amount(name: str, text: str) -> float:
    if not 0 <= (number := _number(text)) < math.inf:
        raise ValueError(f"{name} is `{text}`, and should be 0 or more")
    return number
