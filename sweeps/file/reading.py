"""Reads YAML 1.2, or Python values, into a Document, within fixed limits."""

import math
import os
import re
import warnings
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import webencodings
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from ..core.errors import InputError, Key, Problem, dotted, suggest
from .document import Document, Origin
from .foreign_axes import is_foreign_object

MAX_BYTES = 128 * 1024
MAX_VALUES = 50_000
"""Counted after aliases are expanded."""
MAX_DEPTH = 32

_YAML = "tag:yaml.org,2002:"
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u2212": "-"})  # what a copy from a web page brings along


def find_file(name: str | os.PathLike[str]) -> tuple[Path, bool]:
    """The sweep file of that name, and whether it is a bundled recipe."""
    path = Path(name).expanduser()
    if path.exists() and not path.is_dir():
        return path, False
    recipes = {entry.name: entry for entry in resources.files("sweeps").joinpath("recipes").iterdir()}
    for candidate in (str(name), f"{name}.yaml"):
        if candidate in recipes:
            return Path(str(recipes[candidate])), True
    if path.is_dir():
        raise InputError(Problem(f"{path} is a folder", "Give a sweep file; `sweep init` writes one."))
    nearby = [str(entry) for entry in path.parent.glob("*.y*ml")]
    raise InputError(
        Problem(
            f"{name} is neither a file nor a bundled recipe",
            f"{suggest(str(name), sorted({*nearby, *recipes}))} `sweep init` writes a new sweep file.",
        )
    )


def read_file(path: Path, shown_as: str, is_bundled: bool = False) -> Document:
    origin = Origin(shown_as, Path.cwd() if is_bundled else path.absolute().parent.resolve(), 1)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _refusal(origin, f"cannot be read: {error.strerror}", "Check its permissions.") from None
    if len(raw) > MAX_BYTES:
        cause = f"the file is larger than the limit of {MAX_BYTES // 1024} KiB"
        raise _refusal(
            origin, cause, "Keep data in files of its own, and give ranges in place of long lists."
        )
    try:
        text, _ = webencodings.decode(raw, "utf-8", "strict")
    except UnicodeDecodeError as error:
        origin = Origin(origin.source, origin.folder, error.object[: error.start].count(b"\n") + 1)
        raise _refusal(origin, "the file is not UTF-8 text", "Save it as UTF-8.") from None
    reader = YamlReader(origin)
    tree = reader.read(text)
    if not isinstance(tree, dict):
        cause = "the file is empty" if tree is None else "the file is not a mapping of keys to values"
        raise _refusal(origin, cause, "`sweep init` writes a sweep file to start from.")
    return Document(tree, {**reader.origins, (): origin}, reader.problems, is_bundled)


def _refusal(origin: Origin, cause: str, fix: str) -> InputError:
    return InputError(Problem(cause, fix, place=str(origin)))


