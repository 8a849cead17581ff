"""`sweep import`: a bash script or a W&B sweep file becomes one of ours. A script is never run."""

from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError, Problem
from .bash import read_calls
from .drafting import draft
from .shell import Shell
from .wandb import SUFFIXES, WandbFile
from .writing import write_file


@dataclass(frozen=True)
class Imported:
    """A sweep file's text, what it comes to in a few words, and what the user should review."""

    text: str
    summary: str
    remarks: list[str]


def import_script(path: Path) -> Imported:
    """Turns a bash script or a W&B sweep file into a sweep file. Raises InputError."""
    if path.suffix.lower() in SUFFIXES:
        return _import_wandb_file(path)
    shell = Shell(str(path))
    calls = read_calls(path, shell)
    if not calls:
        fix = "It should run a Python script, by itself or through a launcher such as torchrun."
        fix = "\n".join([fix, *shell.remarks.lines()[:10]])
        raise InputError(Problem(f"{path} launches no training program", fix))
    keys, summary = draft(calls, shell)
    remarks = shell.remarks.lines()
    return Imported(write_file(path, keys, remarks, guesses_objective=True), summary, remarks)


def _import_wandb_file(path: Path) -> Imported:
    file = WandbFile(path)
    keys, remarks = file.sweep_keys(), file.remarks.lines()
    summary = f"a sweep over {', '.join(keys['space']) or 'one point'}"
    return Imported(write_file(path, keys, remarks, guesses_objective=False), summary, remarks)
