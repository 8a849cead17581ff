"""The stored verdict of `sweep confirm`, which holds only while its finalists and its objective stay."""

from dataclasses import replace
from typing import Any

from ..core.durability import read_json, write_json
from ..core.scoring.objective import SEED, Objective
from ..core.scoring.repeats import setting_key, setting_point
from ..own.search_spaces import point_name
from ..store.folder import SweepFolder
from ..store.migrations import upgraded_verdict
from . import Results, TrialResult, can_win, settings_in


def over_seeds(objective: Objective) -> Objective:
    """The objective of the reruns, which averages seeds whether the sweep does or not."""
    return objective if SEED in objective.over else replace(objective, over=(SEED, *objective.over))


def finalists(results: Results, top: int) -> list[TrialResult]:
    """A trial of each of the best settings. Pruned ones fill up, if too few have completed."""
    infeasible = {one.id for setting in settings_in(results) if setting.broken for one in setting.trials}
    objective, best = over_seeds(results.objective), dict[str, TrialResult]()
    for trial in results.trials:
        if can_win(trial) or (trial.pruned and trial.id not in infeasible):
            best.setdefault(setting_key(trial.id, trial.point, objective), trial)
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
    if results.details.parts or not results.best or verdict.get("selected") != results.best.id:
        return None
    verdict = upgraded_verdict(verdict, SweepFolder(folder.confirmation).manifest)
    then, now = verdict.pop("grounds"), _grounds(results, len(verdict["finalists"]))
    return verdict if all(now[name] == then[name] for name in then) else None


def confirmed_instead(results: Results) -> TrialResult | None:
    """The finalist that clearly won on fresh seeds, if that is not the sweep's best trial."""
    if not (verdict := stored_verdict(results)):
        return None
    over, chosen = over_seeds(results.objective).over, finalists(results, len(verdict["finalists"]))
    found = {point_name(setting_point(one.point, over)): one for one in chosen}.get(verdict["winner"])
    return None if found is results.best else found
