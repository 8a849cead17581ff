"""Imports our sibling packages by location, so that a user's modules of the same names work beside them."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[2]


def import_own(package: str, alias: str) -> ModuleType:
    """Our `package`, imported under the name `alias`, whatever comes first on `sys.path`."""
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, ROOT / package / "__init__.py")
        assert spec and spec.loader
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return sys.modules[alias]


def built_in_trainables() -> ModuleType:
    """Our `trainables`. The plain name stays free for the user's, which is why it imports relatively."""
    return import_own("trainables", "_sweep_trainables")


def report_page() -> ModuleType:
    """Our `dashboards.report`, for the Python API. The plain name stays free for the user's, as above."""
    return importlib.import_module(".report", import_own("dashboards", "_sweep_dashboards").__name__)


def own_program(module: str, *arguments: str) -> list[str]:
    """The command that calls `serve` of one of our modules in a fresh process."""
    boot = f"import sys; sys.path.append(sys.argv.pop(1)); from {module} import serve; serve()"
    return [sys.executable, "-P", "-c", boot, str(ROOT), *arguments]
