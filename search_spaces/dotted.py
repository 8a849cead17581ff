"""Nested mappings addressed by dotted names, such as `model.layers`."""

from collections.abc import Mapping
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
    """The leaves and the branches of `tree` under their dotted names.

    >>> at_every_depth({"model": {"layers": 2}})
    {'model': {'layers': 2}, 'model.layers': 2}
    """
    values: dict[str, Any] = {}
    for key, value in tree.items():
        values[f"{prefix}{key}"] = value
        if isinstance(value, Mapping):
            values |= at_every_depth(value, f"{prefix}{key}.")
    return values


def assign(tree: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with each dotted name set to its value.

    >>> assign({"model": {"layers": 2, "heads": 4}}, {"model.layers": 3})
    {'model': {'layers': 3, 'heads': 4}}
    """
    result = dict(tree)
    for name, value in values.items():
        head, _, rest = name.partition(".")
        if rest and name not in result:
            branch = result.get(head)
            result[head] = assign(branch if isinstance(branch, Mapping) else {}, {rest: value})
        else:
            result[name] = value
    return result
