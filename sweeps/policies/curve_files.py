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

from ..core.errors import InputError, Problem
from ..core.scoring.curve import Report
from ..core.scoring.objective import Objective
from .recorded_run import RecordedRun

_COLUMNS = ("task", "config_id", "step", "max_step", "mode", "value", "cost")
_FORM = f"A curve file is CSV, plain or gzipped, with the columns {', '.join(_COLUMNS)}."
_METRIC, _SETTING = "value", "hp_"


@dataclass
class _Rows:
    """Of one run."""

    objective: Objective
    settings: dict[str, str]
    points: list[tuple[Report, float]] = field(default_factory=list)
    """Each evaluation, with the cost up to it."""

    def run(self) -> RecordedRun:
        return RecordedRun.of(sorted(self.points, key=lambda one: one[0].step), self.objective, self.settings)


def read_curves(path: Path) -> dict[str, list[RecordedRun]]:
    """The runs of each task. Raises InputError."""
    text = _text(path)
    header = text.partition("\n")[0]
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=max(",;\t", key=header.count))
    tasks: defaultdict[str, dict[str, _Rows]] = defaultdict(dict)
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
            objective, runs = Objective(_METRIC, "max" if mode == "max" else "min"), tasks[task]
            if config not in runs:
                runs[config] = _Rows(objective, _settings(names, row))
            if objective != next(iter(runs.values())).objective:
                raise ValueError(f"the task {task} has both modes")
            report = Report(
                int(_amount("step", step)), int(_amount("max_step", last)), {_METRIC: _number(value)}
            )
            runs[config].points.append((report, _amount("cost", cost)))
    except (ValueError, csv.Error) as error:
        raise InputError(Problem(str(error), _FORM, place=f"{path}:{max(1, rows.line_num)}")) from None
    if not tasks:
        raise InputError(Problem(f"{path} has no rows", _FORM))
    return {task: [rows.run() for rows in runs.values()] for task, runs in tasks.items()}


def _settings(names: list[str], row: list[str]) -> dict[str, str]:
    cells = zip(names, row, strict=True)
    return {name.removeprefix(_SETTING): cell for name, cell in cells if name.startswith(_SETTING)}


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
