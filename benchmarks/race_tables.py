"""The tables of a race: each run, the means of each way, and where the time of sweep's gangs went."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from .measurements import print_table

LOOP, ASHA = "shell loop", "Ray Tune with ASHA"

Run = dict[str, Any]
"""Its `seconds`, and its `trials`: each with its `point`, its `steps` of a `total`, and its last `score`.

A run of sweep also has its `gang_time`.
"""


def _scores(run: Run) -> dict[tuple[float, ...], float]:
    """Of the trials that ran to their end."""
    return {
        tuple(one["point"]): one["score"]
        for one in run["trials"]
        if one["steps"] == one["total"] and one["score"] is not None and math.isfinite(one["score"])
    }


@dataclass(frozen=True)
class Entry:
    """One way's run on one seed, with the full grid that its pick is placed in."""

    way: str
    seed: int
    run: Run
    grid: Run
    mode: str

    def ranked(self, scores: dict[tuple[float, ...], float]) -> list[tuple[float, ...]]:
        return sorted(scores, key=scores.__getitem__, reverse=self.mode == "max")

    @property
    def score(self) -> float:
        """Its pick's, in the full grid."""
        return _scores(self.grid)[self.ranked(_scores(self.run))[0]]

    @property
    def _better_scores(self) -> list[float]:
        sign = 1 if self.mode == "max" else -1
        return [other for other in _scores(self.grid).values() if sign * other > sign * self.score]

    @property
    def place(self) -> int:
        return 1 + len(self._better_scores)

    @property
    def behind(self) -> float:
        return max((abs(other - self.score) for other in self._better_scores), default=0.0)

    @property
    def trained(self) -> float:
        """The share of the grid's steps."""
        steps, total = (sum(one[key] for one in self.run["trials"]) for key in ("steps", "total"))
        return steps / total


def seed_noise(entries: Sequence[Entry]) -> float | None:
    """The standard deviation between one way's grids of the setting that is best on average."""
    if len(entries) < 2:
        return None
    grids = [_scores(entry.grid) for entry in entries]
    shared = set.intersection(*map(set, grids))
    best = entries[0].ranked({point: fmean(grid[point] for grid in grids) for point in sorted(shared)})[0]
    return stdev(grid[best] for grid in grids)


def _row(own: Sequence[Entry], everyone: Sequence[Entry]) -> list[object]:
    """Of the means of one way's runs. A speed is a peer's mean time on the same seeds, over this one's."""
    seeds, seconds = {one.seed for one in own}, fmean(one.run["seconds"] for one in own)
    peers = [
        fmean(one.run["seconds"] for one in everyone if one.way == peer and one.seed in seeds)
        for peer in (LOOP, ASHA)
    ]
    return [
        own[0].way,
        f"{seconds:.0f}",
        *(f"{theirs / seconds:.2f}" for theirs in peers),
        f"{fmean(one.trained for one in own):.0%}",
        ", ".join(str(one.place) for one in own),
        f"{fmean(one.score for one in own):.4f}",
        f"{fmean(one.behind for one in own):.4f}",
    ]


def _against_noise(own: Sequence[Entry]) -> list[str]:
    if (noise := seed_noise(own)) is None:
        return ["needs two seeds", "unknown" if own[0].behind else "yes"]
    return [f"{noise:.4f}", ", ".join("yes" if one.behind <= noise else "no" for one in own)]


def _print_gang_time(entries: Sequence[Entry]) -> None:
    rows = [
        [one.seed, one.way, *(f"{part:.0f} s, {part / sum(parts.values()):.0%}" for part in parts.values())]
        for one in entries
        for parts in [one.run["gang_time"]]
    ]
    print_table(("seed", "way", *entries[0].run["gang_time"]), rows)


def print_all(entries: Sequence[Entry]) -> None:
    speeds = ("way", "seconds", "speed against the loop", "against ASHA", "steps trained")
    headers = (*speeds, "pick's place", "its score", "behind the best")
    print_table(("seed", *headers), ([one.seed, *_row([one], entries)] for one in entries))
    print("\nThe means:\n")
    ways = [[one for one in entries if one.way == way] for way in dict.fromkeys(one.way for one in entries)]
    means = ([*_row(own, entries), *_against_noise(own)] for own in ways)
    print_table((*headers, "seed noise", "pick within it"), means)
    print("\nThe time of sweep's gangs:\n")
    _print_gang_time([one for one in entries if "gang_time" in one.run])
