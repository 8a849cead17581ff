"""`sweep submit`, and the command that its batch script runs."""

import contextlib
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from ..core.errors import InputError, Problem
from .options import File, NewFolder, OnChange, Options, Profile, RetryFailed, print_note, program
from .running import conclude


def submit(
    file: File,
    profile: Profile = None,
    options: Options = None,
    dir: NewFolder = None,
    on_change: OnChange = None,
    retry_failed: RetryFailed = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the batch script instead.")] = False,
) -> None:
    """Run a sweep as a Slurm job, which is requeued until the sweep is done."""
    from ..planning.source import SweepSource
    from ..scheduling.slurm import jobs, script
    from ..store.folder import SweepFolder

    plan, asked, cpus = script.plan_job(SweepSource.from_file(file, profile, options), dir, not dry_run)
    folder, name = SweepFolder(dir or plan.default_dir), f"sweep-{plan.settings.name}"
    if not str(folder.path).isprintable() or "\\" in str(folder.path):
        cause = f"Slurm cannot write its log into {str(folder.path)!r}"
        raise InputError(Problem(cause, "Choose a `--dir` with no backslash and no control character."))
    given = [("dir", folder.shown), ("profile", profile), ("on-change", on_change)]
    flags = [
        f"--{flag}={value}" for flag, value in (*given, *(("set", one) for one in options or ())) if value
    ]
    flags += [f"--gpus={asked.gpus_per_node}", *["--retry-failed"] * retry_failed]
    command = [str(Path(sys.argv[0]).absolute()), "slurm-job", *flags, "--", file]
    text = script.batch_script(asked, name, plan.settings.limits.grace, cpus, folder.path, command)
    if dry_run:
        print(text, end="")
        return
    asking = jobs.submit(text, folder, print_note)
    job, shown = asking[-1], shlex.quote(str(folder.shown))
    log = shlex.quote(str(folder.shown / script.log_name(job)))
    print(f"Submitted Slurm job {job}. To follow it, and to stop it:")
    print(f"  squeue {shlex.join(asking)}")
    print(f"  tail -F {log}")
    print(f"  {program()} results {shown}")
    print(f"  {program()} stop {shown}")


def slurm_job(
    file: File,
    dir: Annotated[Path, typer.Option()],
    gpus: Annotated[int, typer.Option(help="On each node.")],
    profile: Profile = None,
    options: Options = None,
    on_change: OnChange = None,
    retry_failed: RetryFailed = False,
) -> None:
    """Run a sweep inside its Slurm job. The script from `sweep submit` calls this."""
    from ..driver.interrupts import Interrupts
    from ..own.dashboards import Progress
    from ..scheduling import cluster
    from ..scheduling.slurm import allocation, jobs, script
    from ..scheduling.slurm.progress import JobProgress
    from ..sweep import Sweep

    warnings: list[int] = []

    def on_warning(number: int, _: object) -> None:
        if not interrupts.has_come:
            warnings.append(number)
            signal.raise_signal(signal.SIGTERM)

    if int(os.environ.get("SLURM_RESTART_COUNT", 0)):  # they were meant for how things stood at the start
        retry_failed, on_change = False, None if on_change == "redo" else on_change
    progress = None
    with Interrupts() as interrupts:
        signal.signal(signal.Signals[f"SIG{script.WARNING}"], on_warning)
        with contextlib.suppress(KeyboardInterrupt):
            with allocation.ray_on_all_nodes(gpus), Progress() as observer:
                sweep = Sweep.from_file(file, profile, options or ())
                progress = JobProgress(dir, sweep._plan_in(dir, cluster.find_hardware()).trainable)
                results = sweep._run(dir, None, on_change, retry_failed, observer)
            conclude(results)
        if not warnings:
            print_note("Interrupted. Finished trials are kept. Submit the sweep again to go on.")
            raise typer.Exit(130)
        if not (progress and progress.was_made()):
            cause = "the job's time is up, and no trial has ended or saved in it, so it is not requeued"
            raise InputError(Problem(cause, "Give it a longer `slurm.time`, or have the trials save."))
        print_note("The job's time is nearly up. It is requeued, and will go on.")
        jobs.requeue_own()
