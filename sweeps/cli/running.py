"""The commands that prepare, run and stop a sweep."""

import itertools
import json
import re
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import InputError, counted
from .options import (
    Address,
    AsJson,
    File,
    Folder,
    NewFolder,
    OnChange,
    Options,
    Profile,
    RetryFailed,
    print_json,
    print_note,
    program,
    progress,
)

if TYPE_CHECKING:
    from ..results import Results
    from ..store.folder import SweepFolder

_STOP_SECONDS = 120
"""On top of the sweep's grace."""
_SCHEMA_MARK = re.compile(rb'"title": "sweep file"')


def init(file: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("sweep.yaml")) -> None:
    """Write a commented sweep file to start from."""
    from importlib import resources

    from ..core.distribution import WHOLE, installed
    from ..file.schema import json_schema
    from ..store.outputs import check_file, write_file

    file = file / "sweep.yaml" if file.is_dir() else file
    schema = file.with_name("sweep.schema.json")
    check_file(schema, _SCHEMA_MARK)
    starter = "starter.yaml" if installed() == WHOLE else "script_starter.yaml"
    write_file(file, resources.files("sweeps.file").joinpath(starter).read_text(encoding="utf-8"))
    write_file(schema, json.dumps(json_schema(), indent=1) + "\n", _SCHEMA_MARK)
    written = shlex.quote(str(file))
    print(f"Wrote {written}. Next:\n  {program()} plan {written}\n  {program()} run {written}")


def plan(
    file: File,
    profile: Profile = None,
    options: Options = None,
    as_json: AsJson = False,
    probe: Annotated[
        bool, typer.Option("--probe", help="Run a few steps, to estimate time and disk.")
    ] = False,
) -> None:
    """Check a sweep and list its trials."""
    from ..sweep import Sweep

    planned = Sweep.from_file(file, profile, options or ()).plan(probe=probe)
    if as_json:
        print_json(planned)
    else:
        from ..own.dashboards import print_plan

        print_plan(planned)


def run(
    file: File,
    profile: Profile = None,
    options: Options = None,
    dir: NewFolder = None,
    address: Address = None,
    on_change: OnChange = None,
    retry_failed: RetryFailed = False,
) -> None:
    """Run a sweep, or whatever is missing of it."""
    from ..sweep import Sweep

    with progress() as observer:
        sweep = Sweep.from_file(file, profile, options or ())
        results = sweep._run(dir, address, on_change, retry_failed, observer)
    conclude(results)


def add(
    dir: Folder,
    values: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE...", help="Axes or parameters, such as lr=2e-5.")
    ] = None,
    copy_of: Annotated[
        str | None,
        typer.Option("--from", metavar="TRIAL", help="Copy the other values from this id, or `best`."),
    ] = None,
) -> None:
    """Add one trial, also while the sweep runs."""
    from ..decision.add import add, read_assignments, what_happens_to
    from ..own.dashboards import harmless
    from ..results import Results

    results = Results.load(dir)
    trial = add(results, read_assignments(values or ()), copy_of)
    print(harmless(what_happens_to(trial, results)))


def finish(
    dir: Folder,
    trials: Annotated[
        list[str] | None,
        typer.Argument(help="Ids or their starts. [default: the pruned trials that could still have won]"),
    ] = None,
    address: Address = None,
    on_change: OnChange = None,
) -> None:
    """Run pruned trials to their end, and no others."""
    from ..decision.finish import finish
    from ..results import Results
    from ..scheduling import cluster

    with progress() as observer, cluster.connected(address):
        results = finish(Results.load(dir), trials or (), observer, on_change)
    conclude(results)


def conclude(results: "Results") -> None:
    from ..decision.clean import losers_weights
    from ..own.dashboards import print_next_steps, print_ranking

    print_ranking(results, 20, program())
    print_next_steps(results, program(), sum(sum(files.values()) for _, files in losers_weights(results)))
    raise typer.Exit(0 if results.best else 1)


