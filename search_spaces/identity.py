"""A trial's id and its readable name."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

ID_LENGTH = 12


def canonical(value: Any) -> str:
    """One spelling for equal values: key order does not count, and neither does 3 against 3.0."""
    return json.dumps(_normalised(value), sort_keys=True, separators=(",", ":"))


def _normalised(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _normalised(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_normalised(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value


def stable_hash(value: Any) -> str:
    """A short hash of a JSON value. Sweep folders store it, so it must never change."""
    return hashlib.sha256(canonical(value).encode()).hexdigest()[:ID_LENGTH]


def show(value: Any) -> str:
    """A value as a person would type it in a sweep file.

    >>> show(2e-05), show(0.123456789), show(True), show("adam")
    ('2e-5', '0.123457', 'true', 'adam')
    """
    if isinstance(value, float):
        digits, _, exponent = f"{value:.6g}".partition("e")
        return f"{digits}e{int(exponent)}" if exponent else digits
    if type(value) is int:
        return str(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def point_name(point: Mapping[str, Any]) -> str:
    """A name such as `lr=2e-5 batch_size=32`."""
    return " ".join(f"{name}={show(value)}" for name, value in point.items()) or "default"
