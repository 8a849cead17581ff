"""Brings a data loader back to the middle of an epoch, with the order and the random draws that it had.

Skipping batches is not enough. A sampler may draw its order from the global generator, a collator may mask
at random, and the loader fetches one batch ahead.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from .process_state import RandomState


class LoaderPosition:
    """The random generators as they were when the epoch began, and before the last step's fetch."""

    def begin_epoch(self) -> None:
        self.at_epoch = self.before_fetch = RandomState(with_device=False)

    def end_step(self) -> None:
        self.before_fetch = RandomState(with_device=False)


class ReplayedLoader:
    """Loads and drops the first `batches`, and then sets the generators to `saved`."""

    def __init__(
        self, loader: Any, batches: int, batches_of_a_step: int, position: LoaderPosition, saved: RandomState
    ) -> None:
        self._loader, self._batches, self._last_step = loader, batches, batches - batches_of_a_step
        self._position, self._saved = position, saved

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __iter__(self) -> Iterator[Any]:
        self._position.at_epoch.restore()
        batches = iter(self._loader)
        for number in range(self._batches):
            if 0 < number == self._last_step:
                self._position.before_fetch.restore()
            next(batches, None)
        self._saved.restore()
        self._position.end_step()
        yield from batches
