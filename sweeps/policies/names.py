"""The values of `prune` that are sweep's own. Checking them needs no import of Optuna."""

from typing import Any

from .cuts import CUTS

NAMES = ("auto", *CUTS, "none")


def is_auto(prune: Any) -> bool:
    return prune is True or prune == "auto"
