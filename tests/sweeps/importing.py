"""Imports a script, and plans the sweep file that it gives."""

from pathlib import Path

from sweeps import Sweep
from sweeps.importing import import_script
from tests.support import write


def imported(script):
    made = import_script(script if isinstance(script, Path) else write("job.sh", script))
    Path("s.yaml").write_text(made.text, encoding="utf-8")
    return Sweep.from_file("s.yaml").plan(), made


def commands(script):
    return [" ".join(trial["command"]) for trial in imported(script)[0]["trials"]]
