"""Passes on the metrics that a script logs to MLflow. `mlflow.log_metric` and its kin all use the client."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable
from typing import Any

from .channel import guarded, launched_rank, numbers_of, send, wrapped
from .protocol import TRACKER, Kind, Message


def install(module: Any) -> None:
    client = module.MlflowClient
    client.log_metric, client.log_batch = wrapped(client.log_metric, _log), wrapped(client.log_batch, _log)


def _log(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    result = original(*arguments, **keywords)
    with guarded("mlflow"):
        given = inspect.signature(original).bind(*arguments, **keywords).arguments
        if "key" in given:
            points = [(given.get("step"), given["key"], given["value"])]
        else:
            points = [(one.step, one.key, one.value) for one in given.get("metrics") or ()]
        for step, group in itertools.groupby(points, key=lambda point: point[0]):
            metrics = numbers_of({name: value for _, name, value in group if not name.startswith("system/")})
            step = int(step) if step else None  # MLflow makes 0 of none
            send(Message(Kind.METRICS, step, metrics=metrics, source=TRACKER, rank=launched_rank()))
    return result
