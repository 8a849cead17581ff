"""From the syntax of a word to its value: quotes, braces, variables, substitutions, and splitting."""

import contextlib
import dataclasses
import fnmatch
import posixpath
import re
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation

from tree_sitter import Node

from ...core.template import as_argument
from ...file.settings import MAX_TRIALS
from ...own.search_spaces import Expression, ExpressionError
from ..shell import Piece, Shell, Word, plain, quoted, text_of, texts_of
from .arithmetic import calculate
from .syntax import source

_GAP = Piece(" ", "gap")
"""Between two words, before they are cut apart."""
_STAMP = Piece(None, is_stamp=True)
_STAMPS = ("RANDOM", "$", "SLURM_JOB_ID", "SLURM_JOBID", "SLURM_ARRAY_JOB_ID", "EPOCHSECONDS", "BASHPID")
_EXPANSION = re.compile(
    r"\$\{([#!]?)(\w+|[@*#?$])(?:\[([^\]]*)\])?(:?[-=+?]|##?|%%?|//?|\^\^|,,|:)?(.*)\}", re.DOTALL
)
_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")
_KNOWN_PROGRAMS = ("seq", "echo", "expr", "basename", "dirname", "pwd", "readlink", "realpath")
_CALCULATOR = re.compile(r'python[\d.]* -c "print\((.*)\)"|bc -l <<< *"(.*)"|echo "(.*)" *\| *bc -l')
_INHERITED = re.compile(
    r"HOME|USER|TMPDIR|SCRATCH|WORK|.*PATH|.*_HOME|CONDA_PREFIX|VIRTUAL_ENV|HF_\w+|.*_(?:TOKEN|KEY)"
)


