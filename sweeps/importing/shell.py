"""What is known of the shell at some point of a script, and the values that it holds."""

import contextlib
import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..core.errors import InputError, Problem
from ..core.secrets.redaction import redacted
from ..core.template import as_argument
from ..own.search_spaces import MAX_LENGTH
from ..scripts.job import GIVEN, UNKNOWN

PLACEHOLDER = re.compile(
    r"(?i)^/?your[ _/-].*|.*\bpath[/_ -]to[/_ -].*|<[^<>]+>|(?:.*/)?(?:x{3,}|todo|change_?me)(?:/.*)?"
)
"""A value that a script's author has left for its user to fill in."""
_MAX_QUOTED = 70


@dataclass(frozen=True)
class Piece:
    """Part of a word."""

    text: str | None
    """None when only running the script would tell."""
    hole: str | None = None
    """What stands for it in a template: an axis, a parameter, a variable or an expression."""
    loops: frozenset[tuple[str, str]] = frozenset()
    """The loop variables that `hole` names, with their values."""
    is_stamp: bool = False
    """It differs from run to run, as the time does."""


Word = tuple[Piece, ...]


def plain(text: str) -> Word:
    return (Piece(text),)


def text_of(word: Word) -> str | None:
    return None if any(piece.text is None for piece in word) else "".join(piece.text or "" for piece in word)


def texts_of(words: Iterable[Word]) -> list[str]:
    """The words' texts, with an empty one for each that is not known."""
    return [text_of(word) or "" for word in words]


def stripped(word: Word) -> Word:
    """The word without the whitespace at its ends."""
    pieces = list(word)
    for place, strip in ((0, str.lstrip), (-1, str.rstrip)):
        if pieces and not pieces[place].hole and (text := pieces[place].text):
            pieces[place] = Piece(strip(text))
    return tuple(pieces)


def scalar(text: str) -> Any:
    """The number that the text spells, as a sweep file would hold it, or else the text."""
    if re.fullmatch(r"0|-?[1-9]\d{0,15}", text):
        return int(text)
    is_float = re.fullmatch(r"-?(?:(?:0|[1-9]\d*)?\.\d+(?:[eE]-\d{1,2})?|[1-9]\.?[eE]-\d{1,2})", text)
    return float(text) if is_float else text


class Remarks:
    """What was dropped or could not be known, with the lines that it was on."""

    def __init__(self) -> None:
        self._lines: defaultdict[str, set[int]] = defaultdict(set)
        self.muted = self.missed = 0

    def add(self, line: int, text: str) -> None:
        if self.muted:
            self.missed += 1
        else:
            self._lines[redacted(text)].add(line)

    def lines(self) -> list[str]:
        ordered = sorted(self._lines.items(), key=lambda item: min(item[1]))
        return [
            f"line{'s' * (len(at) > 1)} {', '.join(map(str, sorted(at)))}: {text}" for text, at in ordered
        ]


def quoted(source: str) -> str:
    line = " ".join(source.replace("\\\n", " ").split())
    text = "".join(char if char.isprintable() else " " for char in line)
    return f"`{text}`" if len(text) <= _MAX_QUOTED else f"`{text[:_MAX_QUOTED]}...`"


@dataclass
class Scope:
    """What a subshell or a branch has its own copy of."""

    variables: dict[str, dict[str, Word]] = field(default_factory=dict)
    """Every variable is an array by key. A plain one has the key `0`."""
    exported: dict[str, int] = field(default_factory=dict)
    """With the line that did it."""
    arguments: list[Word] | None = None
    """A function's. The script's own are unknown."""
    folder: Word = ()
    files: dict[str, str] = field(default_factory=dict)
    """By path, the texts that the script has written from here-documents."""

    def copy(self) -> "Scope":
        variables = {name: dict(items) for name, items in self.variables.items()}
        return Scope(variables, dict(self.exported), copy.copy(self.arguments), self.folder, dict(self.files))


class Leave(Exception):
    """`break`, `continue`, `return` or `exit`, which is its argument."""


class Shell:
    """The state of one import: the script's variables, the sweep file's parameters, and the remarks."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.scope = Scope()
        self.remarks = Remarks()
        self.params: dict[str, Any] = {}
        self.line = 1
        self.assigning: str | None = None
        """The variable whose value is being worked out, after which a new parameter is named."""
        self.function = ""
        self._origins: dict[str, object] = {}
        self._spellings: defaultdict[str, dict[float, str]] = defaultdict(dict)
        """By axis or parameter, the numbers that the script writes otherwise than a trial gets them."""

    @contextlib.contextmanager
    def own_scope(self) -> Iterator[Scope]:
        """Goes on in a copy of the scope, as a subshell does, and then returns to the original."""
        outer, self.scope = self.scope, self.scope.copy()
        try:
            yield self.scope
        finally:
            self.scope = outer

    def remark(self, text: str, line: int | None = None) -> None:
        """Notes something for the user to review, by default about the line that is being run."""
        self.remarks.add(line or self.line, text)

    def get(self, name: str) -> Word | None:
        return self.scope.variables.get(name, {}).get("0")

    def set(self, name: str, word: Word) -> None:
        self.scope.variables.setdefault(name, {})["0"] = word

    def parameter(self, name: str, origin: object, default: str | None) -> Piece:
        """A parameter of the sweep file, for what comes from outside the script."""
        stem = re.sub(r"\W+", "_", name).strip("_").lower() or "value"
        stem = f"{stem}_value" if stem in GIVEN else stem
        names = (stem if number == 1 else f"{stem}_{number}" for number in range(1, 10_000))
        name = next(one for one in names if self._origins.setdefault(one, origin) == origin)
        self.params[name] = UNKNOWN if default is None else scalar(default)
        return Piece(None, name) if default is None else self.value_of(name, default)

    def value_of(self, name: str, text: str, loops: frozenset[tuple[str, str]] = frozenset()) -> Piece:
        """One value of an axis or a parameter."""
        if as_argument(value := scalar(text)) != text:
            self._spellings[name][value] = text
        return Piece(text, name, loops)

    def as_spelt(self, hole: str) -> str:
        """An expression that gives the numbers of an axis or a parameter as the script writes them."""
        cases = self._spellings.get(hole, {}).items()
        expression = "".join(f"'{text}' if {hole} == {text} else " for _, text in cases) + hole
        if len(expression) <= MAX_LENGTH:
            return expression
        self.remark(f"the values of {hole} are spelt otherwise inside names, such as 0.0005 for 5e-4")
        return hole

    def axis(self, variable: str) -> str:
        """The name of a loop's axis, which no parameter may have too."""
        name = "task" if re.fullmatch(r"(?:SLURM|LSB|PBS)_[A-Z_]+", variable) else variable
        while name in GIVEN or self._origins.setdefault(name, self) is not self:
            name += "_each"
        return name

    def unknown(self, source: str, why: str = "cannot know", name: str | None = None) -> Piece:
        """Remarks on a value that cannot be known, and makes it a parameter for the user to fill in."""
        self.remark(f"{why} {quoted(source)}")
        return self.parameter(self.assigning or name or f"value_at_line_{self.line}", source, None)

    def refusal(self, cause: str, fix: str) -> InputError:
        return InputError(Problem(cause, fix, place=f"{self.source}:{self.line}"))
