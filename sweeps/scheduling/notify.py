"""`notify`: runs the user's command when a run ends, with the results' JSON on its standard input."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

from ..core.errors import InputError
from ..planning.plan import Plan
from ..results import Results
from ..scripts.job import filled_words, program_of, values_of
from ..store.folder import SweepFolder

SECONDS = 20
"""How long the command is waited for."""


@contextlib.contextmanager
def notifying(plan: Plan, folder: SweepFolder, note: Callable[[str], None]) -> Iterator[None]:
    """Runs the command on leaving, however that comes about. Whatever goes wrong with it is only noted."""
    outcome, error = "done", None
    try:
        yield
    except BaseException as raised:
        is_interrupt = isinstance(raised, KeyboardInterrupt)
        outcome, error = ("interrupted", None) if is_interrupt else ("failed", plan.redactor(str(raised)))
        raise
    finally:
        if plan.settings.notify:
            try:
                trouble = _notify(plan, folder, {"outcome": outcome, "error": error})
            except (OSError, ValueError, KeyError) as failure:
                trouble = f"could not be run: {failure}"
            if trouble:
                note(plan.redactor(f"The command under `notify` {trouble.rstrip('.')}."))


def _notify(plan: Plan, folder: SweepFolder, ending: dict[str, Any]) -> str | None:
    """Returns what went wrong with it, if anything did."""
    results: dict[str, Any] = {"name": plan.settings.name, "best": None, "trials": []}
    with contextlib.suppress(InputError):  # the run has ended before it had a folder
        results = Results.load(folder.shown).to_json()
    env = os.environ | plan.settings.env | {"SWEEP_DIR": str(folder.path), "SWEEP_OUTCOME": ending["outcome"]}
    words = filled_words(plan.settings.notify or [], values_of(plan.resolver.fixed, env))
    command = [word for part in program_of(words, sys.executable) for word in part]
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as printed:
        given.write(json.dumps(results | ending).encode())
        given.seek(0)
        streams: dict[str, Any] = {"stdin": given, "stdout": printed, "stderr": printed}
        with subprocess.Popen(
            command, cwd=plan.document.folder, env=env, start_new_session=True, **streams
        ) as process:
            try:
                status = process.wait(SECONDS)
            except subprocess.TimeoutExpired:
                return f"was ended after {SECONDS} s"
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        printed.seek(0)
        last = printed.read().decode(errors="replace").strip().rpartition("\n")[2][-300:]
    return f"exited with status {status}{': ' * bool(last)}{last}" if status else None
