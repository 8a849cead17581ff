"""Writes down what the trials that are not running wait for, which `sweep results` shows."""

import time
from collections.abc import Callable, Iterable, Mapping

from ..core.hardware import Placement, Shape
from ..store.folder import SweepFolder, write_json

_PATIENCE_SECONDS = 30


class Activity:
    def __init__(self, placement: Placement, folder: SweepFolder, note: Callable[[str], None]) -> None:
        self._placement, self._folder, self._note = placement, folder, note
        self._written: object = None
        self._held_at = time.monotonic()

    def update(self, demand: Iterable[Shape], held: Mapping[Shape, int]) -> None:
        waiting = {str(shape.ranks): self._reason(shape, held.get(shape, 0)) for shape in demand}
        if (activity := {"waiting": waiting}) != self._written:
            self._written = activity
            write_json(self._folder.activity, activity, is_disposable=True)
        if held or not waiting:
            self._held_at = time.monotonic()
        elif time.monotonic() - self._held_at > _PATIENCE_SECONDS:
            self._note(f"Waiting for {next(iter(waiting.values()))}.")

    def _reason(self, shape: Shape, held: int) -> str:
        name = self._placement.device.upper()
        amount = self._placement.resources(shape)[name]
        where = "on one node" if shape.nodes == 1 else f"on each of {shape.nodes} nodes"
        why = "in use by other trials of this sweep" if held else "which the cluster does not have free"
        return f"{amount:g} {name}{'s' * (amount != 1)} {where}, {why}"
