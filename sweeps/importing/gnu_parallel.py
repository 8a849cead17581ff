"""GNU parallel's `parallel -j 2 COMMAND {1} {2} ::: a b ::: c d`, as loops around a command."""

import itertools
import re
from collections.abc import Iterator

from .calls import is_job
from .shell import Piece, Word, text_of

_SLOT = re.compile(r"(\{\d*\})")
_UNKNOWN_WAYS = re.compile(r"::::\+?|:::\+|--(?:link|xapply|header|colsep|arg-file|pipe).*|-[aCnNXmI].*")
_OTHER_SLOTS = re.compile(r"\{\d*[./#%=][^{}]*\}")


def read_parallel(words: list[Word]) -> tuple[list[Word], dict[str, list[Word]]] | None:
    """The command as the words for `eval`, and the values of each variable in it. None for other uses."""
    texts = [text_of(word) or "" for word in words]
    marks = [place for place, text in enumerate(texts) if text == ":::"]
    end = marks[0] if marks else 0
    start = next((n for n in range(1, end) if is_job(" ".join(texts[n:end]).split() or [""])), None)
    if start is None or any(
        map(_UNKNOWN_WAYS.fullmatch, texts[1:start] + [t for t in texts if t[:3] == ":::"])
    ):
        return None
    line = " ".join(texts[start:end])
    if _OTHER_SLOTS.search(line):
        return None
    names = [_name(line, number, len(marks)) for number in range(1, len(marks) + 1)]
    names = names if len(set(names)) == len(names) else [f"value_{n}" for n in range(1, len(marks) + 1)]
    slots = {f"{{{number}}}": f'"${{{name}}}"' for number, name in enumerate(names, 1)}
    slots["{}"] = " ".join(slots.values())
    command = [tuple(_filled(word, slots)) for word in words[start:end]]
    lists = [words[first + 1 : last] for first, last in itertools.pairwise([*marks, len(words)])]
    return command + [(Piece(slots["{}"]),)] * (not _SLOT.search(line)), dict(zip(names, lists, strict=True))


def _name(line: str, number: int, count: int) -> str:
    """After the flag that takes it."""
    flag = re.search(rf"([A-Za-z][\w-]*)[= ]\{{{number}{'?' * (count == 1)}\}}", line)
    return flag[1].replace("-", "_") if flag and flag[1] != "py" else f"value_{number}"


def _filled(word: Word, slots: dict[str, str]) -> Iterator[Piece]:
    for is_literal, pieces in itertools.groupby(word, lambda one: one.text is not None and not one.hole):
        if is_literal:
            yield Piece(_SLOT.sub(lambda slot: slots.get(slot[0], slot[0]), text_of(tuple(pieces)) or ""))
        else:
            yield from pieces
