"""The commands and their options."""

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

from ..errors import InputError, Problem

app = typer.Typer(
    help="Hyperparameter sweeps for multi-rank finetuning. Try `sweep run afqmc.yaml`, or `sweep init`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

File = Annotated[str, typer.Argument(metavar="FILE", help="A sweep file, or the name of a bundled recipe.")]
Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A sweep folder.")]
Profile = Annotated[str | None, typer.Option(help="Merge this profile over the rest of the file.")]
Options = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Set a dotted key, such as params.data=DIR. Repeatable."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]


def _program() -> str:
    """This command as the user would have to type it: a virtual environment may not be active."""
    found = shutil.which("sweep")
    if found and Path(found).resolve() == Path(sys.argv[0]).resolve():
        return "sweep"
    return shlex.quote(min(sys.argv[0], os.path.relpath(sys.argv[0]), key=len))


@contextlib.contextmanager
def _progress() -> Iterator[Any]:
    from dashboards.progress import Progress

    try:
        with Progress() as progress:
            yield progress
    except KeyboardInterrupt:
        print("Interrupted. Finished trials are kept; run the same command again to go on.", file=sys.stderr)
        raise typer.Exit(130) from None


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, allow_nan=False))


@app.command()
def run(
    file: File,
    profile: Profile = None,
    options: Options = None,
    dir: Annotated[Path | None, typer.Option(help="The sweep folder. [default: runs/NAME-PROFILE]")] = None,
    address: Annotated[str | None, typer.Option(help="A Ray cluster, in place of an embedded one.")] = None,
    on_change: Annotated[
        Literal["keep", "redo"] | None,
        typer.Option(help="What to do with finished trials whose code or data has changed."),
    ] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run failed trials again.")] = False,
) -> None:
    """Run a sweep, or whatever is missing of it."""
    from dashboards.ranking import print_next_steps, print_ranking

    from ..sweep import Sweep

    with _progress() as progress:
        sweep = Sweep.from_file(file, profile, options or ())
        results = sweep._run(dir, address, on_change, retry_failed, progress)
    print_ranking(results, limit=20)
    print_next_steps(results, _program())
    raise typer.Exit(0 if results.best else 1)


@app.command()
def plan(file: File, profile: Profile = None, options: Options = None, as_json: AsJson = False) -> None:
    """Check a sweep and list its trials. Starts nothing."""
    from ..sweep import Sweep

    planned = Sweep.from_file(file, profile, options or ()).plan()
    if as_json:
        _print_json(planned)
    else:
        from dashboards.plan import print_plan

        print_plan(planned)


@app.command()
def check(
    file: File,
    profile: Profile = None,
    options: Options = None,
    dir: Annotated[Path | None, typer.Option(help="Where each check gets a numbered folder.")] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write JUnit XML to this file.")] = None,
) -> None:
    """Run a file's named cases against their expectations."""
    from ..sweep import Sweep

    with _progress() as progress:
        cases = Sweep.from_file(file, profile, options or ())._check(dir, progress)
    print()
    for case in cases:
        verdict = "passed" if case.passed else "FAILED TO RUN" if case.error else "FAILED ITS CHECK"
        print("\n    ".join([f"{case.name}: {verdict}", *(case.error or "").splitlines(), *case.failures]))
    passed = sum(case.passed for case in cases)
    print(f"\n{passed} of {len(cases)} cases passed. Their sweep folders are in {cases[0].dir.parent}.")
    if junit:
        from ..checking.junit import write_junit

        write_junit(junit, Path(file).stem, cases)
    raise typer.Exit(0 if passed == len(cases) else 1)


@app.command()
def results(
    dir: Folder,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row of CSV for each trial.")] = False,
) -> None:
    """Show the ranking, also while the sweep runs."""
    from dashboards.ranking import print_csv, print_ranking

    from ..results import Results

    if as_json and as_csv:
        raise InputError(Problem("--json and --csv are both given", "Choose one."))
    loaded = Results.load(dir)
    if as_json:
        _print_json(loaded.to_json())
    elif as_csv:
        print_csv(loaded)
    else:
        print_ranking(loaded)


@app.command()
def logs(
    dir: Folder,
    trial: Annotated[str | None, typer.Argument(help="An id or its start. [default: the best trial]")] = None,
    rank: Annotated[int, typer.Option(min=0, help="Whose output to show.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the trial ends.")] = False,
) -> None:
    """Print what a trial's rank printed."""
    from .logs import print_log

    print_log(dir, trial, rank, follow)


@app.command()
def ui(
    dir: Folder, port: Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")] = 5000
) -> None:
    """Compare the trials in MLflow."""
    from dashboards.mlflow_ui import serve

    from ..results import Results
    from ..tracking.telemetry import QUIET_MLFLOW

    serve(Results.load(dir), port, QUIET_MLFLOW)


@app.command()
def init(file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("sweep.yaml")) -> None:
    """Write a commented sweep file that runs as it is, and its JSON Schema for editors."""
    from .starter import write_starter

    written = shlex.quote(str(write_starter(file)))
    print(f"Wrote {written}. Next:\n  {_program()} plan {written}\n  {_program()} run {written}")
