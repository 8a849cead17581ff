"""Whether one setting beats the others by more than the noise between seeds.

The verdict of `sweep confirm` is stored, and holds only for the finalists and the objective that it was
about.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Any

from ..core.durability import read_json, write_json
from ..core.scoring.objective import Objective
from ..core.scoring.ranking import SEED, setting_key, setting_of, unseeded
from ..core.state import TrialState
from ..own.search_spaces import canonical, point_name
from ..store.folder import SweepFolder
from ..store.migrations import upgraded_verdict
from . import Results, TrialResult

CONFIDENCE = 0.95


def interval(values: Sequence[float], confidence: float = CONFIDENCE) -> list[float] | None:
    """Student's confidence interval for the mean, or None for fewer than two values."""
    if len(values) < 2:
        return None
    from scipy.special import stdtrit

    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * stdev(values) / math.sqrt(len(values))
    return [fmean(values) - half, fmean(values) + half]


def compare_scores(
    scores: Mapping[str, Mapping[Any, float]], objective: Objective, order: Sequence[str] = ()
) -> dict[str, Any]:
    """Compares settings with the leader, by each one's score for each seed.

    Without their `order`, all are taken to have had the same seeds.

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
    """Compares the settings of a sweep in which `seed` is an axis."""
    names: dict[str, str] = {}
    scores: dict[str, dict[Any, float]] = {}
    for trial in results.trials:
        name = point_name(point := unseeded(trial.point))
        name = names.setdefault(canonical(point), f"{name} ({trial.id})" if name in scores else name)
        own = scores.setdefault(name, {})
        if trial.state == TrialState.COMPLETED and not trial.broken and trial.score is not None:
            own[canonical(trial.point[SEED])] = trial.score
    seeds = list({canonical(trial.point[SEED]): trial.point[SEED] for trial in results.trials}.values())
    verdict = compare_scores(scores, results.objective, list(scores))
    return verdict | {"metric": results.objective.metric, "seeds": seeds}


def finalists(results: Results, top: int) -> list[TrialResult]:
    """A trial of each of the best settings. Pruned ones fill up, if too few have completed."""
    best: dict[str, TrialResult] = {}
    for trial in results.trials:
        if (trial.state == TrialState.COMPLETED and not trial.broken) or trial.pruned:
            best.setdefault(setting_of(trial), trial)
    return list(best.values())[:top]


def _grounds(results: Results, count: int) -> dict[str, Any]:
    """A trial's edition goes up when it is run anew, as after its code has changed."""
    editions = {trial.id: trial.details.edition for trial in finalists(results, count)}
    return {"objective": results.objective.to_json(), "finalists": editions}


def store_verdict(results: Results, verdict: dict[str, Any]) -> None:
    grounds = _grounds(results, len(verdict["finalists"]))
    write_json(results.details.folder.verdict, verdict | {"grounds": grounds})


def stored_verdict(results: Results) -> dict[str, Any] | None:
    """The verdict that `sweep confirm` stored, if it still holds."""
    folder = results.details.folder
    verdict: dict[str, Any] = read_json(folder.verdict)
    if not results.best or verdict.get("selected") != results.best.id:
        return None
    verdict = upgraded_verdict(verdict, SweepFolder(folder.confirmation).manifest)
    then, now = verdict.pop("grounds"), _grounds(results, len(verdict["finalists"]))
    return verdict if all(now[name] == then[name] for name in then) else None


def confirmed_instead(results: Results) -> TrialResult | None:
    """The finalist that clearly won on fresh seeds, if that is not the sweep's best trial."""
    if results.details.parts or not (verdict := stored_verdict(results)):
        return None
    named = {point_name(unseeded(one.point)): one for one in finalists(results, len(verdict["finalists"]))}
    found = named.get(verdict["winner"])
    return None if found is results.best else found
