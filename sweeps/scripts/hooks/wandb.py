"""Passes on what a script gives to `wandb.log` or `run.log`, whatever W&B's mode."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .channel import guarded, launched_rank, numbers_of, send, wrapped
from .protocol import TRACKER, Kind, Message


def install(wandb: Any) -> None:
    if not hasattr(wandb, "init"):  # the folder of logs that W&B leaves, imported where W&B is absent
        return

    def init(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        run = original(*arguments, **keywords)
        with guarded("wandb"):
            is_current = wandb.log == run.log  # `init` binds it anew
            run.log = wrapped(getattr(run.log, "unhooked", run.log), _log)
            run.log.unhooked = run.log.__wrapped__
            if is_current:
                wandb.log = run.log
        return run

    wandb.init = wrapped(wandb.init, init)


def _log(original: Callable[..., Any], data: Any, step: Any = None, *more: Any, **keywords: Any) -> Any:
    result = original(data, step, *more, **keywords)
    with guarded("wandb"):
        step = None if step is None else int(step)
        send(Message(Kind.METRICS, step, metrics=numbers_of(data), source=TRACKER, rank=launched_rank()))
    return result
