"""The commands for people who bring scripts of their own."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Address, AsJson, File, Options, Profile, print_json, program, progress

if TYPE_CHECKING:
    from ..checking.cases import CaseResult


def import_(
    script: Annotated[Path, typer.Argument(help="A bash script, which is never run, or a W&B sweep file.")],
    output: Annotated[Path | None, typer.Option("--output", "-o", help="[default: standard output]")] = None,
) -> None:
    """Turn a launch script, or a W&B sweep file, into a sweep file."""
    from ..importing import import_script
    from ..own.dashboards import print_lines
    from ..store.outputs import check_file, write_file

    if output:
        check_file(output)
    imported = import_script(script)
    if output is None:
        print(imported.text, end="")
        return
    write_file(output, imported.text)
    shown = shlex.quote(str(output))
    print_lines(f"Wrote {shown}: {imported.summary}.", *imported.remarks, f"\nNext: {program()} plan {shown}")


def parse(
    log: Annotated[Path, typer.Argument(help="A log, plain or gzipped, or a TensorBoard event file.")],
    format: Annotated[str, typer.Option(help="As `metrics.format` in a sweep file.")] = "auto",
    as_json: AsJson = False,
) -> None:
    """Show what would be read from a log."""
    from ..scripts.logs.summary import parse_log

    parsed = parse_log(log, format)
    if as_json:
        print_json(parsed)
        return
    from ..own.dashboards import print_lines

    lines = [
        f"  {name}: {'not finite' if value is None else f'{value:.10g}'}"
        for name, value in parsed["last"].items()
    ]
    head = (
        f"The format is {parsed['format']}. The last values:"
        if lines
        else "No metrics. `metrics.patterns` reads any format."
    )
    if parsed["problem"]:
        lines.append(f"It ran out of memory: {parsed['error']}" if parsed["error"] else "It has diverged.")
    print_lines(head, *lines, *parsed["notes"])


def check(
    file: File,
    profile: Profile = None,
    options: Options = None,
    dir: Annotated[Path | None, typer.Option(help="Where each check gets a numbered folder.")] = None,
    junit: Annotated[Path | None, typer.Option(dir_okay=False, help="Write JUnit XML to this file.")] = None,
    only: Annotated[list[str] | None, typer.Option(help="Cases to run, such as 'gpt_*'. Repeatable.")] = None,
    skip: Annotated[list[str] | None, typer.Option(help="Cases to leave out. Repeatable.")] = None,
    only_from: Annotated[list[Path] | None, typer.Option(help="A file of cases to run.")] = None,
    skip_from: Annotated[list[Path] | None, typer.Option(help="A file of cases to leave out.")] = None,
    environment: Annotated[
        str | None, typer.Option(help="Whose baselines count. [default: the device]")
    ] = None,
    update: Annotated[bool, typer.Option("--update-baselines", help="Record what is measured.")] = False,
    address: Address = None,
) -> None:
    """Run a file's named cases against their expectations."""
    from ..checking.cases import CheckOptions, check
    from ..checking.junit import JUNIT_MARK, junit_xml
    from ..checking.selection import read_patterns
    from ..planning.source import SweepSource
    from ..scheduling import cluster
    from ..store.outputs import check_file, write_file

    if junit:
        check_file(junit, JUNIT_MARK)
    chosen = [*(only or ()), *read_patterns(only_from or ())] if only or only_from else None
    skipped = [*(skip or ()), *read_patterns(skip_from or ())]
    with progress() as observer, cluster.connected(address):
        source = SweepSource.from_file(file, profile, options)
        baselines = source.document.folder / f"{Path(file).stem}.baselines.json"
        cases = check(source, CheckOptions(dir, chosen, skipped, baselines, environment, update), observer)
    _print_verdicts(cases)
    if junit:
        write_file(junit, junit_xml(Path(file).stem, cases), JUNIT_MARK)
    raise typer.Exit(int(any(case.has_failed for case in cases)))


def _print_verdicts(cases: list["CaseResult"]) -> None:
    from ..own.dashboards import print_lines

    lines = [""]
    for case in cases:
        verdict = "FAILED TO RUN" if case.error else "FAILED ITS CHECK" if case.failures else "passed"
        lines.append(f"{case.name}: {f'skipped ({case.skipped})' if case.skipped else verdict}")
        lines += [f"    {text}" for text in (*(case.error or "").splitlines(), *case.failures)]
        lines += [f"    better: {text}" for text in case.improvements]
    ran = [case for case in cases if not case.skipped]
    groups = {
        "Failed to run": [case.name for case in ran if case.error],
        "Failed its check": [case.name for case in ran if case.failures],
        "Skipped": [case.name for case in cases if case.skipped],
    }
    lines += ["", f"{sum(not case.has_failed for case in ran)} of {len(ran)} cases passed."]
    lines += [f"{label}: {', '.join(names)}." for label, names in groups.items() if names]
    lines += [f"Their sweep folders are in {case.dir.parent}." for case in ran if case.dir][:1]
    print_lines(*lines)