class YamlReader:
    """Builds values from YAML nodes itself, to keep lines, to see every duplicate and to bound aliases."""

    def __init__(self, origin: Origin) -> None:
        self.origins: dict[Key, Origin] = {}
        self.problems: list[Problem] = []
        self._origin = origin
        self._yaml = YAML(typ="safe", pure=True)
        self._count = 0

    def read(self, text: str) -> Any:
        text = re.sub(r"[ \t]+(?=\r?$)", "", text.translate(_LOOKALIKES), flags=re.MULTILINE)
        try:
            with warnings.catch_warnings(action="ignore"):
                root = self._yaml.compose(text)
        except RecursionError:
            raise self._too_deep(0) from None
        except YAMLError as error:
            raise self._syntax_error(error, text) from None
        return None if root is None else self._value(root, (), 0)

    def _at(self, line: int) -> Origin:
        return Origin(self._origin.source, self._origin.folder, self._origin.line and line + 1)

    def _too_deep(self, line: int) -> InputError:
        cause = f"values are nested deeper than the limit of {MAX_DEPTH} levels"
        return _refusal(self._at(line), cause, "Flatten them. An alias must not contain itself.")

    def _syntax_error(self, error: YAMLError, text: str) -> InputError:
        mark = getattr(error, "problem_mark", None)
        line = mark.line if mark else text[: getattr(error, "position", 0)].count("\n")
        detail = getattr(error, "problem", None) or str(error).splitlines()[0]
        fix = "Check the indentation, brackets and quotes on this line and the one before."
        if "\\t" in detail:
            fix = "Use spaces in place of tabs."
        elif "another document" in detail:
            fix = "Keep one sweep in a file: remove this `---`."
        return _refusal(self._at(line), f"this is not valid YAML: {detail}", fix)

    def _value(self, node: Node, key: Key, depth: int) -> Any:
        self._count += 1
        if self._count > MAX_VALUES:
            cause = f"the file expands to more than the limit of {MAX_VALUES:,} values"
            raise _refusal(self._at(node.start_mark.line), cause, "Use fewer aliases inside aliases.")
        if depth > MAX_DEPTH:
            raise self._too_deep(node.start_mark.line)
        if isinstance(node, MappingNode):
            return self._mapping(node, key, depth)
        if isinstance(node, SequenceNode):
            for index, item in enumerate(node.value):
                self.origins[(*key, index)] = self._at(item.start_mark.line)
            return [self._value(item, (*key, index), depth + 1) for index, item in enumerate(node.value)]
        kind = str(node.tag).removeprefix(_YAML)
        if kind in ("str", "timestamp", "value", "merge"):
            return node.value
        try:
            if kind in ("int", "float", "bool", "null"):
                value = getattr(self._yaml.constructor, f"construct_yaml_{kind}")(node)
                if kind != "float" or math.isfinite(value):
                    return value
            cause = "is not a finite number" if kind == "float" else f"has the unsupported tag {node.tag}"
        except (ValueError, KeyError):
            cause = f"is not a valid {kind}"
        self.problems.append(Problem(f"{dotted(key)} {cause}", "Write a plain number or quoted text.", key))
        return node.value

    def _mapping(self, node: MappingNode, key: Key, depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        merges = [value for name, value in node.value if str(name.tag) == f"{_YAML}merge"]
        for merge in merges:
            for source in reversed(merge.value) if isinstance(merge, SequenceNode) else [merge]:
                merged = self._value(source, key, depth + 1)
                if not isinstance(merged, dict):
                    place = self._at(source.start_mark.line)
                    raise _refusal(place, "`<<` is given something that is no mapping", "Give it a mapping.")
                result |= merged
        first_lines: dict[str, int] = {}
        for name_node, value_node in node.value:
            name, origin = name_node.value, self._at(name_node.start_mark.line)
            if str(name_node.tag) == f"{_YAML}merge":
                continue
            if not isinstance(name, str):
                raise _refusal(origin, "a key is a list or a mapping", "Use a plain name as the key.")
            if name in first_lines:
                cause = f"duplicate key `{dotted((*key, name))}`, first given on line {first_lines[name]}"
                self.problems.append(Problem(cause, "Keep one of the two.", (*key, name), str(origin)))
                continue
            first_lines[name] = name_node.start_mark.line + 1
            self.origins[(*key, name)] = origin
            result[name] = self._value(value_node, (*key, name), depth + 1)
        return result


def read_keywords(keys: Mapping[str, Any]) -> Document:
    """The arguments of `Sweep(...)`, with tuples, ranges, paths and NumPy values made plain."""
    problems: list[Problem] = []

    def plain(value: Any, key: Key) -> Any:
        if isinstance(value, Mapping):
            return {str(name): plain(item, (*key, str(name))) for name, item in value.items()}
        if isinstance(value, list | tuple | range):
            return [plain(item, (*key, index)) for index, item in enumerate(value)]
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if type(value).__module__ == "numpy":
            return plain(value.tolist(), key)
        if key[0] == "space" and len(key) == 2 and is_foreign_object(value):
            return value
        finite = isinstance(value, float) and math.isfinite(value)
        if (
            key[0] in ("params", "space")
            and len(key) > 1
            and not (finite or isinstance(value, str | int | None))
        ):
            cause = f"{dotted(key)} is {value!r}, which cannot be stored as JSON"
            problems.append(
                Problem(cause, "Pass a name or a finite number, and look it up in the function.", key)
            )
            return repr(value)
        return value

    tree = {name: plain(value, (name,)) for name, value in keys.items()}
    return Document(tree, {(): Origin("Sweep(...)", Path.cwd())}, problems)
