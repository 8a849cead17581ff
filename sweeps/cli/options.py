"""What the commands share: their common options, and their ways of printing."""

import contextlib
import json
import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ..core.secrets.redaction import Redactor

File = Annotated[str, typer.Argument(metavar="FILE", help="A sweep file, or the name of a bundled recipe.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep folder.")]
NewFolder = Annotated[Path | None, typer.Option(help="The sweep folder. [default: runs/NAME-PROFILE]")]
RetryFailed = Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")]
TrialId = Annotated[str | None, typer.Argument(help="An id or its start. [default: the best trial]")]
Profile = Annotated[str | None, typer.Option(help="Merge this profile over the rest of the file.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a dotted key, such as params.data=DIR. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Address = Annotated[str | None, typer.Option(help="A Ray cluster, in place of an embedded one.")]
OnChange = Annotated[
    Literal["keep", "redo"] | None,
    typer.Option(help="What to do with finished trials whose code or data has changed."),
]


def program() -> str:
    """This command as the user would have to type it: a virtual environment may not be active."""
    found = shutil.which("sweep")
    if found and Path(found).resolve() == Path(sys.argv[0]).resolve():
        return "sweep"
    return shlex.quote(min(sys.argv[0], os.path.relpath(sys.argv[0]), key=len))


@contextlib.contextmanager
def progress() -> Iterator[Any]:
    from ..own.dashboards import Progress

    try:
        with Progress() as shown:
            yield shown
    except KeyboardInterrupt:
        again = " ".join([program(), *map(shlex.quote, sys.argv[1:])])
        print_note(f"Interrupted. Finished trials are kept. The same command goes on:\n  {Redactor()(again)}")
        raise typer.Exit(130) from None


def print_note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))
