"""`sweep evaluate`: a trial's score on rows that had no part in choosing it. The ranking never sees that."""

import json
import os
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..core.task import HELD_OUT_FILE, TEST_SPLIT
from ..driver.observer import Observer
from ..results import Results, TrialResult
from ..results.held_out import store_evaluation
from .retraining import require_completed, run_again, score_doubts


def evaluate(results: Results, trial: TrialResult, data: Path | None, observer: Observer) -> dict[str, Any]:
    """Scores the trial on the file `data`, or else on the test split. Raises InputError.

    It returns what `sweep evaluate --json` prints, which the sweep folder keeps for the report.
    """
    if not results.details.manifest.is_built_in:
        fix = "Take the model with `sweep export`, and score it with your own code."
        raise InputError(Problem("`sweep evaluate` is for the built-in tasks, whose data sweep knows", fix))
    require_completed(trial, "evaluated")
    file = os.path.realpath(data.expanduser()) if data else None
    if file and not os.path.isfile(file):  # noqa: PTH113 - never raises
        raise InputError(Problem(f"{data} is no file", "Give a file of the same form as the dev data."))
    with run_again(results, trial, {"evaluate_on": file or TEST_SPLIT}, None, observer) as again:
        held_out = json.loads((again.dir / HELD_OUT_FILE).read_bytes())
    metric = results.objective.metric
    evaluation = {
        "trial": trial.id,
        "data": file,
        "rows": held_out["rows"],
        "metric": metric,
        "score": held_out["metrics"].get(metric),
        "dev_score": trial.score,
        "metrics": held_out["metrics"],
        "dev_metrics": {name: trial.metrics.get(name) for name in held_out["metrics"]},
        "notes": score_doubts(trial, again, "model that was trained again"),
    }
    if results.details.folder.is_writable():
        store_evaluation(results, trial, evaluation)
    return evaluation
