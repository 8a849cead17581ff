"""How good a pick is, among runs whose true results are known. Results are costs: lower is better."""

import bisect
import math
from collections.abc import Sequence
from statistics import median


def quality(pick: float, ordered: Sequence[float]) -> dict[str, float]:
    """Whether the pick is the best of the `ordered` results, whether among the best three, and its regret.

    The regret is (pick - best) / (median - best), at most 1. An infinite result is a run that has none; where
    most have none, the worst of the others stands for the median.

    >>> quality(2.0, [1.0, 2.0, 5.0, 6.0, math.inf])
    {'winner_kept': 0.0, 'top3_kept': 1.0, 'regret': 0.25}
    """
    if pick == math.inf:
        return {"winner_kept": 0.0, "top3_kept": 0.0, "regret": 1.0}
    better, best = bisect.bisect_left(ordered, pick), ordered[0]
    middle = min(median(ordered), ordered[bisect.bisect_left(ordered, math.inf) - 1])
    regret = (pick - best) / (middle - best) if pick < middle else float(pick > best)
    return {"winner_kept": float(better == 0), "top3_kept": float(better < 3), "regret": regret}


def random_quality(share: float, ordered: Sequence[float]) -> dict[str, float]:
    """The expected `quality` of the best of a random `share` of the runs, which is at least one run.

    Where the share lies between two counts of runs, so does the answer.

    >>> random_quality(0.5, [1.0, 2.0, 3.0, 4.0])["winner_kept"]
    0.5
    """
    total = len(ordered)
    fewer, part = divmod(min(total, max(1, share * total)), 1)
    expected = dict.fromkeys(quality(math.inf, ordered), 0.0)
    for count, weight in ((int(fewer), 1 - part), (int(fewer) + 1, part)):
        for place, pick in enumerate(ordered[: total - count + 1]):
            chance = weight * (math.comb(total - place - 1, count - 1) / math.comb(total, count))
            for name, value in quality(pick, ordered).items():
                expected[name] += chance * value
    return {name: round(value, 12) for name, value in expected.items()}
