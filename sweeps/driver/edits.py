"""The difference between a sweep's settings and those of its last run."""

from collections.abc import Iterator
from typing import Any

from ..own.search_spaces import canonical, flatten, show

_MAX_SHOWN = 80


def differences(before: dict[str, Any], now: dict[str, Any]) -> Iterator[str]:
    """Keys that the earlier release did not have are left out."""
    old, new = flatten(before), flatten({key: value for key, value in now.items() if key in before})
    for key in dict.fromkeys([*old, *new]):
        is_own_name = key.startswith(("params.", "space."))
        if (key in old or is_own_name) and _plain(old.get(key)) != _plain(new.get(key)):
            yield f"  {key}: {_shown(old, key)} -> {_shown(new, key)}"


def _shown(values: dict[str, Any], key: str) -> str:
    text = show(values[key]) if key in values else "not set"
    return text if len(text) <= _MAX_SHOWN else f"{text[:_MAX_SHOWN]}..."


def _plain(value: Any) -> str:
    return canonical(None if value == {} else value)
