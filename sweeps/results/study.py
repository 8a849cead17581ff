"""A sweep as an Optuna study in memory, for Optuna's plots and analyses.

The journal is a study too. But it has one objective, and a further record each time a trial was scored again.
"""

from datetime import datetime

import optuna
from optuna.trial import TrialState as OptunaState

from ..core.quiet import quiet_optuna
from ..store.journal import direction, objective_values
from .loading import FolderReader


def study_of(sweep: FolderReader) -> optuna.Study:
    """A trial has its `TrialResult.number`. So one that an edit removed is there, as a failed one."""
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
