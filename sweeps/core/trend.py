"""How a learning curve moves. A curve is given as its costs by rung, where lower is better."""

import itertools
from collections.abc import Mapping


def gain_at_pace(costs: Mapping[int, float]) -> float:
    """How far the cost would yet fall, if it went on as between its last two rungs. It needs two.

    A best-so-far score moves in jumps, so where those two are equal the rung before them counts too.

    >>> gain_at_pace({5: 9.0, 10: 6.0, 20: 5.0}), gain_at_pace({10: 6.0, 20: 5.0, 30: 5.0})
    (8.0, 3.5)
    """
    *earlier, before, last = sorted(costs)
    if earlier and costs[before] == costs[last]:
        before = earlier[-1]
    return max(0.0, costs[before] - costs[last]) * (100 - last) / (last - before)


def noise(costs: Mapping[int, float]) -> float:
    """The largest rise from one rung to the next.

    >>> noise({5: 9.0, 10: 6.0, 20: 6.5, 30: 5.0})
    0.5
    """
    return max([0.0, *(costs[after] - costs[before] for before, after in itertools.pairwise(sorted(costs)))])
