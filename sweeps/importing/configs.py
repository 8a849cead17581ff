"""A JSON or YAML file that a script writes for its job becomes the sweep file's `config`."""

import posixpath
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ..own.search_spaces import canonical
from .axes import Axes
from .calls import Call
from .shell import Shell
from .templates import Step


def take_config(steps: Sequence[Step], calls: Sequence[Call], axes: Axes, shell: Shell) -> Any:
    """For the job of each trial. Its argument becomes `${config}`. None if they have no such file."""
    found = [_written_argument(step, call) for step, call in zip(steps, calls, strict=True)]
    if not all(found):
        return None
    trees = []
    for _, _, text in filter(None, found):
        try:
            trees.append(YAML(typ="safe").load(text))
            canonical(trees[-1])
        except (YAMLError, TypeError, ValueError, RecursionError):
            return None
    if not all(isinstance(tree, dict) and tree.keys() == trees[0].keys() for tree in trees):
        return None
    for step, (place, start, _) in zip(steps, filter(None, found), strict=True):
        step.launch.words[place], step.texts[place] = f"{start}${{config}}", None
    shell.remarks.add(calls[0].line, "the file that the script writes for the job is now `config`, as JSON")
    return _template(trees, "config", axes)


def _written_argument(step: Step, call: Call) -> tuple[int, str, str] | None:
    """Its place, what stands before the path, and the file's text."""
    for place, text in enumerate(step.texts):
        key, equals, path = (text or "").rpartition("=")
        if posixpath.normpath(path) in call.files:
            return place, key + equals, call.files[posixpath.normpath(path)]
    return None


def _template(values: list[Any], name: str, axes: Axes) -> Any:
    first = values[0]
    if isinstance(first, dict) and all(
        isinstance(one, dict) and one.keys() == first.keys() for one in values
    ):
        return {key: _template([one[key] for one in values], str(key), axes) for key in first}
    if len(set(map(canonical, values))) > 1:
        return f"${{{axes.add(name, values)}}}"
    if isinstance(first, list):
        return [_template([item], name, axes) for item in first]
    return first.replace("$", "$$") if isinstance(first, str) else first
