"""Hooks: code that runs inside a user's script, and asks its framework for what a log only hints at.

This package runs on the user's interpreter, from Python 3.9 on. So it imports nothing but the standard
library, `core/rungs.py`, `core/evaluations.py`, and what the hooked framework has imported already. A new
hook is a module with `install(module)`, and an entry in `HOOKS`.

The hooks are `huggingface`, `lightning`, `trackers` and `seeding`. They talk through `channel`, the first two
build on `training`, and that saves through `resuming`. Checkpoints pickle classes of this package by their
module's name, so one that moves makes the checkpoints of an earlier release unusable.
"""

from __future__ import annotations

import functools
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

HOOKS = {
    "transformers.trainer": "huggingface",
    "lightning.pytorch": "lightning",
    "pytorch_lightning": "lightning",
    "wandb": "trackers",
    "mlflow.tracking.client": "trackers",
}
"""By the module after whose import it is installed. These report metrics."""
SEEDING = dict.fromkeys(("random", "numpy.random", "torch"), "seeding")
REPORTS_VARIABLE = "SWEEP_HOOKS_REPORT"
"""Empty where the user has named another source of metrics."""


def start() -> None:
    """Readies the hooks. It is called as Python starts."""
    from . import signals

    signals.record_for_rank()
    sys.meta_path.insert(0, PostImportFinder())
    if "random" in sys.modules:
        _install(sys.modules["random"])


class PostImportFinder:
    """On `sys.meta_path`, it installs each hook once the script has imported that hook's module."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in SEEDING and not (name in HOOKS and os.environ.get(REPORTS_VARIABLE)):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader and hasattr(spec.loader, "exec_module"):
            execute = spec.loader.exec_module

            def exec_module(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:  # a zip file's modules share their loader
                    _install(module)

            spec.loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


@functools.cache  # another finder may ask this one again, and so wrap the loader twice
def _install(module: ModuleType) -> None:
    from .channel import say_unfit

    try:
        importlib.import_module(f"{__name__}.{(HOOKS | SEEDING)[module.__name__]}").install(module)
    except Exception as error:
        say_unfit(module.__name__.partition(".")[0], error)
