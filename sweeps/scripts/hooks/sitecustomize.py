"""Python imports a copy of this file at its start, since sweep puts the copy's folder on `PYTHONPATH`.

It readies sweep's hooks, and then runs the `sitecustomize` that it hides, if there is one.
"""

import os
import sys

_ALIAS = "_sweep"


def _ready_hooks(package: str) -> None:
    """Imports them under another name, which leaves `sweeps` to the script and skips our `__init__.py`."""
    sys.modules[_ALIAS] = alias = type(sys)(_ALIAS)
    alias.__path__ = [package]
    __import__(f"{_ALIAS}.scripts.hooks", fromlist=["start"]).start()


def _import_hidden() -> None:
    own = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]  # noqa: PTH120
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    try:
        if sys.version_info[:2] >= (3, 9) and "SWEEP_PACKAGE" in os.environ:
            _ready_hooks(os.environ["SWEEP_PACKAGE"])
    finally:
        _import_hidden()
