"""`base_config`: the user's own YAML, JSON or TOML file, and copies of it with a trial's parameters set."""

import copy
import io
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import tomlkit
import webencodings
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from ..core.errors import InputError, Problem
from ..core.template import with_points
from ..file.document import Origin
from ..file.reading import YamlReader
from ..own.search_spaces import assign, at_every_depth, parents_of

_MAX_BYTES = 2**20
_YAML_SUFFIXES = (".yaml", ".yml")
_KEY = ("base_config",)


@dataclass(frozen=True)
class BaseConfig:
    """A configuration file's name and text, and its values at every depth under their dotted names."""

    name: str
    text: str
    values: dict[str, Any]

    @classmethod
    def read(cls, path: Path, shown: str) -> Self:
        """Raises InputError."""
        suffix = path.suffix.lower()
        if suffix not in (*_YAML_SUFFIXES, ".json", ".toml"):
            fix = "Give a .yaml, .json or .toml file. For other text, use `config` with `${name}` in it."
            raise InputError(Problem(f"base_config is {shown}, whose format is unknown", fix, _KEY))
        try:
            with path.open("rb") as file:
                if len(data := file.read(_MAX_BYTES + 1)) > _MAX_BYTES:
                    raise ValueError("it is larger than the limit of 1 MiB")
            text = webencodings.decode(data, "utf-8", "strict")[0].replace("\r\n", "\n")
            if suffix in _YAML_SUFFIXES:
                tree = YamlReader(Origin(shown, path.parent, 1)).read(text)
                _yaml().compose(text)  # that reader forgives slips which a copy would keep
            else:
                tree = _loaded(text, suffix)
            if not isinstance(tree, dict):
                raise ValueError("it is no mapping of keys to values")
            return cls(path.name, text, at_every_depth(tree))
        except InputError:
            raise
        except (OSError, ValueError, RecursionError, YAMLError) as error:
            cause = f"base_config {shown} cannot be read: {getattr(error, 'strerror', None) or error}"
            raise InputError(
                Problem(cause, "Give a valid file in UTF-8, as your script reads it.", _KEY)
            ) from None

    def obstacle(self, name: str, others: Mapping[str, Any]) -> str | None:
        """Why this dotted name cannot be set beside the `others`, if it cannot."""
        for parent in () if name in self.values else parents_of(name):
            value, child = others.get(parent, self.values.get(parent)), name[len(parent) + 1 :].split(".")[0]
            if isinstance(value, list) and child not in map(str, range(len(value))):
                return f"`{parent}` is a list of {len(value)} there"
            if not isinstance(value, dict | list | None):
                return f"`{parent}` is a single value there"
        plain = (one for one in parents_of(name) if one in others)
        return next((f"`{one}` is set to a single value" for one in plain), None)

    def with_settings(self, settings: Mapping[str, Any]) -> str:
        """The text of a copy in which these dotted names have these values."""
        suffix = Path(self.name).suffix.lower()
        if suffix in _YAML_SUFFIXES:
            nodes = _YamlTree(self.text)
            for name, value in settings.items():
                nodes.set(name, value)
            return nodes.text()
        tree = assign(_loaded(self.text, suffix), settings)
        return _json(tree, indent=2) if suffix == ".json" else tomlkit.dumps(_without_nulls(tree))


def _loaded(text: str, suffix: str) -> Any:
    return json.loads(text) if suffix == ".json" else tomlkit.parse(text).unwrap()


def _json(value: Any, indent: int | None = None) -> str:
    return with_points(json.dumps(value, indent=indent, ensure_ascii=False))


def _without_nulls(value: Any) -> Any:
    """TOML has no null: a key that has no value is left out."""
    if isinstance(value, dict):
        return {name: _without_nulls(item) for name, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value if item is not None] if isinstance(value, list) else value


class _YamlTree:
    """A YAML document as nodes, which keep each value's spelling, its tag and its aliases.

    A change at an anchor reaches its aliases, as an edit by hand would. One through an alias changes a copy.
    """

    def __init__(self, text: str) -> None:
        self._root = _yaml().compose(text)
        self._places: defaultdict[Node, list[tuple[Node, int]]] = defaultdict(list)
        """Each node's parents, with its position in them. The first is where it is written out."""
        self._find_places(self._root)

    def _find_places(self, parent: Node) -> None:
        for position in () if isinstance(parent, ScalarNode) else range(len(parent.value)):
            child = _child(parent, position)
            self._places[child].append((parent, position))
            if len(self._places[child]) == 1:
                self._find_places(child)

    def set(self, name: str, value: Any) -> None:
        parent = self._root
        while True:
            head, _, rest = (name, "", "") if _entry(parent, name) else name.partition(".")
            position = _position(parent, head)
            child = _child(parent, position)
            is_written_here = self._places[child][:1] == [(parent, position)]
            if not rest or isinstance(child, ScalarNode):
                new = _yaml().compose("{}" if rest else _json(value))
            else:
                new = child if is_written_here else _copied(child)
            for holder, place in self._places[child] if is_written_here else [(parent, position)]:
                if _child(holder, place) is child:
                    is_mapping = isinstance(holder, MappingNode)
                    holder.value[place] = (holder.value[place][0], new) if is_mapping else new
            if not rest:
                return
            parent, name = new, rest

    def text(self) -> str:
        text = io.StringIO()
        _yaml().serialize(self._root, text)
        return text.getvalue()


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.width = 2**20
    return yaml


def _copied(node: Node) -> Node:
    own = copy.copy(node)
    own.value = list(node.value)
    return own


def _child(parent: Node, position: int) -> Node:
    child: Node = parent.value[position][1] if isinstance(parent, MappingNode) else parent.value[position]
    return child


def _entry(mapping: Node, name: str) -> Node | None:
    """The value of a key, which may come from a `<<`."""
    pairs = mapping.value if isinstance(mapping, MappingNode) else []
    merged = (value for key, value in pairs if key.value == "<<")
    sources = (
        one for value in merged for one in (value.value if isinstance(value, SequenceNode) else [value])
    )
    found = [value for key, value in reversed(pairs) if key.value == name]
    return next(filter(None, found or (_entry(source, name) for source in sources)), None)


def _position(parent: Node, name: str) -> int:
    """That of an element or a key. A key that is not written there is added."""
    if isinstance(parent, SequenceNode):
        return int(name)
    if all(key.value != name for key, _ in parent.value):
        key = _yaml().compose(_json(name))
        parent.value.append((key, _entry(parent, name) or _yaml().compose("null")))
    return max(place for place, (key, _) in enumerate(parent.value) if key.value == name)
