"""The comparison of settings over their seeds and folds, in words and as a table."""

from typing import Any

from sweeps.results import Results, counted

from .terminal import console, number, percent, print_lines, table

Table = tuple[list[str], list[list[str]]]
"""Its headers and its rows."""


def conclusion(verdict: dict[str, Any]) -> str:
    leader, *others = verdict["finalists"]
    repeats = counted(len(leader["scores"]), verdict["repeat"])
    if not leader["scores"]:
        return "No trial completed within the requirements, so there is nothing to compare."
    if not others:
        return f"The only setting, {leader['name']}, has a mean of {number(leader['mean'])}."
    if verdict["winner"]:
        return f"A clear winner: over {repeats}, {leader['name']} leads every other by more than the noise."
    tied = [one["name"] for one in others if not one["is_beaten"]]
    named = "; ".join(tied[:3]) + f"; and {len(tied) - 3} more" * (len(tied) > 3)
    return f"A tie: over {repeats}, {leader['name']} leads, but only within the noise of {named}."


def span(ends: list[float] | None) -> str:
    return " to ".join(map(number, ends or ()))


def why_dropped(dropped: dict[str, Any], repeat: str) -> str:
    """The evidence under a setting's `dropped`, as a clause. `repeat` is the word for one."""
    repeats = counted(dropped["repeats"], repeat)
    if dropped["cause"] == "requirement":
        return f"it broke a requirement on {repeats}, by too much to meet it on average"
    if dropped["cause"] == "lost_repeat":
        return f"a {repeat} of it diverged, failed or was stopped"
    gap = f"{'about ' * dropped['is_estimated']}{number(dropped['behind'])}"
    chance = percent(dropped["chance"])
    return f"{gap} behind {dropped['rival']} on {repeats}, with {chance} chance to make that up"


def verdict_table(verdict: dict[str, Any]) -> Table:
    return _table(verdict["finalists"], verdict["repeat"])


def settings_table(results: Results, repeat: str) -> Table:
    """As `verdict_table`, for a sweep's own repeats, with the reason of each setting that cannot win."""
    settings = results.settings
    headers, rows = _table(settings, repeat)
    reasons = [
        f"dropped: {why_dropped(one['dropped'], repeat)}"
        if one["dropped"]
        else f"breaks {' and '.join(one['broken'])}" * bool(one["broken"])
        for one in settings
    ]
    if not any(reasons):
        return headers, rows
    return [*headers, "why it is out"], [[*row, why] for row, why in zip(rows, reasons, strict=True)]


def _table(settings: list[dict[str, Any]], repeat: str) -> Table:
    headers = ["setting", f"{repeat}s", "mean", "95% interval", "behind the leader", "its interval"]
    return headers, [
        [
            *(one["name"], str(len(one["scores"])), number(one["mean"]), span(one["interval"])),
            *(number(one["behind"]), span(one["behind_interval"])),
        ]
        for one in settings
    ]


def print_verdict(verdict: dict[str, Any], limit: int | None = None, results: Results | None = None) -> None:
    """With `results`, the verdict is that of their own repeats."""
    headers, rows = settings_table(results, verdict["repeat"]) if results else verdict_table(verdict)
    console().print("", table(headers, rows[:limit]))
    print_lines("", conclusion(verdict))
