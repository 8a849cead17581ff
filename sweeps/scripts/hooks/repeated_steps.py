"""Records the first steps after a checkpoint, and holds those of a resumed training against that record."""

from __future__ import annotations

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from .process_state import weight_samples
from .script_state import Inexact

_STEPS = 2
"""The first has a batch that was loaded before the checkpoint, and the second one that was loaded after."""
_TOLERANCE, _DEVICE_TOLERANCE = 1e-3, 2e-2
_UPDATE_TOLERANCE, _MAX_ODD_UPDATES = 0.1, 0.25
"""Adam makes a whole step of a gradient that is only rounding noise, so some weights' updates may differ."""


class RepeatedSteps:
    """Follows the steps after the `checkpoint` with this name. `file` outlives the process."""

    def __init__(self, file: Path, checkpoint: str, model: torch.nn.Module, is_checked: bool) -> None:
        self._file, self._checkpoint, self._model = file, checkpoint, model
        self._earlier: list[dict[str, list[float]]] = []
        with contextlib.suppress(OSError, ValueError):
            self._earlier = json.loads(file.read_bytes()).get(checkpoint, []) if is_checked else []
        self._steps: list[dict[str, list[float]]] = []
        self._batches: list[float] = []
        self._losses: list[float] = []
        self._tolerance, self._weights = _TOLERANCE, weight_samples(model)

    @property
    def is_done(self) -> bool:
        return len(self._steps) >= _STEPS

    def see_batch(self, batch: Any) -> None:
        self._batches += [_checksum(one) for one in _tensors(batch)]

    def see_loss(self, loss: Any) -> None:
        for one in _tensors(loss.get("loss") if isinstance(loss, Mapping) else loss):
            self._losses.append(float(one.detach().float().sum()))
            self._tolerance = _TOLERANCE if one.device.type == "cpu" else _DEVICE_TOLERANCE

    def end_step(self, number: int) -> None:
        """Records the step, or holds it against the record. Raises Inexact."""
        before, self._weights = self._weights, weight_samples(self._model)
        updates = [new - old for old, new in zip(before, self._weights)]
        step = {"batches": self._batches, "losses": self._losses, "updates": updates}
        self._steps.append(step)
        self._batches, self._losses = [], []
        if len(self._steps) <= len(self._earlier):
            if what := self._difference(self._earlier[len(self._steps) - 1], step):
                raise Inexact(f"its step {number} had {what} when it was repeated")
        else:
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps({self._checkpoint: self._steps}))
            draft.replace(self._file)

    def _difference(self, then: dict[str, list[float]], now: dict[str, list[float]]) -> str | None:
        if _differing(then["batches"], now["batches"], 1e-6):
            return "another batch"
        if _differing(then["losses"], now["losses"], self._tolerance, floor=self._tolerance / 100):
            return f"the loss {sum(now['losses']):.6g} in place of {sum(then['losses']):.6g}"
        most_odd = max(2, _MAX_ODD_UPDATES * sum(map(any, zip(then["updates"], now["updates"]))))
        is_odd = _differing(then["updates"], now["updates"], _UPDATE_TOLERANCE) > most_odd
        return "another update of the weights" if is_odd else None


def _differing(then: list[float], now: list[float], tolerance: float, floor: float = 0) -> int:
    pairs = (pair for pair in zip(then, now) if not all(map(math.isnan, pair)))
    differing = sum(not math.isclose(*pair, rel_tol=tolerance, abs_tol=floor) for pair in pairs)
    return differing + abs(len(then) - len(now))


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield from [value] if value.layout is torch.strided else []
    elif isinstance(value, Mapping):
        for key in sorted(value, key=str):
            yield from _tensors(value[key])
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _tensors(item)


def _checksum(values: torch.Tensor) -> float:
    """Weighs each element by its place, so that another order shows too."""
    flat = values.detach().reshape(-1)
    stride = max(1, len(flat) // 100_000)
    flat = flat.cpu() if flat.dtype == torch.bool else flat[::stride].cpu().abs().double()
    return float((flat * (torch.arange(len(flat)) % 97 + 1)).sum())
