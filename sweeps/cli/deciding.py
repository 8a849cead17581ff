"""The commands that lead from results to a decision."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import InputError, Problem
from ..decision.dtype import Dtype
from .options import Address, AsJson, Folder, OnChange, TrialId, print_json, print_note, program, progress

Folders = Annotated[list[Path], typer.Argument(metavar="DIR...", help="A sweep folder, or several.")]


def results(
    dirs: Folders,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a row of CSV for each trial.")] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a table for a pull request.")] = False,
    latex: Annotated[bool, typer.Option("--latex", help="Print a table for a paper.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Show the live view until the sweep ends.")] = False,
) -> None:
    """Show the ranking, also while the sweep runs. Several sweeps are ranked together."""
    from ..own.dashboards import print_csv, print_ranking, watch_sweep
    from ..results import Results
    from ..scheduling.slurm.jobs import is_running_or_queued, job_of
    from ..store.folder import SweepFolder

    forms = {"--json": as_json, "--csv": as_csv, "--markdown": markdown, "--latex": latex}
    if len(given := [flag for flag, is_given in forms.items() if is_given]) > 1:
        raise InputError(Problem(f"{' and '.join(given[:2])} are both given", "Choose one."))
    if watch and len(dirs) > 1:
        raise InputError(Problem("--watch follows one sweep, but several are given", "Leave it out."))
    dir, folder, job = dirs[0], SweepFolder(dirs[0]), None
    try:
        job = job_of(folder)
    except InputError as error:
        print_note(f"{error.problems[0].cause}.")
    if job:
        if not folder.read_manifest():
            raise InputError(Problem(f"there are no results yet. {job}", "Ask again once it has started."))
        print_note(f"{job}.")
    if watch:
        with contextlib.suppress(KeyboardInterrupt):
            watch_sweep(dir, (lambda: is_running_or_queued(folder)) if job else folder.is_locked)
    loaded = Results.load(*dirs)
    if as_json:
        print_json(loaded.to_json())
    elif as_csv:
        print_csv(loaded)
    elif markdown or latex:
        print(loaded.to_markdown() if markdown else loaded.to_latex())
    else:
        print_ranking(loaded, 20 if watch else None, program())


def logs(
    dir: Folder,
    trial: TrialId = None,
    rank: Annotated[int, typer.Option(min=0, help="Whose output to show.")] = 0,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on until the trial ends.")] = False,
) -> None:
    """Print what a trial's rank printed."""
    from .logs import print_log

    print_log(dir, trial, rank, follow)


def ui(
    dir: Folder,
    port: Annotated[
        int, typer.Option(min=1, max=65535, help="On 127.0.0.1. If it is taken, another.")
    ] = 5000,
) -> None:
    """Compare the trials in MLflow."""
    from ..results import Results
    from ..tracking.left_open import close_left_open
    from ..tracking.local_store import for_server
    from ..tracking.ui import serve

    loaded = Results.load(dir)
    with for_server(loaded, print_note) as served:
        try:
            if served.tracking_uri != loaded.tracking_uri:
                print_note(f"MLflow cannot write or lock its store in {dir}, so this shows a copy as of now.")
                close_left_open(loaded, lambda _: None)
            close_left_open(served, print_note)
            serve(dataclasses.replace(Results.load(dir), tracking_uri=served.tracking_uri), port)
        except KeyboardInterrupt:
            raise typer.Exit(130) from None


def report(
    dirs: Folders,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="[default: DIR/report.html; for several, ./report.html]"),
    ] = None,
    serve: Annotated[
        bool, typer.Option("--serve", help="As a live page, from which trials are steered.")
    ] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="With --serve. [default: a free one]")
    ] = None,
) -> None:
    """Write one HTML file to filter, compare and plot the trials in. It works offline."""
    from ..decision.report import check_serving, write_report
    from ..results import Results

    check_serving(serve, port, bool(output) or len(dirs) > 1)
    if serve:
        from ..decision.live import serve_report

        with contextlib.suppress(KeyboardInterrupt):
            serve_report(dirs[0], port)
        raise typer.Exit(130)
    print(f"Wrote {write_report(Results.load(*dirs), output)}.")


def confirm(
    dir: Folder,
    top: Annotated[int, typer.Option(min=1, help="How many of the best trials.")] = 3,
    seeds: Annotated[int, typer.Option(min=2, help="How many fresh seeds for each.")] = 5,
    as_json: AsJson = False,
    address: Address = None,
    on_change: OnChange = None,
) -> None:
    """Run the best trials on fresh seeds: a clear winner, or a tie."""
    from ..decision.confirm import confirm
    from ..own.dashboards import print_verdict
    from ..results import Results
    from ..scheduling import cluster

    with progress() as observer, cluster.connected(address):
        verdict = confirm(Results.load(dir), top, seeds, observer, on_change)
    (print_json if as_json else print_verdict)(verdict)
    raise typer.Exit(0 if verdict["finalists"][0]["scores"] else 1)


def evaluate(
    dir: Folder,
    trial: TrialId = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="[default: the test split]")] = None,
    as_json: AsJson = False,
    address: Address = None,
) -> None:
    """Score a built-in task's winner on the test split. The ranking stays as it is."""
    from ..decision.evaluate import evaluate
    from ..decision.rerun import require_best
    from ..own.dashboards import print_evaluation
    from ..results import Results
    from ..scheduling import cluster

    loaded = Results.load(dir)
    chosen = loaded.find(trial) if trial else require_best(loaded)
    with progress() as observer, cluster.connected(address):
        evaluation = evaluate(loaded, chosen, data, observer)
    (print_json if as_json else print_evaluation)(evaluation)


def export(
    dir: Folder,
    trial: TrialId = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="[default: DIR/export]")] = None,
    name: Annotated[
        str | None, typer.Option("--register", metavar="NAME", help="In MLflow's model registry.")
    ] = None,
    address: Address = None,
    dtype: Annotated[Dtype | None, typer.Option(help="Of the weights. [default: as trained]")] = None,
    merge: Annotated[
        bool, typer.Option("--merge", help="A whole model, in place of a LoRA adapter.")
    ] = False,
    refit: Annotated[
        bool, typer.Option("--refit", help="Train its setting anew, on the training and dev rows together.")
    ] = False,
) -> None:
    """Write the best trial as a Hugging Face folder."""
    from ..decision.export import export
    from ..decision.rerun import require_best
    from ..results import Results
    from ..scheduling import cluster
    from ..tracking.model_registry import register

    loaded, output = Results.load(dir), output or dir / "export"
    chosen = loaded.find(trial) if trial else require_best(loaded)
    with progress() as observer, cluster.connected(address):
        notes = export(loaded, chosen, output, observer, dtype, merge, refit)
    files = ", ".join(sorted(file.name for file in output.iterdir()))
    print(f"Trial {chosen.id} is in {output}: {files}.", *notes, sep="\n")
    if name:
        print(f"It is version {register(loaded, chosen, output, name)} of {name} in MLflow's model registry.")


def clean(
    dir: Folder,
    yes: Annotated[
        bool, typer.Option("--yes", help="Delete them. Without it, they are only listed.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List, or delete, the weights of the trials that have lost."""
    from ..decision.clean import clean
    from ..own.dashboards import print_cleaning
    from ..results import Results

    cleaning = clean(Results.load(dir), yes)
    print_json(cleaning) if as_json else print_cleaning(cleaning, dir, program())
