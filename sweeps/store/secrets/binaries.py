"""Finds the secrets in a pickle, a safetensors file or any other binary file.

Each is overwritten with as many stars, so no offset moves and no tensor changes. A pickle is read as a list
of opcodes, and never loaded.
"""

import pickletools
import re
from collections.abc import Iterator
from mmap import mmap
from typing import NamedTuple

from ...core.secrets.patterns import Found
from ...core.secrets.redaction import Redactor, decoded, encoded, is_distinct, merged
from .texts import find_in_string, hidden_json

Patch = tuple[int, bytes]
"""An offset, and the bytes to write there."""

_ENDS = 2**22
"""Formats keep their settings at the start or the end. Between those, only known values are looked for."""
_LONGEST_STRING, _SMALLEST_TENSOR = 2**20, 2**12
_PICKLE = re.compile(rb"\x80[\x02-\x05]")
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a]")
_PICKLED_PAIR = re.compile(rb"(?s)(?:\x94|q.|r....)(?:\x8c(?P<short>.)|X(?P<long>..\0\0))")
_PICKLED_NAME = re.compile(rb"(?i:[a-z][a-z_]{0,30}_(?:token|key|secret)|passw(?:or)?d)\Z")
_NUMPY_OBJECTS = re.compile(rb"(?s)\x93NUMPY.{4,6}\{'descr': '\|O'[^\n]{0,500}\n")
_PRINTABLE = re.compile(rb"[\t\n -~]{20,}")
_TELLING = re.compile(r"(?i)token|secret|passw|api.?key|[a-z]{4}://|hf_[a-z\d]{34}")
"""What random bytes do not hold."""

_OPCODES = {ord(opcode.code): opcode for opcode in pickletools.opcodes}
_SIZE_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_RUN = 64
_NUMBERS = re.compile(rb"(?s)(?:G.{8}|J.{4}|M..|K.){%d}" % _RUN)


def is_binary(head: bytes) -> bool:
    return b"\0" in head or bool(_PICKLE.match(head)) or 50 * len(_CONTROL.findall(head)) > len(head)


def has_safetensors_header(head: bytes) -> bool:
    return head[4:10] == b'\0\0\0\0{"'


def binary_patches(data: mmap, redact: Redactor) -> list[Patch]:
    _recognise(data, 0, len(data), redact)
    header_end = 8 + int.from_bytes(data[:8], "little")
    if has_safetensors_header(data[:10]) and header_end <= len(data):
        return _safetensors_patches(data[8:header_end], redact)
    places, done = [], header.end() if (header := _NUMPY_OBJECTS.match(data)) else 0
    while _PICKLE.match(data, done):  # torch's older format has five in a row, and then the tensors
        pickle = _Pickle(data, redact)
        done = pickle.read(done)
        places += pickle.places
    places += _in_bytes(data, done, len(data), redact)
    return [(one.start, b"*" * (one.end - one.start)) for one in merged(places)]


def _safetensors_patches(header: bytes, redact: Redactor) -> list[Patch]:
    hidden = encoded(hidden_json(decoded(header), redact, keeps_size=True))
    return [(8, hidden.ljust(len(header)))] if hidden != header else []


def _ends(start: int, end: int) -> list[tuple[int, int]]:
    return [(start, end)] if end - start <= 2 * _ENDS else [(start, start + _ENDS), (end - _ENDS, end)]


def _recognise(data: mmap, start: int, end: int, redact: Redactor) -> None:
    for first, last in _ends(start, end):
        redact.recognise(data[first:last])


def _in_bytes(data: mmap, start: int, end: int, redact: Redactor, is_tensor: bool = False) -> Iterator[Found]:
    """For bytes of no known form. Weights may be among them, so only what cannot be chance counts."""
    for first, last in () if is_tensor else _ends(start, end):
        for run in _PRINTABLE.finditer(data, first, last):
            if _TELLING.search(text := run[0].decode()):
                for one in redact.find_recognised(text, is_code=True):
                    yield Found(run.start() + one.start, run.start() + one.end)
    for value in map(encoded, filter(is_distinct, redact.values)):
        at = start
        while (at := data.find(value, at, end)) >= 0:
            yield Found(at, at := at + len(value))


class _String(NamedTuple):
    start: int
    text: str


