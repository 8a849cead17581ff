"""Reads what a trial has logged to MLflow itself, from the file stores in its folder.

They are read as plain files, since MLflow's client goes by absolute paths, and the folder may have moved.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mlflow.entities import Metric

from ..store.trial_folder import TrialFolder


@dataclass
class OwnRuns:
    """All of a trial's as one. For a name, the lowest rank and then its latest run counts."""

    params: dict[str, str] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    metrics: dict[str, list[Metric]] = field(default_factory=dict)
    artifacts: list[Path] = field(default_factory=list)
    """Folders, with the one that counts last."""


def read_own_runs(folder: TrialFolder) -> OwnRuns:
    found = OwnRuns()
    for store in sorted(folder.own_mlflow.glob("rank-*"), key=lambda one: -int(one.name.partition("-")[2])):
        for run in _runs_in(store):
            found.params |= _values(run / "params")
            found.tags |= {
                name: text for name, text in _values(run / "tags") if not name.startswith("mlflow.")
            }
            found.metrics |= {name: list(_points(name, text)) for name, text in _values(run / "metrics")}
            found.artifacts += [run / "artifacts"] * any((run / "artifacts").glob("*"))
    return found


def _runs_in(store: Path) -> list[Path]:
    """The folders of its runs, and of its logged models, which MLflow 3 keeps apart. The oldest is first."""
    descriptions = [*store.glob("*/*/meta.yaml"), *store.glob("*/models/*/meta.yaml")]
    return [file.parent for file in sorted(descriptions, key=lambda file: file.stat().st_mtime_ns)]


def _values(folder: Path) -> Iterator[tuple[str, str]]:
    for file in filter(Path.is_file, folder.rglob("*")):
        yield file.relative_to(folder).as_posix(), file.read_text(encoding="utf-8", errors="replace")


def _points(name: str, text: str) -> Iterator[Metric]:
    for line in text.splitlines():
        with contextlib.suppress(ValueError):  # the trial may have been ended while it wrote
            time, value, step = line.split()[:3]
            yield Metric(name, float(value), int(time), int(step))
