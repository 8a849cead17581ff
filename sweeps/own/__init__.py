"""Our other top-level packages, imported by location: `from sweeps.own.search_spaces import Layout`.

Our code never imports `search_spaces`, `trainables` or `dashboards` by those names, which so stay free for a
user's modules. The stubs beside this file tell a type checker what the longer names hold.
"""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
"""The folder that has our packages."""

__path__ = [str(ROOT)]


def own_program(module: str, *arguments: str) -> list[str]:
    """The command that calls `serve` of one of our modules in a fresh process."""
    boot = f"import sys; sys.path.append(sys.argv.pop(1)); from {module} import serve; serve()"
    return [sys.executable, "-P", "-c", boot, str(ROOT), *arguments]
