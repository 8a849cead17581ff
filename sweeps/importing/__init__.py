"""`sweep import`: a bash script becomes a sweep file. It is interpreted here, and never run."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError, Problem
from .drafting import draft
from .script import read_calls
from .shell import Shell
from .writing import write_file


@dataclass(frozen=True)
class Imported:
    text: str
    summary: str
    remarks: list[str]


def import_script(path: Path) -> Imported:
    """Raises InputError."""
    shell = Shell(str(path))
    calls = read_calls(path, shell)
    if not calls:
        fix = "It should run a Python script, by itself or through a launcher such as torchrun."
        raise InputError(
            Problem(f"{path} launches no training program", "\n".join([fix, *shell.remarks.lines()[:10]]))
        )
    keys, summary = draft(calls, shell)
    remarks = shell.remarks.lines()
    return Imported(write_file(path, keys, remarks), summary, remarks)
