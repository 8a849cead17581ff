"""The verdict of `sweep confirm`, which holds only for the finalists and the objective that it was about."""

import itertools
from typing import Any

from ..core.scoring.ranking import setting_of, unseeded
from ..core.state import TrialState
from ..own.search_spaces import point_name
from ..store.folder import SweepFolder, read_json, write_json
from . import Results, TrialResult


def finalists(results: Results, top: int) -> list[TrialResult]:
    """A trial of each of the best settings. Pruned ones fill up, if too few have completed."""
    best: dict[str, TrialResult] = {}
    for trial in itertools.takewhile(lambda _: len(best) < top, results.trials):
        if (trial.state == TrialState.COMPLETED and not trial.broken) or trial.pruned:
            best.setdefault(setting_of(trial), trial)
    return list(best.values())


def _grounds(results: Results, count: int) -> dict[str, Any]:
    """A trial's edition goes up when it is run anew, as after its code has changed."""
    editions = {trial.id: trial._edition for trial in finalists(results, count)}
    return {"objective": results.objective.to_json(), "finalists": editions}


def store_verdict(results: Results, verdict: dict[str, Any]) -> None:
    grounds = _grounds(results, len(verdict["finalists"]))
    write_json(SweepFolder(results.dir).verdict, verdict | {"grounds": grounds})


def stored_verdict(results: Results) -> dict[str, Any] | None:
    folder = SweepFolder(results.dir)
    verdict: dict[str, Any] = read_json(folder.verdict)
    if not results.best or verdict.get("selected") != results.best.id:
        return None
    if grounds := verdict.pop("grounds", None):
        return verdict if grounds == _grounds(results, len(verdict["finalists"])) else None
    reruns = read_json(SweepFolder(folder.confirmation).manifest)  # format 1 has no more than this
    return verdict if reruns.get("objective") == results.objective.to_json() else None


def confirmed_instead(results: Results) -> TrialResult | None:
    """The finalist that clearly won on fresh seeds, if that is not the sweep's best trial."""
    if results._parts or not (verdict := stored_verdict(results)):
        return None
    named = {point_name(unseeded(one.point)): one for one in finalists(results, len(verdict["finalists"]))}
    found = named.get(verdict["winner"])
    return None if found is results.best else found
