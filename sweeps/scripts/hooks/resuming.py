"""What one rank adds to a framework's checkpoint, and the checks that show a resume to be the same run."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import math
import numbers
import os
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy
import torch

from . import channel
from .data_replay import Moment
from .object_graph import Objects
from .process_state import RandomState, seeded
from .repeated_steps import RepeatedSteps
from .script_state import Inexact, ScriptState
from .snapshots import Snapshot

_Rows = Mapping[str, "tuple[int, int, str] | None"]

_READ_SECONDS = 1
_MIN_ROWS, _MAX_ROWS = 8, 20_000
_COPIED = 2**24
"""The elements of tensors that are copied, so that a look at the script can be undone."""


@dataclass
class Saved:
    """What one rank saves beside the changes in the script's objects."""

    name: str
    """Tells this checkpoint from all others."""
    identity: dict[str, object]
    rows: _Rows
    trainable: list[bool]
    random: list[RandomState]
    """At each of the earlier moments, and last at the save."""
    own: dict[str, Any]
    """The hook's."""


@contextlib.contextmanager
def undone(objects: Objects) -> Iterator[list[str]]:
    """Puts the objects and the global generators back afterwards. The list then has any that it could not."""
    random, snapshot = RandomState(), Snapshot(objects, _COPIED)
    left: list[str] = []
    try:
        yield left
    finally:
        left += snapshot.restore()
        random.restore()


def read_saved(checkpoint: Path, rank: int) -> Saved:
    with _file_of(checkpoint, rank).open("rb") as file:
        saved: Saved = pickle.load(file)
    return saved


def _file_of(checkpoint: Path, rank: int) -> Path:
    return checkpoint / f"resume-{rank}.pickle"


class RankCheckpoints:
    """Writes and restores one rank's part of the checkpoints.

    It is made before the first step. `look` finds the script's objects, and `earlier` had these.
    """

    def __init__(
        self, rank: int, model: torch.nn.Module, look: Callable[[], Objects], earlier: Objects
    ) -> None:
        self._rank, self._model, self._look = rank, model, look
        self._state, self._is_strict = ScriptState(look, earlier), not channel.settings().inexact
        self._record = Path(channel.settings().trial_dir, f"repeated-steps-{rank}.json")

    def write(
        self,
        folder: Path,
        identity: dict[str, object],
        datasets: Mapping[str, Any],
        moments: Sequence[Moment],
        save_framework: Callable[[], dict[str, Any]],
    ) -> RepeatedSteps:
        """Saves. Raises Inexact, but only once the framework has saved, which all ranks must do together."""
        random = [*(one.random for one in moments), RandomState()]
        own, trainable = save_framework(), [one.requires_grad for one in self._model.parameters()]
        rows = _rows(self._look(), datasets, {})
        saved = Saved(os.urandom(8).hex(), identity, rows, trainable, random, own)
        with _file_of(folder, self._rank).open("wb") as file:
            pickle.dump(saved, file)
            self._state.save(file, [one.objects for one in moments], self._is_strict)
        return RepeatedSteps(self._record, saved.name, self._model, is_checked=False)

    def restore(
        self, folder: Path, identity: dict[str, object], datasets: Callable[[], Mapping[str, Any]]
    ) -> tuple[Saved, list[Moment], RepeatedSteps]:
        """Loads, after the framework has. The last moment is that of the save. Raises Inexact."""
        with _file_of(folder, self._rank).open("rb") as file:
            saved: Saved = pickle.load(file)
            for what, value in identity.items():
                if saved.identity[what] != value and (self._is_strict or what == "the steps"):
                    raise Inexact(f"{what} were not those that it had saved")
            at_save, *earlier = self._state.load(file, self._is_strict)
        at_save.apply()
        for parameter, is_trainable in zip(self._model.parameters(), saved.trainable):
            parameter.requires_grad = is_trainable  # a callback may have frozen or freed it
        if self._is_strict:
            _check_rows(self._look(), datasets(), saved.rows)
            self._state.check_unchanged()
        moments = [Moment(*one) for one in zip(saved.random, [*earlier, at_save])]
        return saved, moments, RepeatedSteps(self._record, saved.name, self._model, self._is_strict)


def check_own_resume(rank: int, objects: Objects, datasets: Mapping[str, Any], is_resumed: bool) -> None:
    """Records the rows of a script that resumes by itself. Raises Inexact if a later start has others."""
    file = Path(channel.settings().trial_dir, f"rows-{rank}.json")
    if is_resumed and file.exists():
        _check_rows(objects, datasets, json.loads(file.read_bytes()))
    else:
        file.write_text(json.dumps(_rows(objects, datasets, {})))


def _rows(objects: Objects, datasets: Mapping[str, Any], like: _Rows) -> _Rows:
    """A row may be drawn at random, so the generators are seeded for it."""
    with undone(objects):
        seeded()
        counts = {what: digest[1] for what, digest in like.items() if digest}
        return {what: digest_of_rows(rows, counts.get(what)) for what, rows in datasets.items()}


def _check_rows(objects: Objects, datasets: Mapping[str, Any], then: _Rows) -> None:
    now = _rows(objects, datasets, then)
    for what in {**then, **now}:
        if list(then.get(what) or ()) != list(now.get(what) or ()):
            raise Inexact(f"{what} were other ones than at its first start")


def digest_of_rows(dataset: Any, count: int | None = None) -> tuple[int, int, str] | None:
    """A data set's length, how many rows were read, and their digest, to tell another split or labels.

    Without a `count`, it reads for about a second. The rows are spread evenly over the set. A stream gives
    None, since reading would use it up.
    """
    if isinstance(dataset, torch.utils.data.IterableDataset) or not hasattr(dataset, "__len__"):
        return None
    length, digest, read, deadline = len(dataset), hashlib.sha256(), 0, time.monotonic() + _READ_SECONDS
    stride = next(one for one in itertools.count(int(length * 0.618) or 1) if math.gcd(one, length) <= 1)
    while read < min(length, _MAX_ROWS if count is None else count):
        try:
            row = dataset[read * stride % length]
        except Exception:  # it takes other keys than numbers
            break
        for part in _parts(row, depth=6):
            digest.update(part)
        read += 1
        if count is None and read >= _MIN_ROWS and time.monotonic() > deadline:
            break
    return length, read, digest.hexdigest()


def _parts(value: Any, depth: int) -> Iterator[bytes]:
    if isinstance(value, torch.Tensor) and value.layout is torch.strided:
        yield value.detach().cpu().reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
    elif isinstance(value, (str, bytes, numbers.Number, numpy.generic)):
        yield f"{value!r},".encode(errors="replace")
    elif hasattr(value, "tobytes") and getattr(value, "dtype", None) != object:  # noqa: E721 - an array or an image
        yield value.tobytes()
    elif depth and isinstance(value, (list, tuple, numpy.ndarray)):
        for item in value:
            yield from _parts(item, depth - 1)
    elif depth and (isinstance(value, Mapping) or hasattr(value, "__dict__")):
        entries = value if isinstance(value, Mapping) else vars(value)
        for key in sorted(entries, key=str):
            yield from _parts(entries[key], depth - 1)
