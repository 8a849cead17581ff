"""The comparison of finalists over several seeds, in words and as a table."""

from typing import Any

from .terminal import console, number, print_lines, table

HEADERS = ("setting", "seeds", "mean", "95% interval", "behind the leader", "its interval")


def conclusion(verdict: dict[str, Any]) -> str:
    leader, *others = verdict["finalists"]
    seeds = f"{len(leader['scores'])} seeds"
    if not leader["scores"]:
        return "No trial completed within the requirements, so there is nothing to compare."
    if not others:
        return f"The only setting, {leader['name']}, has a mean of {number(leader['mean'])}."
    if verdict["winner"]:
        return f"A clear winner: over {seeds}, {leader['name']} leads every other by more than the noise."
    tied = [one["name"] for one in others if not one["is_beaten"]]
    named = "; ".join(tied[:3]) + f"; and {len(tied) - 3} more" * (len(tied) > 3)
    return f"A tie: over {seeds}, {leader['name']} leads, but only within the noise of {named}."


def rows(verdict: dict[str, Any]) -> list[list[str]]:
    def span(ends: list[float] | None) -> str:
        return " to ".join(map(number, ends or ()))

    return [
        [
            *(one["name"], str(len(one["scores"])), number(one["mean"]), span(one["interval"])),
            *(number(one["behind"]), span(one["behind_interval"])),
        ]
        for one in verdict["finalists"]
    ]


def print_verdict(verdict: dict[str, Any], limit: int | None = None) -> None:
    console().print("", table(HEADERS, rows(verdict)[:limit]))
    print_lines("", conclusion(verdict))
