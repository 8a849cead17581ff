"""Finds out what a run is made with: asks git, the interpreter that trains, and the cluster."""

import contextlib
import json
import platform
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from ..core.distribution import installed
from ..core.errors import counted
from ..planning.plan import Plan
from ..store.provenance import Provenance
from .gpus import local_gpus

_LIBRARIES = ("torch", "transformers", "deepspeed", "megatron-core", "peft", "trl", "accelerate", "lightning")
_ASK_VERSIONS = """
import importlib.metadata, json, platform, sys
found = {"python": platform.python_version()}
for name in sys.argv[1:]:
    for one in importlib.metadata.distributions(name=name):
        found.setdefault(name, one.version)
print(json.dumps(found))
"""
_UNTRACKED_OUTPUT = re.compile(r"\?\? (?!.*\.(?:py|sh|ya?ml|toml)\"?$)")
"""A file that git does not know makes the tree dirty only if it may be code."""
_SECONDS = 10


def provenance_of(plan: Plan) -> Provenance:
    """What cannot be found out is left out, and never stops the run."""
    began, git = datetime.now(UTC).isoformat(timespec="milliseconds"), ("git", "--no-optional-locks")
    commit = _printed(plan.cwd, *git, "rev-parse", "HEAD")
    changes = _printed(plan.cwd, *git, "status", "--porcelain") if commit else None
    is_dirty = None if changes is None else not all(map(_UNTRACKED_OUTPUT.match, changes.splitlines()))
    python, names = plan.trainable.main_python or sys.executable, (*_LIBRARIES, installed(), "ray", "optuna")
    versions = {}
    with contextlib.suppress(ValueError):
        versions = json.loads(_printed(plan.cwd, python, "-c", _ASK_VERSIONS, *names) or "")
    return Provenance(began, commit, is_dirty, versions, _hardware(plan))


def _printed(folder: Path, *command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS, check=True)
        return done.stdout.decode(errors="replace").strip()
    return None


def _hardware(plan: Plan) -> str:
    """The counts are the cluster's, and the models those of this machine."""
    counts, nodes = plan.hardware.counts(), len(plan.hardware.nodes)
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(errors="replace"))
    cards = dict(local_gpus()) if counts["gpus"] else ()
    models = {"cpus": processor[1] if processor else platform.machine(), "gpus": ", ".join(cards)}
    devices = (
        counted(count, kind[:-1].upper()) + f" ({models.get(kind)})" * bool(models.get(kind))
        for kind, count in counts.items()
        if count
    )
    return ", ".join(devices) + f" on {nodes} nodes" * (nodes > 1)
