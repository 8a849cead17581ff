"""What a sweep would do, for a terminal: its plan, and the outcome of a replay."""

import shlex
from typing import Any

from rich.filesize import decimal

from sweeps.results import counted, show

from .terminal import console, duration, print_lines, table

_MAX_ROWS = 200


def print_plan(plan: dict[str, Any]) -> None:
    """Prints what `Sweep.plan` returns."""
    trials, excluded = plan["trials"], plan["excluded"]
    profile = f", profile {plan['profile']}" if plan["profile"] else ""
    count = counted(plan["to_sample"] or len(trials), "trial")
    count += ", sampled as it runs," if plan["to_sample"] else ""
    left_out = f" {counted(len(excluded), 'point')} excluded." * bool(excluded)
    print_lines(f"Sweep {plan['name']}{profile}: {count} on {plan['device'].upper()} ranks.{left_out}")
    if plan["repeats"] > 1:
        raced = ", and only those that can still win get them all" * plan["is_raced"]
        print_lines(f"Settings are ranked by their mean over {plan['repeats']} repeats{raced}.")
    axes = list(dict.fromkeys(name for trial in (*trials, *excluded) for name in trial["point"]))

    def values(trial: dict[str, Any]) -> list[str]:
        return [show(trial["point"][name]) if name in trial["point"] else "" for name in axes]

    _print_first_rows(
        ("trial", *axes, "ranks", *["memory a rank"] * any(trial["memory"] for trial in trials)),
        [(trial["id"], *values(trial), str(trial["ranks"]), *_memory(trial)) for trial in trials],
    )
    _print_first_rows((*axes, "excluded because"), [(*values(left), left["reason"]) for left in excluded])
    if plan["cases"]:
        listing = table(("case", "trials", "ranks"))
        for name, case in plan["cases"].items():
            ranks = sorted({trial["ranks"] for trial in case["trials"]})
            listing.add_row(name, str(len(case["trials"]) + case["to_sample"]), ", ".join(map(str, ranks)))
        console().print("\nFor `sweep check`:", listing)
    if trials and "command" in trials[0]:
        print_lines(f"\nThe first trial runs: {' '.join(map(_quoted, trials[0]['command']))}")
    if estimate := plan["estimate"]:
        print_lines(
            f"\nFrom a probe of {counted(estimate['probed'], 'trial')}: "
            f"about {duration(estimate['seconds'])} on "
            f"{counted(estimate['gangs'], 'gang')} at once, {estimate['device_hours']:.3g} device-hours "
            f"({estimate['unpruned_device_hours']:.3g} without pruning), and up to "
            f"{decimal(estimate['disk_bytes'])} of checkpoints."
        )
    for note in dict.fromkeys(note for one in (plan, *plan["cases"].values()) for note in one["notes"]):
        print_lines(f"\nNote: {note}")


def _print_first_rows(headers: tuple[str, ...], rows: list[tuple[str, ...]]) -> None:
    if rows:
        console().print("", table(headers, rows[:_MAX_ROWS]))
    if len(rows) > _MAX_ROWS:
        console().print(f"... and {len(rows) - _MAX_ROWS} more; `--json` lists them all.")


def _memory(trial: dict[str, Any]) -> list[str]:
    return [decimal(sum(trial["memory"].values()))] if trial["memory"] else []


def _quoted(word: str) -> str:
    return shlex.quote(word) if not word or any(map(str.isspace, word)) else word


def print_replay(outcome: dict[str, Any], draws: int) -> None:
    picks = table(("the pick of", "is the best", "is among the best three", "regret"))
    for name, one in (("the policy", outcome), ("a random subset, run in full", outcome["random"])):
        picks.add_row(name, f"{one['winner_kept']:.1%}", f"{one['top3_kept']:.1%}", f"{one['regret']:.3f}")
    out, cost = console(), f"{outcome['cost']:.1%}"
    out.print(f"Over {draws} draws of {outcome['configs']} runs, the cost was {cost} of the whole.\n")
    out.print(picks)
    out.print("\nThe subset costs the same. A regret of 0 is the best run's score, and 1 the median run's.")
