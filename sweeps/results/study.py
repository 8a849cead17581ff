"""A sweep as an Optuna study in memory, for Optuna's plots and for the importance of each axis.

The journal is a study too. But it has one objective, and a further record each time a trial was scored again.
"""

import math
import warnings
from datetime import datetime

import optuna
from optuna.trial import TrialState as OptunaState

from ..core.quiet import quiet_optuna
from ..core.scoring.repeats import setting_point
from ..core.state import TrialState
from ..store.journal import Journal, direction, objective_values
from . import Results
from .loading import FolderReader

_MIN_FOR_IMPORTANCE = 6


def study_of(sweep: FolderReader) -> optuna.Study:
    """Copies a sweep into a study.

    A trial has its `TrialResult.number`, so one that an edit removed is there, as a failed one.
    """
    objective, objectives = sweep.objective, (sweep.objective, *sweep.objective.also)
    with quiet_optuna():
        study = optuna.create_study(
            directions=[direction(one.mode) for one in objectives], study_name=sweep.manifest.name
        )
    for key in sweep.journal.order:
        if (stored := sweep.stored.get(key)) is None:
            study.add_trial(
                optuna.trial.create_trial(state=OptunaState.FAIL, user_attrs={"id": key, "is_removed": True})
            )
            continue
        known, status = stored.as_optuna(), stored.status
        values = objective_values(status, objective)
        trial = optuna.trial.create_trial(
            state=OptunaState.FAIL if known.state == OptunaState.COMPLETE and not values else known.state,
            values=values,
            params=known.params,
            distributions=known.distributions,
            intermediate_values={} if objective.also else known.intermediate_values,
            constraints=known.constraints,
            user_attrs={"id": key, "point": stored.definition.point, "metrics": status.metrics}
            | ({"sample_rows": status.sample_rows} if status.sample_rows else {}),
        )
        if status.spans:
            trial.datetime_start = datetime.fromtimestamp(status.spans[0][1])
            trial.datetime_complete = datetime.fromtimestamp(status.spans[-1][2]) if status.is_final else None
        study.add_trial(trial)
    return study


def importances(results: Results) -> dict[str, float]:
    """The importance of each axis, by Optuna's PED-ANOVA.

    That needs only an order, so pruned trials count too.
    """
    stored = Journal(results.details.folder.journal).trials
    ranked = [
        stored[trial.id]
        for trial in results.trials
        if trial.state in (TrialState.COMPLETED, TrialState.PRUNED)
        and trial.id in stored
        and not trial.is_added
    ]
    if len(ranked) < _MIN_FOR_IMPORTANCE:
        return {}
    spaces = {
        name: one
        for trial in sorted(ranked, key=lambda one: one.number)
        for name, one in trial.distributions.items()
    }
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study = optuna.create_study()
        try:
            for place, trial in enumerate(ranked):
                params = setting_point(trial.params, results.objective.over)
                known = {name: spaces[name] for name in params}
                study.add_trial(optuna.trial.create_trial(params=params, distributions=known, value=place))
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(
                target_quantile=max(0.1, 3 / len(ranked))
            )
            found = optuna.importance.get_param_importances(study, evaluator=evaluator)
        except ValueError:  # the space was narrowed after some trials had run
            return {}
    return {name: float(share) for name, share in found.items() if math.isfinite(share)}
