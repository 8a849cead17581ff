"""The layout of one trial's folder, and the file of its reports."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from ..core.evaluations import Sample
from ..core.scoring.curve import Report
from ..core.scoring.lessons import Lesson
from ..core.state import Checkpoint, Status

_REPORT = re.compile(rb'{"step": .*, "skipped": [^{]*(?:{"rows": \d+, "errors": {.*}})?(?:, "lessons": .*)?}')
"""Far quicker than parsing the line."""
_SELDOM = ("lessons", "keeps_best", "loaded_step", "is_summary", "sample")
"""Fields of a report that are written only where they are set."""


class TrialFolder:
    """The paths in a trial's folder, with the reading and writing of its reports."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.reports = path / "metrics.jsonl"
        self.artifacts = path / "artifacts"
        self.log_end = path / "log-end.txt"
        """The last lines of the logs with their secrets hidden, which only the run knows all of."""
        self.secret_fingerprints = path / "fingerprints.json"
        """By these, a later command knows the secrets that the trial was given."""
        self.cleaned = path / "cleaned.json"
        """It is there once `sweep clean` has deleted the trial's weights."""
        self.own_mlflow = path / "mlflow-stores"
        """Has a file store for each rank that has called MLflow itself."""
        self.output = path / "output"
        """A command's `${trial_dir}`. It is apart from our files, whose names a script may use too."""
        self.trusted_copies = path / "trusted-copies"
        """Has the last whole version of each small file that a script overwrites with its next checkpoint."""
        self.hidden_output = path / "output-0"
        """Holds `output` while a script starts that a hook is to resume."""

    def log(self, rank: int) -> Path:
        return self.path / f"rank-{rank}.log"

    def launcher_log(self, node: int) -> Path:
        return self.path / f"launcher-{node}.log"

    def seed(self, node: int) -> Path:
        """Has the seed that the script's global generators got there, at its start from step 0."""
        return self.path / f"seed-{node}.json"

    def trusted_checkpoints(self, node: int) -> Path:
        """Has the checksums of those of the script's own checkpoints that are known to be whole."""
        return self.path / f"trusted-checkpoints-{node}.json"

    def trusted_checkpoints_of_all(self) -> list[Path]:
        return list(self.path.glob("trusted-checkpoints-*.json"))

    def append_reports(self, reports: Iterable[Report]) -> None:
        self.path.mkdir(parents=True, exist_ok=True)  # it may have been deleted under a running trial
        with self.reports.open("a", encoding="utf-8") as file:
            for report in reports:
                metrics = {name: n if math.isfinite(n) else str(n) for name, n in report.metrics.items()}
                row = {name: one for name, one in vars(report).items() if one or name not in _SELDOM}
                file.write(json.dumps(row | {"metrics": metrics}, default=vars) + "\n")

    def read_reports(self, offset: int = 0) -> tuple[list[Report], int]:
        """The readable reports from byte `offset` on, and the offset after them."""
        lines = self.report_lines(offset)
        return reports_in(lines), offset + len(lines)

    def report_lines(self, offset: int = 0) -> bytes:
        try:
            with self.reports.open("rb") as file:
                file.seek(offset)
                data = file.read()
        except FileNotFoundError:
            return b""
        return data[: data.rfind(b"\n") + 1]

    def count_reports(self) -> int:
        """Up to the first damage."""
        return count_whole(self.report_lines())

    def has_curve_of(self, status: Status) -> bool:
        """Whether all the reports are there that the status was taken from."""
        return self.count_reports() >= status.reports

    def has_reports_before(self, checkpoint: Checkpoint) -> bool:
        lines, count = self.report_lines(), checkpoint.reports
        reports = reports_in(lines)[:count] if count_whole(lines) >= count else []
        return 0 < count == len(reports) and reports[-1].step == checkpoint.step

    def keep_reports(self, count: int) -> None:
        """Drops all but the first `count`."""
        with self.reports.open("a+b") as file:
            file.seek(0)
            for _ in range(count):
                file.readline()
            file.truncate(file.tell())


def reports_in(lines: bytes) -> list[Report]:
    """The readable reports among these lines of the file."""
    reports = []
    # pydantic's parser is four times as fast, but refuses a name with a lone surrogate.
    parse: Callable[[bytes], Any] = json.loads if b"\\ud" in lines else from_json
    for line in lines.splitlines():
        with contextlib.suppress(ValueError):
            row = parse(line)
            if "sample" in row:
                row["sample"] = Sample(**row["sample"])
            if "lessons" in row:
                row["lessons"] = tuple(Lesson(*one) for one in row["lessons"])
            row["metrics"] = {name: float(n) for name, n in row["metrics"].items()}
            reports.append(Report(**row))
    return reports


def count_whole(lines: bytes) -> int:
    """How many of these lines come before the first damage."""
    before_hole = lines.partition(b"\0")[0].split(b"\n")[:-1]
    return sum(1 for _ in itertools.takewhile(_REPORT.fullmatch, before_hole))
