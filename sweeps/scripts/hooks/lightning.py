"""The hook for Lightning's Trainer. It pauses only between epochs, where Lightning can resume exactly."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from . import channel
from .channel import wrapped
from .protocol import Kind, Message
from .resuming import read_saved
from .training import OWN_RESUME, Obstacle, Training, is_followed, wrap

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
                wrap(patches, trainer._logger_connector, "log_eval_end_metrics", _report_evaluation)
            elif not any(type(one).__name__ in _TUNERS for one in trainer.callbacks):
                training = _Training(trainer, model)
        if training is None:
            return original(trainer, model, **keywords)
        return training.follow(lambda: original(trainer, model, **keywords), keywords)


def _report_evaluation(original: Any, logged: dict[str, Any]) -> None:
    original(logged)
    with channel.guarded(_PACKAGE):
        connector = original.__self__
        metrics = channel.numbers_of(connector.metrics["callback"])
        if connector.trainer.is_global_zero and channel.launched_rank() == 0:
            channel.send(Message(Kind.METRICS, metrics=metrics, source=_PACKAGE))


class _Training(Training):
    package = source = _PACKAGE

    def __init__(self, trainer: Any, model: torch.nn.Module) -> None:
        super().__init__()
        self._trainer, self._loop, self._model = trainer, trainer.fit_loop, model

    @property
    def step(self) -> int:
        """With manual optimisation, `global_step` counts each optimiser's steps."""
        trainer = self._trainer
        if trainer.lightning_module.automatic_optimization or trainer.max_steps != -1:
            return int(trainer.global_step)
        return int(self._loop.epoch_loop.batch_progress.total.processed)

    @property
    def model(self) -> torch.nn.Module:
        return self._model

    def _attach(self, patches: contextlib.ExitStack, arguments: dict[str, Any]) -> None:
        connector = self._trainer._logger_connector
        wrap(patches, connector, "log_metrics", self._log_metrics)
        wrap(patches, connector, "log_eval_end_metrics", self._log_eval_end_metrics)
        wrap(patches, self._loop, "on_run_start", self._on_run_start)
        wrap(patches, self._loop, "on_advance_end", self._on_epoch_end)
        wrap(patches, self._loop.epoch_loop, "on_advance_end", self._on_batch_end)
        wrap(patches, self._trainer.strategy, "training_step", self._training_step)
        if self.restore:
            arguments["ckpt_path"] = str(self.restore / _CHECKPOINT)
            if "weights_only" in arguments:
                arguments["weights_only"] = False
            # Under `max_steps`, Lightning takes any checkpoint for one from the middle of an epoch.
            wrap(patches, self._loop, "_iteration_based_training", lambda own: own() and not self.is_resuming)
            wrap(patches, self._trainer.strategy, "setup_environment", self._keep_checkpoint_folders)

    def _keep_checkpoint_folders(self, setup_environment: Callable[[], None]) -> None:
        """A logger's new version would move the script's checkpoints, and Lightning forget the best one.

        Only once its environment is set up does a process know its rank and have its device.
        """
        setup_environment()
        assert self.restore
        folders = read_saved(self.restore, self._trainer.global_rank).own["folders"]
        for callback, folder in zip(self._checkpointers(), folders):
            callback.dirpath = callback.dirpath or folder

    def _on_run_start(self, original: Callable[[], None]) -> None:
        original()
        trainer = self._trainer
        with self.guarded():
            if is_followed(trainer.world_size) and not self.is_given_up:
                total = trainer.estimated_stepping_batches
                total = int(total) if 0 < total < math.inf else None
                self.begin(total, trainer.global_rank, trainer.world_size)

    def _log_metrics(self, original: Callable[..., None], metrics: Any, *more: Any, **keywords: Any) -> None:
        if self._trainer.training:
            self.run(lambda: self._log(metrics, is_evaluation=False))
        original(metrics, *more, **keywords)

    def _log_eval_end_metrics(self, original: Callable[..., None], logged: Any) -> None:
        connector = self._trainer._logger_connector
        if not self._trainer.sanity_checking:
            self.run(lambda: self._log(connector.metrics["callback"], is_evaluation=True))
        original(logged)

    def _log(self, metrics: dict[str, Any], is_evaluation: bool) -> None:
        self.expect(is_evaluation)
        self.report(metrics)

    def _training_step(self, original: Callable[..., Any], *more: Any, **keywords: Any) -> Any:
        return self.follow_step(original, more[:1], *more, **keywords)

    def _on_batch_end(self, original: Callable[..., None], *more: Any) -> None:
        self.run(self.end_step)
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

    def _checkpointers(self) -> list[Any]:
        return [one for one in self._trainer.checkpoint_callbacks if hasattr(one, "dirpath")]

    def _loaders(self) -> tuple[list[Any], list[Any]]:
        """For training and for validation, once they are set up."""
        training, validation = self._loop._combined_loader, self._loop.epoch_loop.val_loop._combined_loader
        return training.flattened if training else [], validation.flattened if validation else []

    def _roots(self) -> dict[str, Any]:
        trainer, (training, validation) = self._trainer, self._loaders()
        sources = [self._loop._data_source.instance, self._loop.epoch_loop.val_loop._data_source.instance]
        given = {"model": self.model, "datamodule": trainer.datamodule, "callbacks": tuple(trainer.callbacks)}
        data = {"data": tuple(sources), "train_loaders": tuple(training), "val_loaders": tuple(validation)}
        return given | data

    def _saved_by_framework(self) -> list[Any]:
        trainer = self._trainer
        return [*trainer.optimizers, *(one.scheduler for one in trainer.lr_scheduler_configs)]

    def _datasets(self) -> dict[str, Any]:
        return {
            f"its {kind} rows{f' of loader {number}' * bool(number)}": getattr(loader, "dataset", loader)
            for kind, loaders in zip(("training", "dev"), self._loaders())
            for number, loader in enumerate(loaders)
        }

    def _identity(self) -> dict[str, object]:
        folders = [one.dirpath for one in self._checkpointers() if one.monitor]
        return super()._identity() | {"the folders of its best checkpoints": folders}

    def _obstacles(self) -> dict[Obstacle, object]:
        trainer, strategy = self._trainer, type(self._trainer.strategy).__name__
        persistent = [getattr(one, "persistent_workers", False) for some in self._loaders() for one in some]
        reloads = trainer.reload_dataloaders_every_n_epochs
        return {
            Obstacle(f"it uses the {strategy}", OWN_RESUME, is_final=True): strategy not in _EXACT_STRATEGIES,
            Obstacle("it reloads its data loaders", "Turn that off."): reloads,
            Obstacle("its data loader's workers are persistent", "Turn that off."): any(persistent),
        }

    def _write_checkpoint(self, folder: Path) -> dict[str, Any]:
        self._trainer.save_checkpoint(folder / _CHECKPOINT, weights_only=False)
        return {"folders": [one.dirpath for one in self._checkpointers()]}

    def _restore_own(self, own: dict[str, Any]) -> None:
        self.moments[-1].restore()
        self._loop._resuming_from_checkpoint = False  # or it would keep an order that it drew too early
        self.is_resuming = False
