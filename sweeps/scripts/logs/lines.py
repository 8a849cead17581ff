"""Cuts a stream of bytes into clean lines, in bounded memory."""

import codecs
import re

MAX_LINE = 64 * 1024
"""The rest of a longer line is dropped."""

_BREAKS = re.compile(r"[\r\n]+")
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)?|\(.)?|[\x00\x08\ufeff]")
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u2212": "-", "\t": " "})


class Lines:
    """A carriage return ends a line too, so each state of a progress bar is one."""

    def __init__(self) -> None:
        self._decoder: codecs.IncrementalDecoder | None = None
        self._rest = ""

    def feed(self, data: bytes) -> list[str]:
        """The lines that `data` completes."""
        if self._decoder is None:
            is_wide = data[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            self._decoder = codecs.getincrementaldecoder("utf-16" if is_wide else "utf-8")("replace")
        *whole, rest = _BREAKS.split(self._rest + self._decoder.decode(data))
        self._rest = rest[:MAX_LINE]
        return [clean(line[:MAX_LINE]) for line in whole]

    def close(self) -> list[str]:
        """The last line, if it has no end."""
        rest, self._rest = self._rest, ""
        return [clean(rest)] if rest else []


def clean(line: str) -> str:
    """Without colours and cursor movements."""
    return line if line.isprintable() and line.isascii() else _ESCAPES.sub("", line).translate(_LOOKALIKES)
