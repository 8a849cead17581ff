"""Cuts a stream of bytes into clean lines, in bounded memory."""

import re

import webencodings

MAX_LINE = 64 * 1024
"""The rest of a longer line is dropped."""

_BREAKS = re.compile(r"[\r\n]+")
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|\(.)?|[\x00\x08\ufeff]")
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u2212": "-", "\t": " "})


class Lines:
    """Decodes a log and splits it. A carriage return ends a line too, so each state of a bar is one."""

    def __init__(self) -> None:
        self._decoder = webencodings.IncrementalDecoder("utf-8", "replace")
        self._rest = ""

    def feed(self, data: bytes, is_last: bool = False) -> list[str]:
        """The lines that `data` completes. The log's last line needs no end."""
        *whole, rest = _BREAKS.split(self._rest + self._decoder.decode(data, is_last))
        if is_last and rest:
            whole, rest = [*whole, rest], ""
        self._rest = rest[:MAX_LINE]
        return [clean(line[:MAX_LINE]) for line in whole]


def clean(line: str) -> str:
    """The line without colours and cursor movements."""
    return line if line.isprintable() and line.isascii() else _ESCAPES.sub("", line).translate(_LOOKALIKES)
