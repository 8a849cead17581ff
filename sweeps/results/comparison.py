"""Whether one setting's mean beats the others' by more than the noise between seeds and folds.

It serves the repeats of a sweep and the reruns of `sweep confirm` alike.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean, stdev
from typing import Any

from ..core.scoring.objective import SEED, Objective
from ..core.scoring.ranking import Setting
from ..core.scoring.repeats import Dropped, mean, repeat_noun
from ..core.state import TrialState
from ..own.search_spaces import canonical, point_name
from . import Results, TrialResult, averaged_axes, settings_in

CONFIDENCE = 0.95

Scores = Mapping[tuple[Any, ...], float]
"""A setting's scores, by their value on each axis that is averaged."""


def _student(freedom: int, confidence: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, (1 + confidence) / 2))


def interval(scores: Scores, confidence: float = CONFIDENCE) -> list[float] | None:
    """Student's confidence interval for the mean, or None for fewer than two scores.

    Scores that share a seed or a fold are not independent. So each axis gives an interval from the means at
    its values, and those add up as errors do.
    """
    halves = []
    for axis in zip(*scores, strict=True):
        grouped = defaultdict[Any, list[float]](list)
        for value, score in zip(axis, scores.values(), strict=True):
            grouped[value].append(score)
        if len(means := list(map(fmean, grouped.values()))) > 1:
            halves.append(_student(len(means) - 1, confidence) * stdev(means) / math.sqrt(len(means)))
    return [fmean(scores.values()) + side * math.hypot(*halves) for side in (-1, 1)] if halves else None


def compare_scores(
    scores: Mapping[str, Scores], objective: Objective, dropped: Mapping[str, Dropped] = {}
) -> dict[str, Any]:
    """Compares settings, which are given best first, with the leader on the repeats that both have.

    The leader is known only afterwards, so its leads' intervals are widened to hold for all pairs at once.
    Likewise, the settings that a race has kept were lucky on average. So their means' intervals are widened
    by the share that it has `dropped`, as Benjamini and Yekutieli do, and those get none.
    """
    names = list(scores)
    leader, for_all_pairs = scores[names[0]], 1 - (1 - CONFIDENCE) / max(1, math.comb(len(names), 2))
    for_kept = 1 - (1 - CONFIDENCE) * (1 - len(dropped) / len(names))
    finalists = []
    for place, (name, own) in enumerate(scores.items()):
        shared = [one for one in own if place and one in leader]
        leads = {one: objective.cost(own[one]) - objective.cost(leader[one]) for one in shared}
        behind, why = interval(leads, for_all_pairs), dropped.get(name)
        is_beaten = behind[0] > 0 if behind else not own and len(leader) > 1
        if why and why.behind is not None:  # it has too few repeats to show its noise, which the race knows
            half = _student(why.freedom, for_all_pairs) * why.error
            behind, is_beaten = (
                None if why.is_estimated else [why.behind - half, why.behind + half],
                why.behind > half,
            )
        finalists.append(
            {
                "name": name,
                "scores": list(own.values()),
                "mean": mean(list(own.values())) if own else None,
                "interval": None if why else interval(own, for_kept),
                "behind": fmean(leads.values()) if leads else None,
                "behind_interval": behind,
                "is_beaten": bool(place) and (is_beaten or (why is not None and why.cause != "behind")),
            }
        )
    is_clear = len(names) > 1 and all(one["is_beaten"] for one in finalists[1:])
    return {"winner": names[0] if is_clear else None, "finalists": finalists}


def _named(results: Results) -> dict[str, Setting[TrialResult]]:
    """Names that would be equal, as those of rates that round alike, get the id of a trial."""
    named: dict[str, Setting[TrialResult]] = {}
    for setting in settings_in(results):
        name, trial = point_name(setting.point), setting.trials[0]
        name += f" of {trial.sweep}" * bool(results.details.parts)
        named[f"{name} ({trial.id})" if name in named else name] = setting
    return named


def _scores(setting: Setting[TrialResult], axes: Sequence[str]) -> Scores:
    """Trials that are equal on these axes give one score, their mean, if all of them have completed."""
    grouped = defaultdict[tuple[Any, ...], list[TrialResult]](list)
    for trial in setting.trials if setting.can_win else ():
        grouped[tuple(canonical(trial.point.get(name)) for name in axes)].append(trial)
    whole = {
        key: own
        for key, own in sorted(grouped.items())
        if {one.state for one in own} == {TrialState.COMPLETED}
    }
    return {key: mean([one.score or 0 for one in own]) for key, own in whole.items()}


def compare(results: Results, axes: Collection[str] = ()) -> dict[str, Any]:
    """The verdict on a sweep's settings. Its noise is that over `axes`, by default all that are averaged."""
    named, axes = _named(results), list(axes or averaged_axes(results))
    leader = next(iter(named.values()))
    own = {(one.sweep, one.id) for one in leader.trials}
    dropped = {}
    for name, setting in named.items():
        if (why := setting.trials[0].details.dropped) and setting is not leader:
            is_to_leader = (setting.trials[0].sweep, why.rival) in own
            dropped[name] = why if is_to_leader else Dropped(why.cause, why.rival, why.repeats)
    verdict = compare_scores(
        {name: _scores(one, axes) for name, one in named.items()}, results.objective, dropped
    )
    seeds = {canonical(one.point[SEED]): one.point[SEED] for one in results.trials if SEED in one.point}
    seeds = dict(sorted(seeds.items()))
    return verdict | {
        "metric": results.objective.metric,
        "seeds": list(seeds.values()),
        "repeat": repeat_noun(axes),
    }


def settings_json(results: Results) -> list[dict[str, Any]]:
    """The value of `Results.settings`."""
    named = _named(results)
    names = {(one.sweep, one.id): name for name, setting in named.items() for one in setting.trials}

    def evidence(trial: TrialResult) -> dict[str, Any] | None:
        if not (why := trial.details.dropped):
            return None
        shown = {key: asdict(why)[key] for key in ("cause", "repeats", "behind", "chance", "is_estimated")}
        return shown | {"rival": names.get((trial.sweep, why.rival))}

    return [
        compared
        | {
            "point": setting.point,
            "trials": [one.id for one in setting.trials],
            "scores": [one.score for one in setting.completed],
            "mean": setting.score,
            "metrics": dict(setting.metrics),
            "broken": setting.broken,
            "dropped": evidence(setting.trials[0]),
        }
        for setting, compared in zip(named.values(), compare(results)["finalists"], strict=True)
    ]
