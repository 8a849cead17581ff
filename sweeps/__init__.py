"""Hyperparameter sweeps for multi-rank training. The names exported here are the public API."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .core.errors import InputError
    from .core.trial import Trial
    from .results import Results, TrialResult
    from .sweep import Sweep

__all__ = ["InputError", "Results", "Sweep", "Trial", "TrialResult"]

# Imported on first use, so that a rank, or `sweep --help`, loads only what it needs.
_MODULES = {
    "InputError": "core.errors",
    "Results": "results",
    "Sweep": "sweep",
    "Trial": "core.trial",
    "TrialResult": "results",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_MODULES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