class _Pickle:
    """Follows a pickle's stack far enough to tell which string is the value of which key."""

    def __init__(self, data: mmap, redact: Redactor) -> None:
        self._data, self._redact = data, redact
        self._stack: list[_String | None] = []
        self._marks: list[int] = []
        self._memo: dict[int, _String | None] = {}
        self._strings: list[_String] = []
        self.places: list[Found] = []

    def read(self, start: int) -> int:
        """Returns where it ends. One that breaks off, as joblib's does, takes the rest of the file."""
        done = start + 1
        try:
            for done in self._steps(start):  # noqa: B007 - the last one is wanted
                pass
        except (KeyError, IndexError, ValueError):
            self._hide_neighbours(done)
            self.places += _in_bytes(self._data, start, done := len(self._data), self._redact)
            for first in (0, 1):
                self._pairs(self._stack[first:], is_mapping=False)
        self._redact.recognise(encoded("\n".join(one.text for one in self._strings)))
        for string in self._strings:
            self._hide(string, find_in_string(string.text, self._redact))
        return done

    def _hide_neighbours(self, start: int) -> None:
        """Where the opcodes cannot be followed, a key and its value are still two strings in a row."""
        for first, last in _ends(start, len(self._data)):
            for pair in _PICKLED_PAIR.finditer(self._data, first, last):
                if name := _PICKLED_NAME.search(self._data, max(0, pair.start() - 40), pair.start()):
                    size = int.from_bytes(pair["short"] or pair["long"], "little")
                    value = _String(pair.end(), decoded(self._data[pair.end() : pair.end() + size]))
                    if is_distinct(value.text):
                        self._hide(value, find_in_string(value.text, self._redact, name[0].decode()))

    def _steps(self, at: int) -> Iterator[int]:
        data = self._data
        while True:
            if data[at] in b"GJMK" and (numbers := _NUMBERS.match(data, at)):
                self._stack += [None] * _RUN
                at = numbers.end()
                continue
            opcode = _OPCODES[data[at]]
            start, at = self._argument(opcode, at + 1)
            self._apply(opcode, start, at)
            yield at
            if opcode.name == "STOP":
                return

    def _argument(self, opcode: pickletools.OpcodeInfo, at: int) -> tuple[int, int]:
        size = opcode.arg.n if opcode.arg else 0
        if size == pickletools.UP_TO_NEWLINE:
            end = self._data.find(b"\n", at) + 1
            if end and opcode.name in ("GLOBAL", "INST"):
                end = self._data.find(b"\n", end) + 1
        elif size < 0:
            start = at + _SIZE_BYTES[size]
            at, end = start, start + int.from_bytes(self._data[at:start], "little")
        else:
            end = at + size
        if not at <= end <= len(self._data):
            raise ValueError("the argument does not end in the file")
        return at, end

    def _apply(self, opcode: pickletools.OpcodeInfo, start: int, end: int) -> None:
        name, stack = opcode.name, self._stack
        if name == "MARK":
            self._marks.append(len(stack))
        elif name == "MEMOIZE":
            self._memo[len(self._memo)] = stack[-1]
        elif name.endswith("BINPUT"):
            self._memo[int.from_bytes(self._data[start:end], "little")] = stack[-1]
        elif name.endswith("BINGET"):
            stack.append(self._memo[int.from_bytes(self._data[start:end], "little")])
        elif "UNICODE" in name or "BYTE" in name or "STRING" in name:
            stack.append(self._string(start, end))
        else:
            taken = opcode.stack_before
            has_mark = pickletools.markobject in taken
            first = self._marks.pop() if has_mark else max(0, len(stack) - len(taken))
            items = stack[first + (name == "SETITEM") :]
            del stack[first - (taken.index(pickletools.markobject) if has_mark else 0) :]
            stack += [None] * len(opcode.stack_after)
            if name in ("SETITEM", "SETITEMS", "DICT"):
                self._pairs(items, is_mapping=True)
            elif len(items) > 1:
                self._pairs(items, is_mapping=False)
                self._pairs(items[1:], is_mapping=False)

    def _string(self, start: int, end: int) -> _String | None:
        """None for one that holds an array."""
        if end - start > _LONGEST_STRING or is_binary(self._data[start : min(end, start + 1024)]):
            self.places += _in_bytes(self._data, start, end, self._redact, end - start >= _SMALLEST_TENSOR)
            return None
        self._strings.append(string := _String(start, decoded(self._data[start:end])))
        return string

    def _pairs(self, items: list[_String | None], is_mapping: bool) -> None:
        """In a list, only a flag or a name such as `api_key` names what follows. `password` may be a word."""
        for key, value in zip(items[::2], items[1::2], strict=False):
            if key and value and (is_mapping or key.text.startswith("--") or self._is_named_pair(key, value)):
                self._hide(value, find_in_string(value.text, self._redact, key.text, is_mapping))

    @staticmethod
    def _is_named_pair(key: _String, value: _String) -> bool:
        return "_" in key.text.rpartition(".")[2] and not value.text.replace("_", "").isalpha()

    def _hide(self, string: _String, places: list[Found]) -> None:
        for one in places:
            start = string.start + len(encoded(string.text[: one.start]))
            self.places.append(Found(start, start + len(encoded(string.text[one.start : one.end]))))
