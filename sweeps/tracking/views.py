"""Links into MLflow's UI that open on a sweep's answer.

MLflow's table shows no metric and no parameter until someone adds its column, which a link cannot do. So the
table is stored as a shared view: a tag of the experiment, in the format that MLflow's web code reads. It
has no name, so that it stays out of the user's own list of saved views.
"""

import json
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from ..core.durability import read_json
from ..core.evaluations import SAMPLE
from ..core.quiet import quiet_mlflow
from ..core.secrets.redaction import redacted
from ..own.search_spaces import flatten
from ..results import Results, TrialState, has_repeats
from .names import mlflow_name

if TYPE_CHECKING:
    from mlflow import MlflowClient

_VIEW_TAG = "mlflow.sharedViewState."
_PRUNED = "tags.state = 'pruned'"
_COMPARED = 5
_MOST_COLUMNS = 15
"""Of parameters, which keeps a view within the length of a tag."""


def _key(results: Results, view: str) -> str:
    """Several sweeps may share an experiment."""
    return f"sweep-{results.details.manifest.uid}-{view}"


def _views(results: Results) -> dict[str, dict[str, Any]]:
    objective, uid = results.objective, results.details.manifest.uid
    own = "tags.`sweep.trial` != ''" + f" AND tags.`sweep.uid` = '{uid}'" * bool(uid)
    axes = dict.fromkeys(name for trial in results.trials for name in flatten(trial.point))
    settings = [_column("params", name) for name in axes][:_MOST_COLUMNS]
    further = [_column("metrics", one.metric) for one in objective.also]

    def view(condition: str, metrics: list[str], tags: list[str]) -> dict[str, Any]:
        columns = [*(_column("metrics", name) for name in metrics), *further, *settings]
        columns += [_column("tags", name) for name in tags]
        return {
            "searchFilter": own + condition,
            "orderByKey": columns[0],
            "orderByAsc": objective.mode == "min" or metrics[0] == "sweep/place",
            "selectedColumns": columns,
        }

    feasible = " AND tags.feasible = 'true'" * _leaves_out_infeasible(results)
    compared = _compared_metric(results)
    is_sampled = compared != objective.metric
    means = ["sweep/place", "sweep/mean", "sweep/repeats"] * has_repeats(results)
    return {
        "ranking": view(feasible, [*means, "sweep/score"], ["state"]),
        "pruned": view(f" AND {_PRUNED}", [compared, "sweep/progress"], ["sample_rows"] * is_sampled),
    }


def _compared_metric(results: Results) -> str:
    """The name under which trials have the objective's value at their rungs."""
    return SAMPLE * any(trial.details.rung_rows for trial in results.trials) + results.objective.metric


def _column(kind: str, name: str) -> str:
    return f"{kind}.`{mlflow_name(name)}`"


def _leaves_out_infeasible(results: Results) -> bool:
    return bool(results.objective.require and results.best)


def store_views(client: "MlflowClient", experiment: str, results: Results) -> None:
    for name, state in _views(results).items():
        client.set_experiment_tag(experiment, _VIEW_TAG + _key(results, name), json.dumps(state))


def links(results: Results, server: str) -> str:
    """What `sweep ui` prints. It stores the views first, since a run does so only at its end."""
    experiment = read_json(results.details.folder.mlflow_runs).get("experiment")
    runs = [trial.mlflow_run_id for trial in results.trials if trial.mlflow_run_id][:_COMPARED]
    if not (experiment and runs):
        return f"MLflow is at {server}, and has no trial of this sweep yet."

    def link(page: str, **query: str) -> str:
        return f"{server}/#/{page}?{urlencode(query | {'workflowType': 'machine_learning'}, quote_via=quote)}"

    def table(view: str) -> str:
        return link(f"experiments/{experiment}/runs", viewStateShareKey=_key(results, view))

    chosen = {"runs": json.dumps(runs), "experiments": json.dumps([experiment])}
    metric = mlflow_name(_compared_metric(results))
    shown = "The trials that meet the requirements" if _leaves_out_infeasible(results) else "All trials"
    titled = {
        f"{shown}, best first": table("ranking"),
        f"The curves of the best {len(runs)}": link(
            "metric",
            **chosen,
            metric=json.dumps(metric),
            plot_metric_keys=json.dumps([metric]),
            x_axis="step",
        ),
        f"The best {len(runs)} side by side": link("compare-runs", **chosen),
    }
    if any(trial.state == TrialState.PRUNED for trial in results.trials):
        titled[f"The pruned trials, by the filter {_PRUNED}"] = table("pruned")
    lines = [f"{title}:\n  {address}" for title, address in titled.items()]
    return "\n".join([*lines, *_try_to_store_views(results, experiment)])


def _try_to_store_views(results: Results, experiment: str) -> list[str]:
    """Returns a warning if it fails."""
    quiet_mlflow()
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        store_views(MlflowClient(results.tracking_uri, results.tracking_uri), experiment, results)
    except MlflowException as error:
        cause = redacted(error.message).partition("\n")[0][:200].rstrip(".")
        return [
            f"The tables' views could not be stored, so those links work only if a run did that: {cause}."
        ]
    return []
