"""Brings a data loader back to the middle of an epoch, with the order and the random draws that it had.

Skipping batches is not enough. A sampler may draw its order from a generator, a collator may mask at random,
and the loader fetches one batch ahead.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .object_graph import Objects, Role, size_of_container
from .process_state import RandomState
from .script_state import Changes
from .snapshots import Snapshot

_NEAREST = 200
_SMALL = 1000
_COPIED_AT_EPOCH = 2**24


@dataclass
class Moment:
    """The global generators, and the script's objects: a `Snapshot` when taken, `Changes` once loaded."""

    random: RandomState
    objects: Any

    def restore(self) -> None:
        assert isinstance(self.objects, Changes)
        self.objects.apply()
        self.random.restore()


class LoaderPosition:
    """How things stood when the epoch began, and before the last step's fetch.

    `look` finds the objects that loading a batch may read or change. Each step keeps only the small ones.
    """

    def __init__(self, look: Callable[[], Objects]) -> None:
        self._look, self._steps = look, 0

    def begin_epoch(self) -> None:
        objects = self._nearest()
        self.at_epoch = self.before_fetch = Moment(RandomState(False), Snapshot(objects, _COPIED_AT_EPOCH))
        self._steps = 0

    def end_step(self) -> None:
        if self._steps & (self._steps - 1) == 0:  # at powers of 2: a collator makes its generator when used
            self._small = {path: one for path, one in self._nearest().items() if _is_small(*one)}
        self._steps += 1
        self.before_fetch = Moment(RandomState(False), Snapshot(self._small))

    def _nearest(self) -> dict[str, tuple[Any, Role]]:
        objects = self._look()
        generators = {path: one for path, one in objects.items() if one[1] is Role.GENERATOR}
        return dict(itertools.islice(objects.items(), _NEAREST)) | generators


def _is_small(value: Any, role: Role) -> bool:
    return role in (Role.ENTRIES, Role.ITEMS, Role.GENERATOR) and size_of_container(value, role) <= _SMALL


class ReplayedLoader:
    """A loader that drops its first `batches`. `moments` are the epoch's start, the last fetch, the save."""

    def __init__(
        self,
        loader: Any,
        batches: int,
        batches_of_a_step: int,
        moments: list[Moment],
        position: LoaderPosition,
    ) -> None:
        self._loader, self._batches, self._last_step = loader, batches, batches - batches_of_a_step
        (at_epoch, self._before_fetch, self._saved), self._position = moments, position
        at_epoch.restore()
        position.begin_epoch()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def __iter__(self) -> Iterator[Any]:
        batches = iter(self._loader)
        for number in range(self._batches):
            if 0 < number == self._last_step:
                self._before_fetch.restore()
            next(batches, None)
        self._saved.restore()
        self._position.end_step()
        yield from batches
