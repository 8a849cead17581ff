"""Lays a profile and `--set` options over a sweep file."""

import contextlib
import copy
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ..core.errors import InputError, Key, Problem, suggest
from ..own.search_spaces import Expression, ExpressionError, NoSuchElement, assign, axes, flatten
from .document import Document, Origin
from .reading import YamlReader

# A list, a mapping, quoted text or one word. Anything else, such as `runs/a #2`, is taken as it stands.
_YAML_VALUE = re.compile(r"""[\[{"'].*|[-+.]{0,2}\w[-+.\w]*""", re.DOTALL)


Named = Literal["profiles", "cases"]

_NOT_OVERRIDES = {"profiles": ("when",), "cases": ("expect", "needs")}


def named(document: Document, kind: Named) -> dict[str, dict[str, Any]]:
    """The well-formed profiles or cases. The others are reported when the settings are checked."""
    written = document.tree.get(kind)
    items = written.items() if isinstance(written, dict) else ()
    return {name: body or {} for name, body in items if isinstance(body, dict | None)}


def automatic_profile(document: Document, hardware: Mapping[str, int]) -> str | None:
    """The first profile whose `when` holds for the counts of `gpus`, `npus` and `cpus`."""
    for name, body in named(document, "profiles").items():
        if "when" not in body:
            continue
        try:
            condition = Expression(str(body["when"]))
            for unknown in condition.names - hardware.keys():
                raise ExpressionError(
                    f"`when` names `{unknown}`, which is unknown", suggest(unknown, hardware)
                )
            if condition.holds(hardware):
                return name
        except ExpressionError as error:
            raise InputError(
                *document.placed([Problem(str(error), error.fix, ("profiles", name, "when"))])
            ) from None
    return None


def with_named(document: Document, kind: Named, name: str) -> Document:
    """Merges a profile or a case over the rest."""
    known = named(document, kind)
    if name not in known:
        fix = suggest(name, known) if known else f"The file has no {kind}."
        raise InputError(*document.placed([Problem(f"there is no {kind[:-1]} `{name}`", fix, (kind,))]))
    body = {key: value for key, value in known[name].items() if key not in _NOT_OVERRIDES[kind]}
    origins = {key[2:]: origin for key, origin in document.origins.items() if key[:2] == (kind, name)}
    return _overlay(document, Document(body, {(): document.origin(()), **origins}))


def with_option(document: Document, option: str, folder: Path) -> Document:
    """Applies one `KEY=VALUE`. The value is read as YAML, and its paths start from `folder`."""
    origin = Origin(f"--set {option}", folder)
    name, equals, text = option.partition("=")
    parts = name.strip().split(".")
    if not equals or not all(parts):
        fix = "Write KEY=VALUE, such as `--set params.data=DIR`."
        raise InputError(Problem("this is not a key with a value", fix, place=str(origin)))
    if parts[0] == "space" and len(parts) > 2:  # an axis may have dots in its name
        is_own_name = parts[-1] == "log" and not _has_int_axis(document, ".".join(parts[1:-1]))
        end = -1 if parts[-1] in axes.AXIS_KEYS and not is_own_name else len(parts)
        parts = ["space", ".".join(parts[1:end]), *parts[end:]]
    value, problems = read_value(text, origin)
    for part in reversed(parts):
        value = {part: value}
    return _overlay(document, Document(value, {(): origin}, problems))


def read_value(text: str, origin: Origin) -> tuple[Any, list[Problem]]:
    """A value that was typed on the command line, and its problems. Raises InputError for bad YAML."""
    reader = YamlReader(origin)
    value = reader.read(text) if _YAML_VALUE.fullmatch(text.strip()) else text
    return value, [Problem(problem.cause, problem.fix, place=str(origin)) for problem in reader.problems]


def _has_int_axis(document: Document, name: str) -> bool:
    space = document.tree.get("space")
    return isinstance(space, dict) and isinstance(axis := space.get(name), dict) and "int" in axis


def _overlay(base: Document, layer: Document) -> Document:
    """Mappings are merged, and all else is replaced. The later layer decides whether a name is an axis."""
    result = Document(
        copy.deepcopy(base.tree), dict(base.origins), [*base.problems, *layer.problems], base.is_bundled
    )
    space = result.tree.get("space")
    if isinstance(space, dict):
        for axis in list(space):
            key = axis.split(".") if axis.startswith("parallel.") else ["params", *axis.split(".")]
            if _is_fixed_by(layer.tree, key):
                del space[axis]
    _merge(result, result.tree, layer, layer.tree, ())
    return result


def _is_fixed_by(tree: Any, key: list[str]) -> bool:
    if key[0] == "parallel" and tree.get("parallel") == "auto":
        return True
    for part in key:
        if not isinstance(tree, dict) or part not in tree:
            return False
        tree = tree[part]
    return True


def _merge(result: Document, into: dict[str, Any], layer: Document, tree: dict[str, Any], at: Key) -> None:
    for name, value in tree.items():
        key = (*at, name)
        if at in (("space",), ("params",)) and value is None and name in into:
            del into[name]
            continue
        if isinstance(value, dict) and isinstance(into.get(name), dict) and not _replaces(key, value):
            _merge(result, into[name], layer, value, key)
            continue
        if isinstance(value, dict) and isinstance(into.get(name), list) and key[0] == "params":
            with contextlib.suppress(NoSuchElement):  # then the mapping is meant to replace the list
                value = assign(into, flatten({name: value}))[name]
        into[name] = copy.deepcopy(value)
        result.origins = {old: origin for old, origin in result.origins.items() if old[: len(key)] != key}
        result.origins |= {new: origin for new, origin in layer.origins.items() if new[: len(key)] == key}
        result.origins[key] = layer.origin(key)


def _replaces(key: Key, value: dict[str, Any]) -> bool:
    """Another kind of axis, or another pruner, has nothing in common with the one below it."""
    if key == ("prune",):
        return "pruner" in value
    if len(key) != 2 or key[0] != "space":
        return False
    is_whole = bool(value.keys() & {"values", "value"}) or value.keys() >= {"min", "max"}
    return any(kind in value for kind in axes.KINDS) or is_whole
