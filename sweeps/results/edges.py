"""Advice for a winner that is at an end of an axis: the `--set` that searches beyond it."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from search_spaces.identity import canonical

from ..core.ranking import SEED
from . import Results, show
from .insights import is_number

_EDGE_SHARE = 0.05


@dataclass(frozen=True)
class Edge:
    axis: str
    side: str
    option: str
    """The `--set` that extends the axis."""


def edges(results: Results) -> Iterator[Edge]:
    """The axes on which the winner has the lowest or the highest value."""
    best, space = results.best, results._manifest.settings["space"] if results._manifest else {}
    for name, written in space.items() if best else ():
        value = best.point.get(name) if best else None
        if name == SEED or name.startswith("parallel.") or not is_number(value):
            continue
        written = written if isinstance(written, dict) else {"choice": written}
        kind = next(kind for kind in ("choice", "int", "uniform", "loguniform") if kind in written)
        if found := _extended("loguniform" if written.get("log") else kind, written[kind], value):
            side, values = found
            axis = _flow(values) if written.keys() == {"choice"} else _flow(written | {kind: values})
            yield Edge(name, side, f"--set {shlex.quote(f'space.{name}={axis}')}")


def _extended(kind: str, values: Any, best: Any) -> tuple[str, list[Any]] | None:
    if not isinstance(values, list) or not all(map(is_number, values)) or len(set(values)) < 2:
        return None
    ordered, scale = sorted(set(values)), math.log if kind == "loguniform" else float
    place = (scale(best) - scale(ordered[0])) / (scale(ordered[-1]) - scale(ordered[0]))
    margin = _EDGE_SHARE if kind.endswith("uniform") else 0
    if margin < place < 1 - margin:
        return None
    end, inner = ordered[:2] if place <= margin else ordered[:-3:-1]
    is_geometric = kind == "loguniform" or (kind == "choice" and min(end, inner) > 0)
    step = min(10, max(0.1, end / inner)) if is_geometric else 0
    beyond: float = float(f"{end * step if is_geometric else 2 * end - inner:.2g}")
    beyond = round(beyond) if all(isinstance(value, int) for value in values) else beyond
    beyond = max(beyond, min(ordered[0], 1 if kind == "int" else 0)) if ordered[0] >= 0 else beyond
    beyond = (1 + end) / 2 if kind != "int" and 0.5 <= end < 1 <= beyond else beyond  # a share stays one
    if ordered[0] <= beyond <= ordered[-1] or (beyond == 0 and is_geometric):
        return None
    whole = sorted([*ordered, beyond])
    return "lowest" if place <= margin else "highest", whole if kind == "choice" else [whole[0], whole[-1]]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_flow(item)}' for name, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return canonical(value) if isinstance(value, str | bool) or float(show(value)) != value else show(value)
