"""Nested mappings addressed by dotted names, such as `model.layers`."""

from collections.abc import Iterable, Mapping
from typing import Any


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves of `tree` under their dotted names.

    >>> flatten({"model": {"layers": 2}, "lr": 0.1})
    {'model.layers': 2, 'lr': 0.1}
    """
    leaves: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping) and value:
            leaves |= flatten(value, f"{prefix}{key}.")
        else:
            leaves[f"{prefix}{key}"] = value
    return leaves


def at_every_depth(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """The leaves and the branches of `tree` under their dotted names. A list's elements go by their index.

    >>> at_every_depth({"model": {"layers": 2}, "widths": [8]})
    {'model': {'layers': 2}, 'model.layers': 2, 'widths': [8], 'widths.0': 8}
    """
    values: dict[str, Any] = {}
    for key, value in tree.items():
        values[f"{prefix}{key}"] = value
        if isinstance(value, Mapping | list):
            values |= at_every_depth(_by_name(value), f"{prefix}{key}.")
    return values


def _by_name(branch: Mapping[str, Any] | list[Any]) -> Mapping[str, Any]:
    return {str(index): item for index, item in enumerate(branch)} if isinstance(branch, list) else branch


class NoSuchElement(ValueError):
    """A dotted name that leads into a list, but to none of its elements."""

    def __init__(self, name: str, length: int) -> None:
        super().__init__(f"`{name}` is no element of that list, which has {length}")
        self.name = name


def assign(tree: Mapping[str, Any], values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """A copy of `tree` with each dotted name set to its value, parents first. Raises NoSuchElement.

    Below a name whose value is plain, as for a group of Hydra's, the dotted name itself becomes the key.

    >>> assign({"model": {"layers": 2, "heads": 4}, "widths": [8, 8]}, {"model.layers": 3, "widths.0": 16})
    {'model': {'layers': 3, 'heads': 4}, 'widths': [16, 8]}
    >>> assign({}, {"optim.lr": 0.1, "optim": "sgd"})
    {'optim': 'sgd', 'optim.lr': 0.1}
    """
    result = dict(tree)
    for name in _parents_first(values):
        head, _, rest = name.partition(".")
        branch, value = result.get(head), values[name]
        if not rest or name in result or not isinstance(branch, Mapping | list | None):
            result[name] = value
        elif isinstance(branch, list):
            if rest.partition(".")[0] not in (elements := _by_name(branch)):
                raise NoSuchElement(prefix + name, len(branch))
            result[head] = [*assign(elements, {rest: value}, f"{prefix}{head}.").values()]
            if len(result[head]) > len(branch):
                raise NoSuchElement(prefix + name, len(branch))
        else:
            result[head] = assign(branch or {}, {rest: value}, f"{prefix}{head}.")
    return result


def parents_of(name: str) -> list[str]:
    """The names that a dotted one lies below.

    >>> parents_of("a.b.c")
    ['a', 'a.b']
    """
    return [name[:place] for place, char in enumerate(name) if char == "."]


def _parents_first(values: Mapping[str, Any]) -> Iterable[str]:
    return dict.fromkeys(one for name in values for one in (*parents_of(name), name) if one in values)
