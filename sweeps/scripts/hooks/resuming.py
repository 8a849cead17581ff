"""What one rank adds to a framework's checkpoint, and the checks that show a resume to be the same run."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from . import channel
from .data_replay import Moment
from .object_graph import Objects
from .process_state import RandomState, seeded
from .repeated_steps import RepeatedSteps
from .row_digests import digest_of_rows
from .script_state import Inexact, ScriptState
from .snapshots import Snapshot

_Rows = Mapping[str, "tuple[int, int, str] | None"]

_COPIED = 2**24
"""The elements of tensors that are copied, so that a look at the script can be undone."""


@dataclass
class Saved:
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
    """Made before a training's first step. `look` finds the script's objects, and `earlier` had these."""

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
        """Raises Inexact, but only once the framework has saved, which all ranks must do together."""
        random = [*(one.random for one in moments), RandomState()]
        own, trainable = save_framework(), [one.requires_grad for one in self._model.parameters()]
        saved = Saved(
            os.urandom(8).hex(), identity, _rows(self._look(), datasets, {}), trainable, random, own
        )
        with _file_of(folder, self._rank).open("wb") as file:
            pickle.dump(saved, file)
            self._state.save(file, [one.objects for one in moments], self._is_strict)
        return RepeatedSteps(self._record, saved.name, self._model, is_checked=False)

    def restore(
        self, folder: Path, identity: dict[str, object], datasets: Callable[[], Mapping[str, Any]]
    ) -> tuple[Saved, list[Moment], RepeatedSteps]:
        """Once the framework has loaded its part. The last moment is that of the save. Raises Inexact."""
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
    """For a script that resumes by itself: records its first start's rows. Raises Inexact at a later one."""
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
