"""Keeps each measurement in build/bench, so that a run of over an hour can be resumed."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from sweeps.own import ROOT

_FOLDER = ROOT / "build" / "bench"
_known: dict[str, Any] = {}
data = Path()
seeds = range(3)


def begin(resume: bool, data_folder: Path, seed_count: int) -> None:
    global data, seeds
    data, seeds = data_folder, range(seed_count)
    _FOLDER.mkdir(parents=True, exist_ok=True)
    _known.update({file.stem: json.loads(file.read_bytes()) for file in _FOLDER.glob("*.json") if resume})


def measured(name: str, measure: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    if name not in _known:
        _known[name] = measure(*arguments, **keywords)
        (_FOLDER / f"{name}.json").write_text(json.dumps(_known[name]))
    return _known[name]


def has_data(name: str) -> bool:
    """Says so if it has not."""
    if not (data / name).is_dir():
        print(f"There is no {data / name}.")
    return (data / name).is_dir()


def afqmc() -> str:
    """The option that names the data. Without a copy, it is downloaded."""
    return f"params.data={data / 'afqmc' if (data / 'afqmc').is_dir() else 'afqmc'}"


def print_table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    headers = list(headers)
    for row in (headers, ["---"] * len(headers), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)
