"""The user's own metric for a built-in task, `score.py:score`: loading it, and trying it before a sweep."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..own import own_program
from .errors import InputError, Problem, suggest
from .source_file import import_file

KEY = ("params", "metrics")

_FORM = 'It gets `(predictions, rows)`, and returns a mapping such as {"bleu": 31.2}.'
_SHOWN_LINES = 20


def file_of(written: str) -> Path:
    return Path(written.rpartition(":")[0])


def load(written: str) -> Callable[..., Any]:
    """Runs the function's file, and returns the function. Raises InputError if it has none of that name."""
    file, name = file_of(written), written.rpartition(":")[2]
    sys.path[:0] = [
        folder for folder in dict.fromkeys(map(str, (file.parent, Path.cwd()))) if folder not in sys.path
    ]
    known = {name: one for name, one in vars(import_file(file)).items() if callable(one)}
    if name not in known:
        fix = suggest(name, known) if known else f"Add `def {name}(predictions, rows):`."
        raise InputError(Problem(f"{file.name} has no function `{name}`", fix, KEY))
    function: Callable[..., Any] = known[name]
    return function


def numbers_in(returned: Any) -> dict[str, float]:
    """The metrics in what the function has returned. Lists and texts, as libraries add them, are left out."""
    found = {}
    for name, value in returned.items() if isinstance(returned, Mapping) else ():
        with contextlib.suppress(TypeError, ValueError):
            if not (isinstance(value, str | bytes) or getattr(value, "shape", None)):
                found[str(name)] = float(value)
    if not found:
        raise InputError(
            Problem(f"params.metrics returned no named number, but {returned!r:.80}", _FORM, KEY)
        )
    return found


def try_out(written: str, arguments: str, cwd: Path, env: Mapping[str, str]) -> list[str]:
    """Calls it in a process of its own, with `arguments` as JSON. Returns its metrics' names.

    Raises InputError.
    """
    if not (file := file_of(written)).is_file():
        nearby = [one.name for one in file.parent.glob("*.py")]
        fix = suggest(file.name, nearby) if nearby else "Correct the path."
        raise InputError(Problem(f"the file {file} of params.metrics does not exist", fix, KEY))
    with tempfile.NamedTemporaryFile("r") as outcome:
        command = own_program(__name__, written, outcome.name)
        options: dict[str, Any] = {"cwd": cwd, "env": {**os.environ, **env}, "errors": "replace"}
        done = subprocess.run(command, input=arguments, capture_output=True, **options)
        found = json.loads(outcome.read() or "{}")
    if "names" in found:
        return list(found["names"])
    printed = "\n".join(done.stderr.splitlines()[-_SHOWN_LINES:])
    cause = f"params.metrics ended its process with status {done.returncode}"
    raise InputError(Problem(found.get("cause", cause), found.get("fix", printed), KEY))


def serve() -> None:
    """The process of `try_out`."""
    written, outcome = sys.argv[1:]
    del sys.argv[1:]
    predictions, rows = json.load(sys.stdin)
    example = f"The first was {predictions[0]!r:.80}, for a row with {', '.join(map(repr, rows[0]))}."
    found: dict[str, Any]
    try:
        found = {"names": list(numbers_in(load(written)(predictions, rows)))}
    except InputError as error:
        found = {"cause": error.problems[0].cause, "fix": error.problems[0].fix}
    except Exception as error:
        shown = traceback.TracebackException.from_exception(error)
        ours = (str(Path(__file__).parent), "<frozen")
        shown.stack[:] = [frame for frame in shown.stack if not frame.filename.startswith(ours)]
        cause = f"params.metrics fails on {len(rows)} dev rows, with predictions that are right and wrong"
        found = {"cause": cause, "fix": f"{''.join(shown.format())}{_FORM} {example}"}
    Path(outcome).write_text(json.dumps(found))
