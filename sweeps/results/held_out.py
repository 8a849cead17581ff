"""The stored scores of `sweep evaluate`: on the test split or another file, and apart from the ranking."""

from typing import Any

from ..core.durability import read_json, write_json
from ..own.search_spaces import stable_hash
from . import Results, TrialResult


def _grounds(results: Results, trial: TrialResult) -> dict[str, Any]:
    """What decides the weights that were scored."""
    return {"edition": trial.details.edition, "objective": results.objective.scoring.to_json()}


def store_evaluation(results: Results, trial: TrialResult, evaluation: dict[str, Any]) -> None:
    """Keeps it in place of any earlier one of this trial on the same data."""
    folder = results.details.folder
    with folder.writing():
        folder.evaluations.mkdir(exist_ok=True)
        file = folder.evaluations / f"{trial.id}-{stable_hash(evaluation['data'])}.json"
        write_json(file, evaluation | {"grounds": _grounds(results, trial)})


def evaluations_of(results: Results, trial: TrialResult) -> list[dict[str, Any]]:
    """Those that are of the trial's present weights, with that on the test split first."""
    own = next((part for part in results.details.parts if part.name == trial.sweep), results)
    stored = map(read_json, own.details.folder.evaluations.glob(f"{trial.id}-*.json"))
    valid = [one for one in stored if one.pop("grounds", None) == _grounds(own, trial)]
    return sorted(valid, key=lambda one: one["data"] or "")
