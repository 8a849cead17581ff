"""The hook for Lightning's Trainer. It pauses only between epochs, where Lightning can resume exactly."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from . import channel
from .channel import wrapped
from .process_state import tensor_holder
from .protocol import Kind, Message
from .training import Training, is_followed

_PACKAGE = "lightning"
_CHECKPOINT = "lightning.ckpt"
_EXACT_STRATEGIES = ("SingleDeviceStrategy", "DDPStrategy")
_TUNERS = ("LearningRateFinder", "BatchSizeFinder")


def install(module: Any) -> None:
    channel.require_version(module.__version__, (2, 0), 2)
    module.Trainer._run = wrapped(module.Trainer._run, _run)


def _run(original: Callable[..., Any], trainer: Any, model: Any, **keywords: Any) -> Any:
    """Every rank comes here for `fit`, `validate` and `test`, however it was started."""
    training = None
    with contextlib.ExitStack() as patches:
        with channel.guarded(_PACKAGE):
            if trainer.state.fn != "fit":
                _wrap(patches, trainer._logger_connector, "log_eval_end_metrics", _report_evaluation)
            elif not any(type(one).__name__ in _TUNERS for one in trainer.callbacks):
                training = _Training(trainer)
        if training is None:
            return original(trainer, model, **keywords)
        return training.follow(lambda: original(trainer, model, **keywords), keywords)


def _wrap(patches: contextlib.ExitStack, owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    patches.enter_context(patch.object(owner, name, wrapped(getattr(owner, name), wrapper)))


def _report_evaluation(original: Any, logged: dict[str, Any]) -> None:
    original(logged)
    with channel.guarded(_PACKAGE):
        connector = original.__self__
        metrics = channel.numbers_of(connector.metrics["callback"])
        if connector.trainer.is_global_zero and channel.launched_rank() == 0:
            channel.send(Message(Kind.METRICS, metrics=metrics, source=_PACKAGE))


class _Training(Training):
    package = source = _PACKAGE

    def __init__(self, trainer: Any) -> None:
        super().__init__()
        self._trainer, self._loop = trainer, trainer.fit_loop

    @property
    def step(self) -> int:
        """With manual optimisation, `global_step` counts each optimiser's steps."""
        trainer = self._trainer
        if trainer.lightning_module.automatic_optimization or trainer.max_steps != -1:
            return int(trainer.global_step)
        return int(self._loop.epoch_loop.batch_progress.total.processed)

    @property
    def model(self) -> torch.nn.Module:
        model: torch.nn.Module = self._trainer.lightning_module
        return model

    def _attach(self, patches: contextlib.ExitStack, arguments: dict[str, Any]) -> None:
        connector = self._trainer._logger_connector
        _wrap(patches, connector, "log_metrics", self._log_metrics)
        _wrap(patches, connector, "log_eval_end_metrics", self._log_eval_end_metrics)
        _wrap(patches, self._loop, "on_run_start", self._on_run_start)
        _wrap(patches, self._loop, "on_advance_end", self._on_epoch_end)
        _wrap(patches, self._loop.epoch_loop, "on_advance_end", self._on_batch_end)
        if self.restore:
            arguments["ckpt_path"] = str(self.restore / _CHECKPOINT)
            if "weights_only" in arguments:
                arguments["weights_only"] = False
            # A logger's new version would move the script's checkpoints, and Lightning forget the best one.
            for callback, folder in zip(self._checkpointers(), self.read_saved(0).own["folders"]):
                callback.dirpath = callback.dirpath or folder

    def _on_run_start(self, original: Callable[[], None]) -> None:
        original()
        trainer = self._trainer
        with self.guarded():
            if is_followed(trainer.world_size) and not self.is_given_up:
                total = trainer.estimated_stepping_batches
                self.begin(
                    int(total) if 0 < total < math.inf else None, trainer.global_rank, trainer.world_size
                )

    def _log_metrics(self, original: Callable[..., None], metrics: Any, *more: Any, **keywords: Any) -> None:
        if self._trainer.training:
            self.run(lambda: self._log(metrics, is_evaluation=False))
        original(metrics, *more, **keywords)

    def _log_eval_end_metrics(self, original: Callable[..., None], logged: Any) -> None:
        if not self._trainer.sanity_checking:
            self.run(
                lambda: self._log(self._trainer._logger_connector.metrics["callback"], is_evaluation=True)
            )
        original(logged)

    def _log(self, metrics: dict[str, Any], is_evaluation: bool) -> None:
        self.expect(is_evaluation)
        self.report(metrics)

    def _on_batch_end(self, original: Callable[..., None], *more: Any) -> None:
        original(*more)
        if not self._is_at_epoch_end():
            self.run(self.after_step)

    def _on_epoch_end(self, original: Callable[[], None]) -> None:
        original()
        self.run(self.after_step)

    def _is_at_epoch_end(self) -> bool:
        return bool(self._loop.epoch_loop._num_ready_batches_reached())

    def _is_at_resumable_step(self) -> bool:
        return self._is_at_epoch_end() and not self._trainer.should_stop and self.step != self._total

    def _callbacks(self) -> list[Any]:
        """The script's own."""
        packages = ("lightning.", "pytorch_lightning.")
        return [one for one in self._trainer.callbacks if not type(one).__module__.startswith(packages)]

    def _checkpointers(self) -> list[Any]:
        return [one for one in self._trainer.checkpoint_callbacks if hasattr(one, "dirpath")]

    def _generators(self) -> list[torch.Generator]:
        loaders = self._loop._combined_loader.flattened
        owners = [*loaders, *(getattr(loader, "sampler", None) for loader in loaders)]
        found = (getattr(owner, "generator", None) for owner in owners)
        return [one for one in found if isinstance(one, torch.Generator)]

    def _torchmetrics(self) -> list[Any]:
        return [one for one in self.model.modules() if hasattr(one, "_defaults") and hasattr(one, "compute")]

    def _stateful(self) -> Sequence[object]:
        return [self.model, self._trainer.datamodule, *self._callbacks()]

    def _identity(self) -> dict[str, object]:
        folders = [one.dirpath for one in self._checkpointers() if one.monitor]
        return super()._identity() | {"the folders of its best checkpoints": folders}

    def _pause_obstacle(self) -> str | None:
        trainer, strategy = self._trainer, type(self._trainer.strategy).__name__
        holder = tensor_holder([one for one in self._callbacks() if not one.state_dict()], self.model)
        validation = self._loop.epoch_loop.val_loop._combined_loader
        loaders = [*self._loop._combined_loader.flattened, *(validation.flattened if validation else ())]
        obstacles = {
            f"its callback {holder} holds tensors that no checkpoint has": holder,
            f"it uses the {strategy}": strategy not in _EXACT_STRATEGIES,
            "Lightning resumes inexactly under `max_steps`": trainer.max_steps != -1,
            "it reloads its data loaders": trainer.reload_dataloaders_every_n_epochs,
            "its data loader's workers are persistent": any(
                getattr(one, "persistent_workers", False) for one in loaders
            ),
        }
        return next((text for text, holds in obstacles.items() if holds), None)

    def _write_checkpoint(self, folder: Path) -> dict[str, Any]:
        self._trainer.save_checkpoint(folder / _CHECKPOINT, weights_only=False)
        return {
            "folders": [one.dirpath for one in self._checkpointers()],
            "generators": [one.get_state() for one in self._generators()],
            "metrics": [
                {name: getattr(one, name) for name in (*one._defaults, "_update_count")}
                for one in self._torchmetrics()
            ],
        }

    def _restore_own(self, own: dict[str, Any]) -> None:
        for generator, state in zip(self._generators(), own["generators"]):
            generator.set_state(state)
        for metric, state in zip(self._torchmetrics(), own["metrics"]):
            vars(metric).update(state, _computed=None)
        self.saved.random.restore()
        self._loop._resuming_from_checkpoint = False  # or it would keep an order that it drew too early
        self.is_resuming = False
