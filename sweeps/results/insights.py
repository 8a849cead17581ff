"""What a report says beyond the ranking."""

import math
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from search_spaces.dotted import flatten
from search_spaces.identity import canonical

from ..core.ranking import SEED, has_replicates
from ..core.state import TrialState
from ..store.folder import SweepFolder, read_json
from ..store.trial_folder import TrialFolder
from . import Results, TrialResult, show
from .comparison import compare
from .confirmation import stored_verdict

_EDGE_SHARE = 0.05
_MIN_FOR_IMPORTANCE = 6


def evidence(results: Results) -> dict[str, Any] | None:
    """What `sweep confirm` found, if that still holds; or else what the replicates say."""
    if results._parts:
        return None
    if verdict := stored_verdict(results):
        return verdict
    has_seeds = all(SEED in trial.point for trial in results.trials)
    is_replicated = has_seeds and any(has_replicates(trial.point) for trial in results.trials)
    return compare(results) if results.best and is_replicated else None


def settings_of(trial: TrialResult) -> dict[str, Any]:
    """Its parameters and its point, by dotted name."""
    return flatten(trial.params) | trial.point


def differing_settings(results: Results) -> list[str]:
    """The axes and then, among several sweeps, the parameters that they fix at different values."""
    axes = dict.fromkeys(name for trial in results.trials for name in trial.point)
    fixed = [settings_of(part.trials[0]) for part in results._parts if part.trials]
    others = (
        name for one in fixed for name in one if not any(f"{name}.".startswith(f"{axis}.") for axis in axes)
    )
    return [
        *axes,
        *(name for name in dict.fromkeys(others) if len({canonical(one.get(name)) for one in fixed}) > 1),
    ]


def majority(results: Results) -> float | None:
    """The accuracy of always answering with the most frequent class."""
    return results._manifest.baselines.get("accuracy") if results._manifest else None


def devices(results: Results) -> tuple[str, int]:
    """Their kind, and how many the cluster had."""
    source = results._manifest.source if results._manifest else {}
    return source.get("device", "cpu"), source.get("devices", 0)


def mlflow_ids(results: Results) -> dict[str, Any]:
    ids: dict[str, Any] = read_json(SweepFolder(results.dir).mlflow_runs)
    return ids


def curve(trial: TrialResult, metric: str, most: int) -> list[tuple[float, float]]:
    """The metric against the progress, thinned to about `most` points. The last one stays."""
    reports = TrialFolder(trial.dir).read_reports(containing=metric)[0]
    last = max((report.step for report in reports), default=0) or 1
    points = [
        (report.step / (report.total or last), report.metrics[metric])
        for report in reports
        if math.isfinite(report.metrics.get(metric, math.nan))
    ]
    return points[:: -max(1, math.ceil(len(points) / most))][::-1]


def share_saved(trials: list[TrialResult]) -> float | None:
    """Of the compute that the finished trials would have taken in full."""
    ended = [trial for trial in trials if trial.state in (TrialState.COMPLETED, TrialState.PRUNED)]
    weights = [(trial._pace or 0) * trial._ranks for trial in ended]
    weights = weights if all(weights) else [1.0] * len(ended)
    unrun = sum(weight * (1 - trial.progress) for weight, trial in zip(weights, ended, strict=True))
    return unrun / sum(weights) if ended else None


@dataclass(frozen=True)
class Edge:
    axis: str
    side: str
    option: str
    """The `--set` that extends the axis."""


def edges(results: Results) -> Iterator[Edge]:
    """The axes on which the winner has the lowest or the highest value."""
    best, space = results.best, results._manifest.settings["space"] if results._manifest else {}
    for name, written in space.items() if best else ():
        value = best.point.get(name) if best else None
        if name == SEED or name.startswith("parallel.") or not is_number(value):
            continue
        written = written if isinstance(written, dict) else {"choice": written}
        kind = next(kind for kind in ("choice", "int", "uniform", "loguniform") if kind in written)
        if found := _extended("loguniform" if written.get("log") else kind, written[kind], value):
            side, values = found
            axis = _flow(values) if written.keys() == {"choice"} else _flow(written | {kind: values})
            yield Edge(name, side, f"--set {shlex.quote(f'space.{name}={axis}')}")


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _extended(kind: str, values: Any, best: Any) -> tuple[str, list[Any]] | None:
    if not isinstance(values, list) or not all(map(is_number, values)) or len(set(values)) < 2:
        return None
    ordered, scale = sorted(set(values)), math.log if kind == "loguniform" else float
    place = (scale(best) - scale(ordered[0])) / (scale(ordered[-1]) - scale(ordered[0]))
    margin = _EDGE_SHARE if kind.endswith("uniform") else 0
    if margin < place < 1 - margin:
        return None
    end, inner = ordered[:2] if place <= margin else ordered[:-3:-1]
    is_geometric = kind == "loguniform" or (kind == "choice" and min(end, inner) > 0)
    step = min(10, max(0.1, end / inner)) if is_geometric else 0
    beyond: float = float(f"{end * step if is_geometric else 2 * end - inner:.2g}")
    beyond = round(beyond) if all(isinstance(value, int) for value in values) else beyond
    beyond = max(beyond, min(ordered[0], 1 if kind == "int" else 0)) if ordered[0] >= 0 else beyond
    beyond = (1 + end) / 2 if kind != "int" and 0.5 <= end < 1 <= beyond else beyond  # a share stays one
    if ordered[0] <= beyond <= ordered[-1] or (beyond == 0 and is_geometric):
        return None
    whole = sorted([*ordered, beyond])
    return "lowest" if place <= margin else "highest", whole if kind == "choice" else [whole[0], whole[-1]]


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{name}: {_flow(item)}' for name, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return canonical(value) if isinstance(value, str | bool) or float(show(value)) != value else show(value)


def importances(results: Results) -> dict[str, float]:
    """Optuna's PED-ANOVA over the ranking, which needs only an order. So pruned trials count too."""
    import optuna

    from ..core.optuna_logging import quiet_optuna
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