def stop(
    dir: Folder,
    trial: Annotated[
        str | None, typer.Argument(help="An id or its start. [default: the whole sweep]")
    ] = None,
) -> None:
    """Stop a running sweep, or one of its trials."""
    from ..decision.stop import ask_to_stop
    from ..results import Results
    from ..scheduling.slurm import jobs
    from ..store.folder import SweepFolder
    from ..tracking.left_open import close_left_open

    folder = SweepFolder(dir)
    try:
        job = None if trial else jobs.job_of(folder)
    except InputError:
        if not folder.is_locked():
            raise
        job = None  # a run can be stopped through its folder, without Slurm
    if job:
        _stop_job(folder)
        if folder.last_manifest():  # Slurm may have killed it
            close_left_open(Results.load(dir), print_note)
        return
    results = Results.load(dir)
    chosen = results.find(trial) if trial else None
    if (closed := close_left_open(results, print_note)) and not chosen:
        print(f"Its driver had died. Closed {counted(closed, 'MLflow run')}. Run it again to go on.")
        return
    ask_to_stop(results, chosen)
    deadline = time.monotonic() + results.details.manifest.settings.limits.grace + _STOP_SECONDS
    while folder.is_locked() and not (chosen and Results.load(dir).find(chosen.id).is_finished):
        if time.monotonic() > deadline:
            print_note("It was asked to stop, and has not yet.")
            raise typer.Exit(1)
        time.sleep(0.3)
    close_left_open(results, print_note)  # it may have died instead
    print(Results.load(dir).find(chosen.id) if chosen else "Stopped. Run the same command again to go on.")


def _stop_job(folder: "SweepFolder") -> None:
    """It is told again and again, since it may be requeued or start just then."""
    from ..scheduling.slurm import jobs

    manifest = folder.last_manifest()
    deadline = time.monotonic() + (manifest.settings.limits.grace if manifest else 0) + _STOP_SECONDS
    while job := jobs.job_of(folder):
        if time.monotonic() > deadline:
            print_note(f"It was asked to stop, and has not yet. {job}.")
            raise typer.Exit(1)
        jobs.cancel(job)
        time.sleep(jobs.POLL_SECONDS)
    print("Stopped. Submit it again to go on.")


def _charge(what: str) -> object:
    meaning = f"The cost of {what}, where a mean training costs 1."
    return typer.Option(min=0, max=100, metavar="SHARE", help=meaning)


def replay(
    curves: Annotated[
        Path,
        typer.Argument(help="A CSV file of learning curves, or a sweep folder that ran with pruning off."),
    ],
    configs: Annotated[int, typer.Option(min=1, help="Runs in each draw; at most all of a folder's.")] = 18,
    draws: Annotated[int, typer.Option(min=1, help="How many sweeps to draw.")] = 200,
    prune: Annotated[str, typer.Option(help="As `prune` in a sweep file.")] = "auto",
    seed: Annotated[int, typer.Option(help="Seeds the draws.")] = 0,
    no_pause: Annotated[
        bool, typer.Option("--no-pause", help="Trials can only be stopped, as a command's are.")
    ] = False,
    evaluation: Annotated[float, _charge("an evaluation of the whole dev set")] = 0,
    save: Annotated[float, _charge("saving a checkpoint, or loading it")] = 0,
    start: Annotated[float, _charge("starting a trial")] = 0,
    dev_rows: Annotated[int, typer.Option(min=1, help="The dev set's size, for drawing a sample.")] = 1000,
    as_json: AsJson = False,
) -> None:
    """Try a pruning policy on recorded curves."""
    from ..file.document import Origin
    from ..file.reading import YamlReader
    from ..own.dashboards import print_replay
    from ..policies.replay import Charges, replay

    policy = YamlReader(Origin("--prune", Path())).read(prune)
    outcome = replay(
        curves, configs, draws, policy, seed, not no_pause, Charges(evaluation, save, start, dev_rows)
    )
    if as_json:
        print_json(outcome)
    else:
        print_replay(outcome, draws)


def doctor(
    file: Annotated[
        str | None, typer.Argument(metavar="FILE", help="A sweep file, whose stores are checked too.")
    ] = None,
    profile: Profile = None,
    options: Options = None,
    thorough: Annotated[
        bool, typer.Option("--thorough", help="Also run a tiny real sweep, and check its numbers.")
    ] = False,
) -> None:
    """Check this machine, and say how to mend what is wrong."""
    from ..checking.doctor import diagnose
    from ..core.distribution import require_whole
    from ..planning.source import SweepSource

    is_sound = True
    findings = diagnose(SweepSource.from_file(file, profile, options) if file else None)
    if thorough:
        require_whole("--thorough")
        from ..thorough import run_tiny_sweeps

        findings = itertools.chain(findings, run_tiny_sweeps())
    for finding in findings:
        is_sound &= finding.state != "FAILED"
        head = f"{finding.state:7}{finding.topic}: {finding.text}"
        print(head, *finding.fix.splitlines(), sep="\n       ", flush=True)
    raise typer.Exit(0 if is_sound else 1)
