"""`Results.importances`, by Optuna's PED-ANOVA."""

import math
import warnings

from ..core.state import TrialState
from ..store.folder import SweepFolder
from . import Results

_MIN_FOR_IMPORTANCE = 6


def importances(results: Results) -> dict[str, float]:
    """Optuna's PED-ANOVA over the ranking, which needs only an order. So pruned trials count too."""
    import optuna

    from ..core.quiet import quiet_optuna
    from ..store.journal import Journal

    stored = Journal(SweepFolder(results._folder).journal).trials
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
                known = {name: spaces[name] for name in trial.params}
                study.add_trial(
                    optuna.trial.create_trial(params=trial.params, distributions=known, value=place)
                )
            evaluator = optuna.importance.PedAnovaImportanceEvaluator(
                target_quantile=max(0.1, 3 / len(ranked))
            )
            found = optuna.importance.get_param_importances(study, evaluator=evaluator)
        except ValueError:  # the space was narrowed after some trials had run
            return {}
    return {name: float(share) for name, share in found.items() if math.isfinite(share)}