class Expander:
    """Works out the values of words in the shell's present state."""

    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def words(self, nodes: Iterable[Node]) -> list[Word]:
        """The nodes as arguments: split at whitespace that is not quoted. Nodes that touch are one word."""
        pieces: list[Piece] = []
        end = -1
        for node in (node for node in nodes if node.type != "comment"):
            pieces += [_GAP] * (node.start_byte != end) + self._pieces(node, is_split=True)
            end = node.end_byte
        words: list[list[Piece]] = [[]]
        for piece in pieces:
            words.append([]) if piece is _GAP else words[-1].append(piece)
        return [tuple(piece for piece in word if piece.text != "") for word in words if word]

    def word(self, node: Node | None) -> Word:
        """The node as the value of a variable, which is not split."""
        pieces = self._pieces(node, is_split=False) if node else []
        return tuple(Piece(" ") if piece is _GAP else piece for piece in pieces if piece.text != "")

    def _pieces(self, node: Node, is_split: bool) -> list[Piece]:
        text = source(node)
        if is_split and "{" in text and not re.search(r"[$\"'`]", text) and len(listed := braces(text)) > 1:
            return _joined(map(plain, listed))
        match node.type:
            case "concatenation" | "command_name" | "translated_string":
                return [piece for child in node.children for piece in self._pieces(child, is_split)]
            case "raw_string":
                return [Piece(text[1:-1])]
            case "ansi_c_string":
                escaped = text[2:-1].encode("latin-1", "backslashreplace")
                return [Piece(escaped.decode("unicode_escape", "replace"))]
            case "string":
                return self._string(node)
            case "simple_expansion" | "expansion" | "arithmetic_expansion" | "command_substitution":
                own = re.sub(r"^(?:\s|\\\n)*", "", text)  # the parser may give it the space before it
                found = [*plain(text.removesuffix(own).replace("\\\n", "")), *self._expanded(node, own)]
                return [part for piece in found for part in _split(piece)] if is_split else found
            case "process_substitution":
                return [self._shell.unknown(text)]
        if text.startswith("~/") or text == "~":
            return [Piece(None, "env.HOME"), Piece(text[1:])]
        return [Piece(re.sub(r"\\(.)", r"\1", text.replace("\\\n", "")))]

    def _string(self, node: Node) -> list[Piece]:
        data, start, pieces = node.text or b"", 1, list[Piece]()
        inner = [child for child in node.named_children if child.type != "string_content"]
        for child in (*inner, None):
            end = len(data) - 1 if child is None else child.start_byte - node.start_byte
            literal = data[start:end].decode(errors="replace")
            pieces.append(Piece(re.sub(r'\\([$`"\\])|\\\n', lambda match: match[1] or "", literal)))
            if child:
                pieces += self._pieces(child, is_split=False)
                start = child.end_byte - node.start_byte
        is_list = re.fullmatch(r'"\$(?:@|\{(?:@|\w+\[@\])\})"', source(node))
        is_empty_list = is_list and not text_of(tuple(pieces))
        return [piece for piece in pieces if piece.text != ""] if is_empty_list else pieces

    def _expanded(self, node: Node, text: str) -> list[Piece]:
        if node.type == "command_substitution":
            return self._substituted(node, text)
        if node.type == "arithmetic_expansion":
            inner = text[3:-2] if text.startswith("$((") else text[2:-1]
            return [calculate(inner, self._shell) or self._shell.unknown(text)]
        match = _EXPANSION.fullmatch(text if node.type == "expansion" else f"${{{text[1:]}}}")
        if match is None:
            return [self._shell.unknown(text)]
        prefix, name, index, operator, rest = match.groups()
        if name in ("@", "*") and self._shell.scope.arguments is None and operator in ("-", ":-"):
            self._shell.remark(f"took the default of {quoted(text)}")
            return _joined(self.words(node.named_children[1:]))
        if name in ("@", "*") and self._shell.scope.arguments is None:
            self._shell.remark(f"dropped {quoted(text)}: add the script's own arguments to the command")
            return []
        if name in ("0", "BASH_SOURCE"):  # the sweep file is taken to lie beside the script
            return [Piece(_edited(f"./{posixpath.basename(self._shell.source)}", operator or "#", rest))]
        items = self._items(name, index, prefix == "!")
        if prefix == "#":
            length = items and len(items if index in ("@", "*") else text_of(items[0]) or "")
            return [Piece(str(length))] if length else [self._shell.unknown(text)]
        if operator and operator.lstrip(":") in ("-", "=", "+"):
            return self._with_default(node, name, operator, items)
        if items is None:
            return [self._inherited(name, text)]
        if operator and "?" not in operator:
            edited = [_edited(text_of(item), operator, rest) for item in items]
            if None in edited:
                return [self._shell.unknown(text)]
            items = [plain(one or "") for one in edited]
        return _joined(items)

    def _items(self, name: str, index: str | None, wants_keys: bool) -> list[Word] | None:
        """None when it is not set."""
        scope = self._shell.scope
        if name in ("@", "*", "#") or name.isdecimal():
            if scope.arguments is None or name == "0":
                return None
            if name == "#":
                return [plain(str(len(scope.arguments)))]
            return scope.arguments[int(name) - 1 : int(name)] if name.isdecimal() else scope.arguments
        if name == "FUNCNAME":
            return [plain(self._shell.function)]
        if (items := scope.variables.get(name)) is None:
            return None
        if index in ("@", "*"):
            return list(map(plain, items)) if wants_keys else list(items.values())
        if wants_keys:
            return self._items(text_of(items.get("0", ())) or "?", None, False)
        key = (index or "0").strip("\"'")
        key = re.sub(r"^\$\{?(\w+)\}?$", lambda match: text_of(self._shell.get(match[1]) or ()) or "?", key)
        if key not in items and index:
            if (number := calculate(index, self._shell)) is None:
                return None
            key = number.text or ""
            key = str(int(key) % len(items)) if key.startswith("-") and items else key
        return [items[key]] if key in items else []

    def _with_default(self, node: Node, name: str, operator: str, items: list[Word] | None) -> list[Piece]:
        other = tuple(piece for child in node.named_children[1:] for piece in self.word(child))
        is_set = bool(items) and (any(items or ()) or ":" not in operator)
        if operator.endswith("+"):
            return list(other) if is_set or (items is None and _INHERITED.fullmatch(name)) else []
        if is_set:
            return _joined(items or ())
        if items is None and (default := text_of(other)) and not re.search(r"\s", default):
            self._shell.remark(f"took the default of {quoted(source(node))}")
            other = (self._shell.parameter(self._shell.assigning or _own_name(name), name, default),)
        if operator.endswith("="):
            self._shell.set(name, other)
        return list(other)

    def _inherited(self, name: str, text: str) -> Piece:
        if name in _STAMPS:
            return _STAMP
        if name in ("PWD", "SLURM_SUBMIT_DIR"):
            return Piece(".")
        if _INHERITED.fullmatch(name) and not re.fullmatch(r"\w+_PATH", name.replace("LIBRARY_PATH", "")):
            return Piece(None, f"env.{name}")
        return self._shell.unknown(text, name=_own_name(name))

    def _substituted(self, node: Node, text: str) -> list[Piece]:
        commands = [child for child in node.named_children if child.type != "comment"]
        name = "".join(source(commands[0]).split()[:1]) if commands else ""
        if name in ("date", "mktemp", "uuidgen"):
            return [_STAMP]
        if sums := _CALCULATOR.fullmatch(re.sub(r"^\$\(|^`|[)`]$", "", text).strip()):
            return [self._calculated(next(filter(None, sums.groups()))) or self._shell.unknown(text)]
        is_known = name in _KNOWN_PROGRAMS and [one.type for one in commands] == ["command"]
        printed = self._printed(name, commands[0]) if is_known else None
        return [self._shell.unknown(text)] if printed is None else printed

    def _calculated(self, text: str) -> Piece | None:
        """The value of plain arithmetic on the script's variables, or None if it is anything else."""
        filled = re.sub(r"\$\{?(\w+)\}?", lambda one: text_of(self._shell.get(one[1]) or ()) or "?", text)
        with contextlib.suppress(ExpressionError, KeyError):
            if isinstance(value := Expression(filled.replace("^", "**")).value({}), int | float):
                return Piece(as_argument(value))
        return None

    def _printed(self, program: str, command: Node) -> list[Piece] | None:
        """What one of `_KNOWN_PROGRAMS` prints, or None if that cannot be known."""
        words = self.words(command.children_by_field_name("argument"))
        if program == "echo":
            return [Piece(" ") if piece is _GAP else piece for piece in _joined(words)]
        if program in ("readlink", "realpath"):
            paths = [word for word in words if not (text_of(word) or "").startswith("-")]
            return list(paths[0]) if len(paths) == 1 else None
        if program == "expr":
            value = calculate(source(command)[4:].replace("\\", ""), self._shell)
            return [value] if value else None
        made = None if None in map(text_of, words) else _output(program, texts_of(words))
        return None if made is None else [Piece(made)]


