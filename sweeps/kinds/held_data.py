"""Hashes the arrays, tensors, data frames and data sets that a function object reaches."""

import contextlib
import functools
import hashlib
import inspect
import math
import os
import re
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

from . import fingerprints
from .helper_modules import own_source

MAX_BYTES = 2**30
"""Of a larger array or table, evenly spaced rows are hashed that add up to this."""
_BLOCK_BYTES = 2**22
_MAX_DEPTH = 6
"""How far data is looked for inside the objects of libraries, such as a `DataLoader`."""
_PLAIN = str | int | float | None
_BUILT_IN_DATA = (bytes, bytearray, set, frozenset, range)
"""Those that the hash of the function's code leaves out."""


class HeldData:
    """The data and the paths that a function reaches through the user's own code."""

    def __init__(self, function: Any) -> None:
        self._home, self._is_own = fingerprints.module_of(function), functools.cache(own_source)
        self._seen: dict[int, Any] = {}
        self._hashes: dict[str, Any] = {}
        self.paths: list[str] = []
        """What its variables hold that may be a path, as `name=value`."""
        self._visit(getattr(function, "__name__", type(function).__name__), function, 0)

    @property
    def hashes(self) -> dict[str, str]:
        """By the variable through which it is reached."""
        return {f"the data in `{name}`": one.hexdigest()[:16] for name, one in self._hashes.items()}

    def _variable(self, name: str, value: Any, depth: int) -> None:
        if isinstance(value, str | PurePath) and not (name.endswith("__") or _holds_the_script(str(value))):
            self.paths.append(f"{name.lower()}={value}")
        self._visit(name, value, depth)

    def _visit(self, name: str, value: Any, depth: int) -> None:
        """`depth` counts the objects of libraries that lie between."""
        if isinstance(value, (_PLAIN, PurePath)) or id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen[id(value)] = value
        if _is_data(value) or (not depth and isinstance(value, _BUILT_IN_DATA)):
            digest = self._hashes.setdefault(name, hashlib.sha256())
            for piece in _pieces(value):
                digest.update(piece)
        elif inspect.isfunction(value):
            self._function(value, depth) if self._is_users(value) else None
        elif isinstance(value, functools.partial):
            self._visit(name, value.func, depth)
            given = {f"argument {place + 1}": one for place, one in enumerate(value.args)} | value.keywords
            for own, item in given.items():
                self._variable(own, item, depth)
        elif inspect.ismethod(value):
            self._visit("self", [value.__func__, value.__self__], depth)
        elif isinstance(value, dict | list | tuple | deque):
            for item in list(value.values() if isinstance(value, dict) else value):
                self._visit(name, item, depth)
        elif isinstance(value, type):
            members = vars(value).values() if self._is_users(value) else ()
            self._visit(name, [getattr(one, "__func__", one) for one in members], depth)
            self._visit(name, list(value.__bases__ if members else ()), depth)
        elif not inspect.ismodule(value):
            self._visit(name, type(value), depth)
            self._visit(name, _attributes(value), depth + (not self._is_users(type(value))))

    def _is_users(self, value: Any) -> bool:
        module = getattr(value, "__module__", None)
        return module == self._home or (isinstance(module, str) and bool(self._is_own(module)))

    def _function(self, function: Any, depth: int) -> None:
        names = list(dict.fromkeys(fingerprints.names_in(function.__code__)))
        variables = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # it is not assigned yet
                variables[name] = cell.cell_contents
        arguments = function.__code__.co_varnames[: function.__code__.co_argcount]
        variables |= dict(zip(reversed(arguments), reversed(function.__defaults__ or ()), strict=False))
        for name, value in (variables | (function.__kwdefaults__ or {})).items():
            self._variable(name, value, depth)
            is_own_module = inspect.ismodule(value) and self._is_own(value.__name__)
            if is_own_module or not (inspect.ismodule(value) or callable(value) or _is_data(value)):
                members = value if isinstance(value, dict) else _attributes(value)
                for member in (one for one in (*names, *function.__code__.co_consts) if isinstance(one, str)):
                    if member in members:
                        self._variable(f"{name}.{member}", members[member], depth)


def _holds_the_script(path: str) -> bool:
    """A variable such as `HERE` only anchors other paths."""
    folder = os.path.abspath(path) if "\0" not in path else ""  # noqa: PTH100 - resolves `..`
    return bool(folder) and any(Path(one).absolute().is_relative_to(folder) for one in (".", sys.path[0]))


def _attributes(value: Any) -> dict[str, Any]:
    """Without running any of the object's own code."""
    try:
        found = dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        found = {}
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if inspect.ismemberdescriptor(slot):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return found


