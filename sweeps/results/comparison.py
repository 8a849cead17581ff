"""Whether one setting beats the others by more than the noise between seeds."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from ..core.scoring.objective import Objective
from ..core.scoring.ranking import SEED, setting_key, unseeded
from ..core.state import TrialState
from ..own.search_spaces import canonical, point_name
from . import Results

CONFIDENCE = 0.95


def interval(values: Sequence[float], confidence: float = CONFIDENCE) -> list[float] | None:
    """Student's, for the mean."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * stdev(values) / math.sqrt(len(values))
    return [fmean(values) - half, fmean(values) + half]


def compare_scores(
    scores: Mapping[str, Mapping[Any, float]], objective: Objective, order: Sequence[str] = ()
) -> dict[str, Any]:
    """From each setting's score by seed. Without their `order`, all are taken to have had the same seeds.

    The leader is known only afterwards, so its leads' intervals are widened to hold for all pairs at once.
    """
    seeds = max(map(len, scores.values()))
    names = order or sorted(scores, key=lambda one: setting_key(scores[one].values(), seeds, objective))
    leader, pairs = scores[names[0]], max(1, math.comb(len(names), 2))
    finalists = []
    for name in names:
        own = scores[name]
        leads = [objective.cost(own[seed]) - objective.cost(leader[seed]) for seed in own if seed in leader]
        leads = leads if own is not leader else []
        behind = interval(leads, 1 - (1 - CONFIDENCE) / pairs)
        finalists.append(
            {
                "name": name,
                "scores": list(own.values()),
                "mean": fmean(own.values()) if own else None,
                "interval": interval(list(own.values())),
                "behind": fmean(leads) if leads else None,
                "behind_interval": behind,
                "is_beaten": own is not leader and (behind[0] > 0 if behind else not own and len(leader) > 1),
            }
        )
    is_clear = len(names) > 1 and all(one["is_beaten"] for one in finalists[1:])
    return {"winner": names[0] if is_clear else None, "finalists": finalists}


def compare(results: Results) -> dict[str, Any]:
    """For a sweep in which `seed` is an axis."""
    names: dict[str, str] = {}
    scores: dict[str, dict[Any, float]] = {}
    for trial in results.trials:
        name = point_name(point := unseeded(trial.point))
        name = names.setdefault(canonical(point), f"{name} ({trial.id})" if name in scores else name)
        own = scores.setdefault(name, {})
        if trial.state == TrialState.COMPLETED and not trial.broken and trial.score is not None:
            own[canonical(trial.point[SEED])] = trial.score
    seeds = list({canonical(trial.point[SEED]): trial.point[SEED] for trial in results.trials}.values())
    return compare_scores(scores, results.objective, list(scores)) | {
        "metric": results.objective.metric,
        "seeds": seeds,
    }
