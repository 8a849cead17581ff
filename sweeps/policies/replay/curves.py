"""Reads recorded learning curves for `sweep replay`, from a CSV file or a sweep folder."""

import csv
import gzip
import io
import math
import zlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import webencodings

from ...core.errors import InputError, Problem, counted
from ...core.scoring.curve import Report
from ...core.scoring.objective import Objective
from ...core.state import TrialState
from ...own.search_spaces import flatten
from ...store.folder import SweepFolder
from ...store.journal import Journal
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
    text: str = webencodings.decode(data, "utf-8")[0]
    return text.lstrip()


def _number(text: str) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        raise ValueError(f"`{text[:40]}` is not a number") from None


def _amount(name: str, text: str) -> float:
    if not 0 <= (number := _number(text)) < math.inf:
        raise ValueError(f"{name} is `{text}`, and should be 0 or more")
    return number


def read_sweep_folder(path: Path) -> list[RecordedRun]:
    """A sweep's trials that completed or diverged, with steps as their compute. Raises InputError."""
    folder = SweepFolder(path)
    if (manifest := folder.read_manifest()) is None:
        fix = "Give a folder that `sweep run` wrote, or a CSV file of curves."
        raise InputError(Problem(f"{path} is not a sweep folder", fix))
    objective, journal = manifest.objective, Journal(folder.journal)
    if journal.is_damaged:
        raise InputError(Problem(f"{folder.journal} is damaged", "Run the sweep again, which mends it."))
    stored = journal.trials
    trials = [stored[listed["id"]] for listed in manifest.trials if listed["id"] in stored]
    if pruned := sum(trial.status.pruned is not None for trial in trials):
        cause = f"pruning stopped {counted(pruned, 'trial')} of {path}, so the true winner is not known"
        raise InputError(Problem(cause, "Run the sweep again with `--set prune=none`, which completes them."))
    runs = []
    for trial in trials:
        if trial.status.state not in (TrialState.COMPLETED, TrialState.DIVERGED):
            continue
        reports, _ = (own := folder.trial(trial.definition.id)).read_reports()
        if not (reports and own.has_curve_of(trial.status)):
            cause = f"the curve of trial {trial.definition.id} is gone or damaged: {own.reports}"
            raise InputError(Problem(cause, "Replay a whole copy of the sweep folder."))
        points = [(report, float(report.step)) for report in reports]
        runs.append(
            RecordedRun.of(points, objective, flatten(trial.definition.params), trial.status.protected)
        )
    if not any(run.stages for run in runs):
        cause = f"no finished trial of {path} reported `{objective.metric}` at a known share of its schedule"
        raise InputError(
            Problem(cause, "Replay needs trials that evaluate before their end, and give a total.")
        )
    return runs