def _is(value: Any, module: str, *names: str) -> bool:
    """A library that is not imported has no objects."""
    kinds = (vars(sys.modules[module]).get(name) for name in names) if sys.modules.get(module) else ()
    return issubclass(type(value), tuple(filter(None, kinds)))


def _is_data(value: Any) -> bool:
    return type(value) not in (dict, list, tuple) and (
        _is(value, "numpy", "ndarray", "generic")
        or _is(value, "torch", "Tensor")
        or _is(value, "pandas", "DataFrame", "Series", "Index", "Categorical")
        or _is(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray")
        or _is(value, "datasets", "Dataset")
        or _is(value, "polars", "DataFrame", "Series")
        or (hasattr(type(value), "__array__") and hasattr(type(value), "shape"))
    )


def _blocks(rows: int, size: int) -> Iterator[slice]:
    """All the rows of `size` bytes in blocks, or evenly spaced blocks of too many."""
    step = max(1, rows * _BLOCK_BYTES // max(size, 1))
    stride = step * max(1, math.ceil(size / MAX_BYTES))
    return (slice(start, start + step) for start in range(0, rows, stride))


def _pieces(value: Any) -> Iterator[bytes]:
    """Bytes that are the same for equal values, in any process and however they lie in memory."""
    if isinstance(value, _PLAIN):
        yield ascii(value).encode() + b","
    elif isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif isinstance(value, set | frozenset):
        yield from sorted(b"".join(_pieces(item)) for item in value)
    elif isinstance(value, Mapping | list | tuple):
        yield b"["
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _pieces(item)
        yield b"]"
    elif _is(value, "torch", "Tensor"):
        yield from _tensor(value)
    elif _is(value, "pandas", "DataFrame"):
        yield from _pieces([value.index, *value.items()])
    elif _is(value, "pandas", "Series"):
        yield from _pieces([str(value.dtype), value.index, value.to_numpy()])
    elif _is(value, "datasets", "Dataset"):
        rows = value.with_format("arrow")
        yield from _pieces([len(value), value.format["type"], value.format["columns"], repr(value.features)])
        for block in _blocks(len(value), value.data.nbytes):
            yield from _table(rows[block])
    elif _is(value, "polars", "DataFrame", "Series"):
        yield from _pieces(value.to_arrow())
    elif _is(value, "pyarrow", "Table", "RecordBatch", "Array", "ChunkedArray"):
        table = sys.modules["pyarrow"].table(value if hasattr(value, "schema") else {"": value})
        yield from _pieces(len(table))
        for block in _blocks(len(table), table.nbytes):
            yield from _table(table[block])
    elif _is_data(value) or hasattr(type(value), "__array_interface__"):
        yield from _array(value)
    else:
        yield re.sub(r"0x[0-9a-f]+", "", ascii(value)).encode()


def _array(value: Any) -> Iterator[bytes]:
    import numpy

    if _is(value, "numpy.ma", "MaskedArray"):
        yield from _array(numpy.ma.getmaskarray(value))
    array = numpy.asarray(value)
    yield f"{array.dtype}{array.shape}".encode()
    rows = array.reshape(-1) if array.flags.c_contiguous else array
    for block in _blocks(len(rows), rows.nbytes):
        part = rows[block]
        if not array.dtype.hasobject:
            yield part.tobytes()
        elif {*map(type, items := part.ravel().tolist())} <= {str, int, float, bool, type(None)}:
            yield ascii(items).encode()
        else:
            yield from _pieces(items)


def _tensor(tensor: Any) -> Iterator[bytes]:
    torch = sys.modules["torch"]
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return
    tensor = tensor.detach()
    if tensor.is_nested:
        yield from _pieces(tensor.unbind())
    elif tensor.layout != torch.strided:
        sparse = tensor.to_sparse().coalesce()
        yield from _pieces([tuple(tensor.shape), sparse.indices(), sparse.values()])
    else:
        yield f"{tensor.dtype}{tuple(tensor.shape)}".encode()
        tensor = tensor.dequantize() if tensor.is_quantized else tensor.resolve_conj()
        rows = tensor.reshape(-1) if tensor.is_contiguous() else tensor
        for block in _blocks(len(rows), rows.nbytes):
            part = rows[block].cpu().clone(memory_format=torch.contiguous_format)
            yield part.reshape(-1).view(torch.uint8).numpy().tobytes()


def _table(table: Any) -> Iterator[bytes]:
    """Taking the rows drops the chunks and the slices that they were in."""
    import numpy

    yield str(table.schema.remove_metadata()).encode()
    for batch in table.take(numpy.arange(len(table))).combine_chunks().to_batches():
        yield batch.serialize().to_pybytes()
        for column in batch.columns:
            yield from _pieces(column.dictionary) if hasattr(column, "dictionary") else ()
