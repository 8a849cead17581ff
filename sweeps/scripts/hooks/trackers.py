"""The hooks for W&B and MLflow, which pass on the metrics that a script logs there, whatever their mode."""

from __future__ import annotations

import fnmatch
import inspect
import itertools
import math
from collections.abc import Callable
from typing import Any

from .channel import guarded, launched_rank, numbers_of, send, settings, wrapped
from .protocol import TRACKER, Kind, Message

_RULES: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "mean": lambda values: math.fsum(values) / len(values),
    "first": lambda values: values[0],
    "last": lambda values: values[-1],
}


def install(module: Any) -> None:
    _install_in_wandb(module) if module.__name__ == "wandb" else _install_in_mlflow(module)


def _install_in_mlflow(module: Any) -> None:
    """`mlflow.log_metric` and its kin all use the client."""
    client = module.MlflowClient
    client.log_metric = wrapped(client.log_metric, _log_to_mlflow)
    client.log_batch = wrapped(client.log_batch, _log_to_mlflow)


def _log_to_mlflow(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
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


def _install_in_wandb(wandb: Any) -> None:
    if not hasattr(wandb, "init"):  # the folder of logs that W&B leaves, imported where W&B is absent
        return

    def init(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        run = original(*arguments, **keywords)
        with guarded("wandb"):
            summary = run.log.summary if hasattr(run.log, "summary") else _Summary(run)
            for name in ("log", "define_metric"):
                if getattr(wandb, name) == summary.originals[name]:  # `init` binds them anew
                    setattr(wandb, name, getattr(run, name))
        return run

    wandb.init = wrapped(wandb.init, init)


class _Summary:
    """Follows one W&B run. As there, an assignment to the summary holds until that name is logged again."""

    def __init__(self, run: Any) -> None:
        self._rules: dict[str, str] = {}
        self._logged: dict[str, list[float]] = {}
        self._declared: set[str] = set()
        self.originals = {name: getattr(run, name) for name in ("log", "define_metric")}
        run.log, run.define_metric = wrapped(run.log, self._log), wrapped(run.define_metric, self._define)
        run.log.summary = self
        self._is_logging, kind = False, type(run.summary)
        names = [name for name in ("update", "__setitem__", "__setattr__") if isinstance(run.summary, dict)]
        methods = {name: wrapped(getattr(kind, name), self._assign) for name in names or ["update"]}
        object.__setattr__(run.summary, "__class__", type(kind.__name__, (kind,), methods))

    def _define(self, original: Callable[..., Any], name: str, *more: Any, **keywords: Any) -> Any:
        result = original(name, *more, **keywords)
        with guarded("wandb"):
            given = dict(zip(("step_metric", "step_sync", "hidden", "summary", "goal"), more)) | keywords
            goal = {"minimize": "min", "maximize": "max"}.get(given.get("goal") or "", settings().mode)
            written = (one.strip() for one in (given.get("summary") or "").split(","))
            rules = [goal if one == "best" else one for one in written]
            if rule := settings().mode if settings().mode in rules else next(filter(_RULES.get, rules), None):
                self._rules[name] = rule
        return result

    def _rule_of(self, name: str) -> str | None:
        matching = (rule for glob, rule in self._rules.items() if fnmatch.fnmatchcase(name, glob))
        return self._rules.get(name) or next(matching, None)

    def _log(
        self, original: Callable[..., Any], data: Any, step: Any = None, *more: Any, **keywords: Any
    ) -> Any:
        self._is_logging = True
        try:
            result = original(data, step, *more, **keywords)
        finally:
            self._is_logging = False
        with guarded("wandb"):
            metrics, summary = numbers_of(data), {}
            for name, value in metrics.items():
                if rule := self._rule_of(name):
                    self._logged.setdefault(name, []).append(value)
                    summary[name] = _RULES[rule](self._logged[name])
                elif name in self._declared:
                    summary[name] = value
            step, rank = None if step is None else int(step), launched_rank()
            is_best = settings().mode in map(self._rule_of, metrics)
            send(Message(Kind.METRICS, step, metrics=metrics, source=TRACKER, rank=rank, keeps_best=is_best))
            self._declare(summary)
        return result

    def _assign(self, original: Callable[..., Any], summary: Any, *given: Any, **named: Any) -> Any:
        """A disabled run's summary is a dict. In any other, all ways to assign lead to `update`."""
        result = original(summary, *given, **named)
        with guarded("wandb"):
            if not self._is_logging:
                self._declare(numbers_of(dict([given]) if len(given) == 2 else dict(*given, **named)))
        return result

    def _declare(self, metrics: dict[str, float]) -> None:
        if metrics:
            self._declared |= metrics.keys()
            send(Message(Kind.SUMMARY, metrics=metrics, source=TRACKER, rank=launched_rank()))