def _own_name(name: str) -> str:
    return f"arg{name}" if name.isdecimal() else name


def _output(program: str, arguments: list[str]) -> str | None:
    if program == "seq":
        return None if (values := seq(arguments)) is None else "\n".join(values)
    if program == "basename" and arguments:
        return posixpath.basename(arguments[0].rstrip("/")).removesuffix("".join(arguments[1:2]))
    if program == "dirname" and arguments:
        return posixpath.dirname(arguments[0].rstrip("/")) or "."
    return "." if program == "pwd" else None


def _edited(text: str | None, operator: str, rest: str) -> str | None:
    if text is None or "$" in rest:
        return None
    if operator in ("^^", ",,"):
        return text.upper() if operator == "^^" else text.lower()
    if operator == ":":
        match = re.fullmatch(r"(\d+)(?::(\d+))?", rest)
        return match and text[int(match[1]) :][: int(match[2] or len(text))]
    if operator[0] == "/":
        old, _, new = (part.replace("\0", "/") for part in rest.replace("\\/", "\0").partition("/"))
        return None if re.search(r"[*?\[]", old) else text.replace(old, new, -1 if operator == "//" else 1)
    for size in range(len(text) + 1)[:: 1 if len(operator) == 1 else -1]:
        cut = size if operator[0] == "#" else len(text) - size
        removed, kept = (text[:cut], text[cut:]) if operator[0] == "#" else (text[cut:], text[:cut])
        if fnmatch.fnmatchcase(removed, rest):
            return kept
    return text


def _joined(words: Iterable[Word]) -> list[Piece]:
    return [piece for word in words for piece in (_GAP, *(word or plain("")))][1:]


def _split(piece: Piece) -> list[Piece]:
    if piece is _GAP or piece.text is None or re.fullmatch(r"\S+", piece.text):
        return [piece]
    parts = re.findall(r"\s+|\S+", piece.text)
    return [_GAP if part.isspace() else dataclasses.replace(piece, text=part, hole=None) for part in parts]


def seq(arguments: list[str]) -> list[str] | None:
    """What `seq` prints. None for arguments that it refuses, and for too many values.

    >>> seq(["3"]), seq(["0.1", "0.2", "0.5"]), seq(["-w", "9", "10"])
    (['1', '2', '3'], ['0.1', '0.3', '0.5'], ['09', '10'])
    """
    try:
        numbers = [Decimal(argument) for argument in arguments if argument != "-w"]
    except InvalidOperation:
        return None
    if not 1 <= len(numbers) <= 3 or not all(number.is_finite() for number in numbers):
        return None
    first = numbers[0] if len(numbers) > 1 else Decimal(1)
    step = numbers[1] if len(numbers) > 2 else Decimal(1)
    if not step or (count := (numbers[-1] - first) / step) > MAX_TRIALS:
        return None
    values = [f"{first + step * place:f}" for place in range(int(count) + 1 if count >= 0 else 0)]
    width = max(map(len, values), default=0) if "-w" in arguments else 0
    return [value.zfill(width) for value in values]


def braces(text: str) -> list[str]:
    """The words that braces expand to.

    >>> braces("{1,3}e-5"), braces("{08..12..2}"), braces("{3..1}"), braces("{x}")
    (['1e-5', '3e-5'], ['08', '10', '12'], ['3', '2', '1'], ['{x}'])
    """
    match = _BRACES.search(text)
    items = match and (match[1].split(",") if "," in match[1] else _range(match[1]))
    if not (match and items):
        return [text]
    words: list[str] = []
    for item in items:
        words += braces(text[: match.start()] + item + text[match.end() :])
        if len(words) > MAX_TRIALS:
            return [text]
    return words


def _range(text: str) -> list[str] | None:
    if not (match := re.fullmatch(r"(-?\d+)\.\.(-?\d+)(?:\.\.-?(\d+))?", text)):
        return None
    step = (int(match[3] or 1) or 1) * (1 if int(match[2]) >= int(match[1]) else -1)
    is_padded = any(re.match(r"0\d", end) for end in (match[1], match[2]))
    return seq([*["-w"] * is_padded, match[1], str(step), match[2]])
