"""Saves what a training has changed in its script's own objects, and puts that into those of a new start.

A framework's checkpoint has the model and the optimiser. This has the rest: an average of the weights in a
callback, a collator's generator, a count in a global. What did not change is left as the new start has made
it, such as a path with the time in it.
"""

from __future__ import annotations

import copy
import io
import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Any

import torch

from .object_graph import Objects, Role, is_scalar, reachable, role_of, set_entries
from .snapshots import Snapshot, content_of, copy_of, count_of, differences, is_same, put, size_of

_DECISIVE = (Role.VALUES, Role.GENERATOR, Role.ITERATOR)
"""Their loss makes another run of it. All else that cannot be saved is taken for a logger or the like."""


class Inexact(Exception):
    """The training cannot be shown to go on as it would have. Its text is the cause."""


@dataclass
class _Change:
    """What an object is to hold. For entries, that is those to set and the keys to remove."""

    target: Any
    role: Role
    content: Any


class Changes(list):  # type: ignore[type-arg]
    """What the script's objects are to hold at one moment."""

    def apply(self) -> None:
        for change in self:
            if change.role is Role.ENTRIES:
                set_entries(change.target, *change.content)
            else:
                put(change.target, change.role, change.content)


class ScriptState:
    """The script's objects as they were before the first step, against which their changes are saved.

    `look` finds the objects, and found `earlier` before the framework began. Tensors that were made in
    between are always saved, since a resumed start makes them from other weights.
    """

    def __init__(self, look: Callable[[], Objects], earlier: Objects) -> None:
        self._look, self._objects = look, look()
        self._start = Snapshot(self._objects)
        self._paths = {id(value): path for path, (value, _) in self._objects.items()}
        old = {id(value) for value, _ in earlier.values()}
        self._late = {
            id(value)
            for value, role in self._objects.values()
            if role in (Role.VALUES, Role.GENERATOR) and id(value) not in old
        }

    def save(self, file: IO[bytes], moments: Sequence[Snapshot], is_strict: bool) -> None:
        """Saves the state of now, and that of some earlier `moments`. Raises Inexact if it `is_strict`."""
        alive = {id(value) for value, _ in self._look().values()}
        now, unchanged = Changes(), {}
        for path, (value, role) in self._start.objects.items():
            if id(value) in alive:
                content = content_of(value, role)
                now += self._saveable(path, value, role, content, content, is_strict)
                is_saved = now and now[-1].target is value
                if role is Role.VALUES and not is_saved and size_of(value) > 1:  # one number may be a clock's
                    unchanged[path] = content.fingerprint
        earlier = [Changes(self._at(moment, alive)) for moment in moments]
        _Pickler(file, self._persistent_id).dump((unchanged, now, earlier))

    def _at(self, moment: Snapshot, alive: set[int]) -> Iterator[_Change]:
        for path, (value, role) in moment.objects.items():
            then = moment.contents[path]
            if id(value) in alive and role is not Role.ITERATOR and getattr(then, "copy", True) is not None:
                yield from self._saveable(path, value, role, then, content_of(value, role), is_strict=False)

    def _saveable(
        self, path: str, value: Any, role: Role, then: Any, now: Any, is_strict: bool
    ) -> Iterator[_Change]:
        """The change that gives it the content of `then`, whether it holds that of the start or of `now`."""
        start = self._start.contents.get(self._paths.get(id(value), ""))
        if start is None:  # it is new, and is saved whole with its owner
            if not is_same(role, then, now) and role is Role.GENERATOR:
                yield _Change(value, role, then)
        elif role is Role.ENTRIES:
            keys = [key for one in (then, now) for part in differences(start, one) for key in part]
            keys += [key for key, one in then.items() if id(one) in self._late]
            values = {key: then[key] for key in keys if key in then}
            kept = {
                key: one for key, one in values.items() if self._can_save(f"{path}.{key}", one, is_strict)
            }
            if keys:
                yield _Change(value, role, (kept, [key for key in keys if key not in then]))
        elif id(value) in self._late or not (is_same(role, start, then) and is_same(role, start, now)):
            if role is Role.VALUES:
                then = (value if then.copy is None else then.copy)[...]  # a view, which is saved by value
            if type(value) is itertools.count:
                yield _Change(value, role, count_of(value))
            elif self._can_save(path, value if role is Role.ITERATOR else then, is_strict, role):
                yield _Change(value, role, then)

    def _can_save(self, path: str, value: Any, is_strict: bool, role: Role | None = None) -> bool:
        if is_scalar(value):
            return True
        if role is not Role.ITERATOR:
            try:
                _Pickler(io.BytesIO(), self._paths.get, is_trial=True).dump(value)
                return True
            except Exception:
                pass
        known = [one for one, _ in self._objects.values() if one is not value]
        held = [where for where, (_, its) in reachable({path: value}, known).items() if its in _DECISIVE]
        if held and is_strict:
            raise Inexact(f"the training changes `{_shown(held[0])}`, which cannot be saved")
        return False

    def _persistent_id(self, key: int) -> tuple[str, Any] | None:
        """The path of an object that a new start has too. One that it may lack comes with a stand-in."""
        if key not in self._late:
            return (self._paths[key], None) if key in self._paths else None
        value, role = self._objects[self._paths[key]]
        return self._paths[key], (copy_of(value) if role is Role.VALUES else copy.deepcopy(value))

    def load(self, file: IO[bytes], is_strict: bool) -> list[Changes]:
        """The state of the save, and then that of each moment. Raises Inexact."""
        stand_ins: dict[str, Any] = {}

        def find(persistent: tuple[str, Any]) -> Any:
            path, stand_in = persistent
            if path in self._objects:
                return self._objects[path][0]
            if stand_in is None and is_strict:
                raise Inexact(f"it has no `{_shown(path)}`, as it had when it saved")
            return stand_ins.setdefault(path, stand_in)

        unpickler = type("Unpickler", (pickle.Unpickler,), {"persistent_load": staticmethod(find)})
        self._unchanged, now, earlier = unpickler(file).load()
        return [Changes(one for one in changes if one.target is not None) for changes in (now, *earlier)]

    def check_unchanged(self) -> None:
        """After `load`: raises Inexact if a tensor that the training left alone has other values now."""
        for path, fingerprint in self._unchanged.items():
            if getattr(self._start.contents.get(path), "fingerprint", fingerprint) != fingerprint:
                raise Inexact(f"`{_shown(path)}` has other values than at its first start")


class _Pickler(pickle.Pickler):
    """`find` gives the persistent id for an object's id. A trial run leaves out the tensors' values."""

    def __init__(self, file: IO[bytes], find: Callable[[int], Any], is_trial: bool = False) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._find, self._is_trial = find, is_trial

    def persistent_id(self, value: Any) -> Any:
        return self._find(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and self._is_trial:
            return int, ()
        if type(value) is torch.Tensor and (value.grad_fn or value._is_view()):  # without its whole storage
            return value.detach().clone().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        is_opaque = self._is_trial and role_of(value) is Role.OPAQUE and not is_scalar(value)
        if is_opaque and hasattr(value, "__dict__") and not callable(value):
            raise pickle.PicklingError("it is a logger or the like")
        return NotImplemented


def _shown(path: str) -> str:
    return path.removeprefix("__main__.").replace(".cell_contents", "")
