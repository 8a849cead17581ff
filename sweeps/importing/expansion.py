"""From the syntax of a word to its value: quotes, variables, substitutions, and splitting."""

import dataclasses
import fnmatch
import posixpath
import re
from collections.abc import Iterable

from tree_sitter import Node

from .arithmetic import calculate
from .sequences import braces, seq
from .shell import Piece, Shell, Word, plain, quoted, text_of

_GAP = Piece(" ", "gap")
"""Between two words, before they are cut apart."""
_STAMP = Piece(None, is_stamp=True)
_STAMPS = ("RANDOM", "$", "SLURM_JOB_ID", "SLURM_JOBID", "SLURM_ARRAY_JOB_ID", "EPOCHSECONDS", "BASHPID")
_EXPANSION = re.compile(
    r"\$\{([#!]?)(\w+|[@*#?$])(?:\[([^\]]*)\])?(:?[-=+?]|##?|%%?|//?|\^\^|,,|:)?(.*)\}", re.DOTALL
)
_INHERITED = re.compile(
    r"HOME|USER|TMPDIR|SCRATCH|WORK|.*PATH|.*_HOME|CONDA_PREFIX|VIRTUAL_ENV|HF_\w+|.*_(?:TOKEN|KEY)"
)


def source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


class Expander:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def words(self, nodes: Iterable[Node]) -> list[Word]:
        """As arguments: split at the whitespace of what is not quoted. Nodes that touch are one word."""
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
        """As the value of a variable."""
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
                return [
                    Piece(
                        text[2:-1].encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
                    )
                ]
            case "string":
                return self._string(node)
            case "simple_expansion" | "expansion" | "arithmetic_expansion" | "command_substitution":
                lead = re.match(r"(?:\s|\\\n)*", text)  # the parser may give it the space before it
                found = [
                    *plain(lead[0].replace("\\\n", "") if lead else ""),
                    *self._expanded(node, text[lead.end() if lead else 0 :]),
                ]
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
        is_empty_list = re.fullmatch(r'"\$(?:@|\{(?:@|\w+\[@\])\})"', source(node)) and not text_of(
            tuple(pieces)
        )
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
        if name in ("@", "*") and self._shell.scope.arguments is None:
            self._shell.remark(f"dropped {quoted(text)}: add the script's own arguments to the command")
            return []
        items = self._items(name, index, prefix == "!")
        if prefix == "#":
            length = (
                len(items)
                if items and index in ("@", "*")
                else items and text_of(items[0]) and len(text_of(items[0]) or "")
            )
            return [Piece(str(length))] if length else [self._shell.unknown(text)]
        if operator and operator.lstrip(":") in ("-", "=", "+"):
            return self._with_default(node, name, operator, items)
        if items is None:
            return [self._inherited(name, text)]
        if operator and "?" not in operator:
            edited = [_edited(text_of(item), operator, rest) for item in items]
            return (
                [self._shell.unknown(text)] if None in edited else _joined(plain(one or "") for one in edited)
            )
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
        key = re.sub(
            r"^\$\{?(\w+)\}?$",
            lambda m: text_of(self._shell.get(m[1]) or ()) or "?",
            (index or "0").strip("\"'"),
        )
        if key not in items and index:
            if (number := calculate(index, self._shell)) is None:
                return None
            key = str(
                int(number.text or 0) % len(items)
                if (number.text or "").startswith("-") and items
                else number.text
            )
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
        program = re.match(r"\s*(\S*)", source(commands[0]) if commands else "")
        name = program[1] if program else ""
        if name in ("date", "mktemp", "uuidgen"):
            return [_STAMP]
        if (
            len(commands) == 1
            and commands[0].type == "command"
            and name in ("seq", "echo", "expr", "basename", "dirname", "pwd", "readlink", "realpath")
        ):
            words = self.words(commands[0].children_by_field_name("argument"))
            if name == "echo":
                return [Piece(" ") if piece is _GAP else piece for piece in _joined(words)]
            paths = [word for word in words if not (text_of(word) or "").startswith("-")]
            if name in ("readlink", "realpath") and len(paths) == 1:
                return list(paths[0])
            if name == "expr" and (
                value := calculate(re.sub(r"\\", "", source(commands[0])[4:]), self._shell)
            ):
                return [value]
            if (
                None not in (texts := list(map(text_of, words)))
                and (made := _output(name, [one or "" for one in texts])) is not None
            ):
                return [Piece(made)]
        return [self._shell.unknown(text)]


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
