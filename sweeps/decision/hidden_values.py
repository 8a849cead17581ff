"""Puts secrets back into stored settings, for a trial that is run again."""

import json
import os
from typing import Any

from ..core.secrets.redaction import HIDDEN, HIDDEN_TOKEN, redacted
from ..own.search_spaces import flatten


def hidden_keys(keys: dict[str, Any]) -> list[str]:
    """The dotted keys whose values have lost a secret. A `***` where none could have stood is the user's."""
    plain = flatten(keys)
    filled = json.loads(json.dumps(plain, default=str).replace(HIDDEN, "0a" * 8))
    hidden = redacted(filled)
    return [
        name
        for name, value in plain.items()
        if HIDDEN_TOKEN in str(value) or (HIDDEN in str(value) and hidden[name] != filled[name])
    ]


def revealed(stored: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """Takes each from the settings as `written`, or else from the variable of its name in capitals."""
    hidden, result = redacted(written), dict(stored)
    for name, value in stored.items():
        if isinstance(value, dict):
            result[name] = revealed(value, written[name] if isinstance(written.get(name), dict) else {})
        elif HIDDEN in str(value) and hidden.get(name) == value:
            result[name] = written[name]
        elif value in (HIDDEN, HIDDEN_TOKEN):
            result[name] = os.environ.get(name.upper().replace("-", "_"), value)
    return result
