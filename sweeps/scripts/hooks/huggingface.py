"""The hook for Hugging Face's Trainer, and so for TRL and all else that is built on it.

It adds no callback, which a script could see or remove, and wraps the call that all callbacks are run by.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import math
import os
import sys
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from . import channel
from .channel import wrapped
from .data_replay import LoaderPosition, Moment, ReplayedLoader
from .process_state import weight_samples
from .protocol import Kind, Message
from .trainer_evaluations import AddedEvaluations
from .training import OWN_RESUME, Obstacle, Training, is_followed, wrap

_PACKAGE, _SOURCE = "transformers", "huggingface"
_PRIVATE_METHODS = ("_maybe_log_save_evaluate", "_save_checkpoint", "_load_rng_state", "_load_best_model")
_COUNTERS = ("_total_loss_scalar", "_globalstep_last_logged", "_initial_global_step")
_SPEEDS = ("train_runtime", "train_samples_per_second", "train_steps_per_second", "train_tokens_per_second")
_TOKENS = ("hub_token", "push_to_hub_token")
_WHOLE_FSDP_STATE = "FULL_STATE_DICT"
_ENDS_STEPS_WITH_EPOCHS = (4, 52)
"""From this version on, gradients that are left at an epoch's end make a step that the Trainer counts."""

_trainings: weakref.WeakKeyDictionary[Any, _Training] = weakref.WeakKeyDictionary()
_on_other_data: weakref.WeakSet[Any] = weakref.WeakSet()
"""Both go by a Trainer's callback handler. This has those that evaluate on other data than their own."""


def _version() -> tuple[int, ...]:
    return channel.require_version(sys.modules[_PACKAGE].__version__, (4, 36), 5)


def install(module: Any) -> None:
    _version()
    trainer, handler = module.Trainer, module.CallbackHandler
    for name in ("train", "get_eval_dataloader", "_get_eval_sampler", *_PRIVATE_METHODS):
        getattr(trainer, name)
    handler.call_event = wrapped(handler.call_event, _call_event)
    trainer.get_eval_dataloader = wrapped(trainer.get_eval_dataloader, _get_eval_dataloader)
    trainer.train = wrapped(trainer.train, _train)


def _get_eval_dataloader(original: Callable[..., Any], trainer: Any, *more: Any, **keywords: Any) -> Any:
    """A test set's metrics are named `eval_*` too, and must not pass for those of validation."""
    with channel.guarded(_PACKAGE):
        given, own = next(iter([*more, *keywords.values()]), None), trainer.eval_dataset
        owned = own.values() if isinstance(own, dict) else [own]
        is_own = own is None or given is None or isinstance(given, str) or any(given is one for one in owned)
        (_on_other_data.discard if is_own else _on_other_data.add)(trainer.callback_handler)
    return original(trainer, *more, **keywords)


def _call_event(
    original: Callable[..., Any], handler: Any, event: str, args: Any, state: Any, control: Any, **more: Any
) -> Any:
    training = _trainings.get(handler)
    if training and training.is_given_up:
        return original(handler, event, args, state, control, **more)
    if event in ("on_log", "on_predict"):  # before the console has its rounded copy
        with channel.guarded(_PACKAGE):
            values = more.get("logs") or more.get("metrics") or {}
            if event == "on_predict" or handler in _on_other_data:
                values = {name: value for name, value in values.items() if not name.startswith("eval_")}
            if training and training.has_begun:
                training.log(values)
            elif state.is_world_process_zero and channel.launched_rank() == 0:
                channel.send(Message(Kind.METRICS, metrics=channel.numbers_of(values), source=_SOURCE))
    if training is None:
        return original(handler, event, args, state, control, **more)
    if training.added.is_hidden:
        return control
    with training.guarded():
        training.before(event)
    control = original(handler, event, args, state, control, **more)
    with training.guarded():
        training.after(event)
    return control


def _train(original: Callable[..., Any], trainer: Any, *arguments: Any, **keywords: Any) -> Any:
    training = None
    with channel.guarded(_PACKAGE):
        call = inspect.signature(original).bind(trainer, *arguments, **keywords)
        if is_followed(trainer.args.world_size) and call.arguments.get("trial") is None:
            training = _Training(trainer, call.arguments.get("ignore_keys_for_eval"))
    if training is None:
        return original(trainer, *arguments, **keywords)
    return training.follow(lambda: original(*call.args, **call.kwargs), call.arguments)


class _Training(Training):
    package, source = _PACKAGE, _SOURCE

    def __init__(self, trainer: Any, ignore_keys: list[str] | None) -> None:
        super().__init__()
        self._trainer, self._args = trainer, trainer.args
        self.added = AddedEvaluations(self, trainer, ignore_keys)
        self._is_epoch_over = False
        self._evaluated_at, self._epoch_began_at, self._unlogged_loss = -1, 0, 0.0
        self._evaluated_weights: list[float] = []
        self._last_weights: list[float] = []
        """Samples, as the last step or `load_best_model_at_end` left them."""
        self._position = LoaderPosition(lambda: self.objects(self._loading()))

    @property
    def step(self) -> int:
        return int(self._trainer.state.global_step)

    @property
    def model(self) -> torch.nn.Module:
        model: torch.nn.Module = self._trainer.model
        return model

    def _attach(self, patches: contextlib.ExitStack, arguments: dict[str, Any]) -> None:
        trainer = self._trainer
        _trainings[trainer.callback_handler] = self
        patches.callback(_trainings.pop, trainer.callback_handler, None)
        for name in ("training_step", "_maybe_log_save_evaluate", "_load_best_model"):
            wrap(patches, trainer, name, getattr(self, f"_{name.lstrip('_')}"))
        if self.restore:
            (checkpoint,) = self.restore.glob("checkpoint-*")
            arguments["resume_from_checkpoint"] = str(checkpoint)
            for name in ("eval_on_start", "ignore_data_skip", "restore_callback_states_from_checkpoint"):
                patches.enter_context(patch.object(self._args, name, False, create=True))
            patches.enter_context(patch.object(trainer, "_load_rng_state", lambda checkpoint: None))
            patches.enter_context(patch(f"{_PACKAGE}.trainer.skip_first_batches", self._replayed))

    def _replayed(self, loader: Any, batches: int) -> ReplayedLoader:
        accumulation = self._args.gradient_accumulation_steps
        return ReplayedLoader(loader, batches, accumulation, self.moments, self._position)

    def _training_step(self, original: Callable[..., Any], *more: Any, **keywords: Any) -> Any:
        return self.follow_step(original, more[1] if more[1:] else keywords.get("inputs"), *more, **keywords)

    def before(self, event: str) -> None:
        if event == "on_epoch_begin" and self.is_resuming:
            self.moments[-1].restore()
        elif event == "on_step_end":
            self.end_step()
        elif event == "on_train_end":
            self._last_weights = weight_samples(self.model)

    def after(self, event: str) -> None:
        if event == "on_train_begin" and not self.has_begun:
            self._begin()
        elif event == "on_epoch_begin":
            into_epoch = self.step % self._steps_per_epoch if self.is_resuming else 0
            if self.checkpoints and not into_epoch:  # or else the replay begins it
                self._position.begin_epoch()
            self._epoch_began_at, self._is_epoch_over, self.is_resuming = self.step - into_epoch, False, False
        elif event == "on_epoch_end":
            self._is_epoch_over = True
        elif event == "on_evaluate" and self._trainer.callback_handler not in _on_other_data:
            self._evaluated_at, self._evaluated_weights = self.step, weight_samples(self.model)

    def _begin(self) -> None:
        trainer, args = self._trainer, self._args
        try:
            self._batches = len(trainer.callback_handler.train_dataloader)
        except TypeError:
            self._batches = trainer.state.max_steps * args.gradient_accumulation_steps
        self._steps_per_epoch = math.ceil(self._batches / args.gradient_accumulation_steps)
        self.added.begin(self._steps_per_epoch)
        self.begin(trainer.state.max_steps, args.process_index, args.world_size)
        self._logged = trainer._globalstep_last_logged, trainer._total_loss_scalar

    def log(self, values: dict[str, Any]) -> None:
        if self.added.is_sampling:
            return
        trainer, (step, total) = self._trainer, self._logged
        if "loss" in values and trainer._globalstep_last_logged > step:
            self._logged = trainer._globalstep_last_logged, trainer._total_loss_scalar
            exact = (self._logged[1] - total) / (self._logged[0] - step)
            if round(exact, 4) == values["loss"]:  # as version 4 does
                values = values | {"loss": exact}
        keeps_best = self._args.load_best_model_at_end and any(name.startswith("eval_") for name in values)
        self.report(values, is_extra=self.added.is_extra, keeps_best=bool(keeps_best))

    def _load_best_model(self, original: Callable[[], None]) -> None:
        original()
        self.run(self._report_loaded)

    def _report_loaded(self) -> None:
        """The score is that of these weights, as the script measured it at their step."""
        state = self._trainer.state
        step = int(Path(state.best_model_checkpoint).name.rpartition("-")[2])
        logs = (entry for entry in state.log_history if entry.get("step") == step)
        metrics = {name: value for entry in logs for name, value in entry.items() if name.startswith("eval_")}
        self.report(metrics, loaded_step=step)
        if metrics:
            self._evaluated_at, self._evaluated_weights = self.step, weight_samples(self.model)

    def _maybe_log_save_evaluate(self, original: Callable[..., Any], *more: Any, **keywords: Any) -> Any:
        """The Trainer calls it after each step, and once more at an epoch's end."""
        if self.is_given_up or not self.has_begun:
            return original(*more, **keywords)
        with self.guarded():
            self._loss_sum = more[0] if more else keywords["tr_loss"]
            if self._unlogged_loss:
                self._loss_sum += self._unlogged_loss  # in place
                self._unlogged_loss = 0.0
            if self._trainer.control.should_log:
                self.expect(is_evaluation=False)
            if self._trainer.control.should_evaluate and not self.added.sample_rows:
                self.expect(is_evaluation=True)
            self.added.add_last_sample()  # before the script's own, whose files are to stay
        result = original(*more, **keywords)
        if not self.is_given_up and (self._is_epoch_over or self.step % self._steps_per_epoch):
            with self.guarded():
                self.added.add_at_rung()
                self.after_step()
                if self.checkpoints:
                    self._position.end_step()
        return result

    def finish(self) -> None:
        """A callback may have given the model other weights at the end, such as their average."""
        weights = repr(weight_samples(self.model))
        is_evaluated = self._evaluated_at == self.step and repr(self._evaluated_weights) == weights
        saves_whole = self._args.save_strategy != "no" and not self._saves_shards()
        is_saved = saves_whole and repr(self._last_weights) == weights
        is_evaluated, is_saved = self.agreed((is_evaluated, is_saved))
        if not is_evaluated:
            self.added.add_at_end()
        self.end(None if is_saved else self._write_model)

    def _saves_shards(self) -> bool:
        """Whether the Trainer's own saves lack the whole weights."""
        trainer = self._trainer
        if trainer.is_fsdp_enabled:
            return _WHOLE_FSDP_STATE not in str(trainer.accelerator.state.fsdp_plugin.state_dict_type)
        if not trainer.is_deepspeed_enabled:
            return False
        engine, config = trainer.deepspeed, trainer.accelerator.deepspeed_config
        is_split = engine.zero_optimization_stage() == 3 or config.get("tensor_parallel")
        return bool(is_split) and not engine.zero_gather_16bit_weights_on_model_save()

    def _write_model(self, folder: Path) -> None:
        """The ranks gather the weights, whatever the script has set for its own saves."""
        trainer = self._trainer
        with self._saving(), contextlib.ExitStack() as patches:
            if trainer.is_fsdp_enabled:
                plugin = trainer.accelerator.state.fsdp_plugin
                patches.enter_context(patch.object(plugin, "state_dict_type", _WHOLE_FSDP_STATE))
            elif trainer.is_deepspeed_enabled:
                gathers = "zero_gather_16bit_weights_on_model_save"
                patches.enter_context(patch.object(trainer.deepspeed, gathers, lambda: True))
            trainer.save_model(str(folder), _internal_call=True)

    def _saving(self, **arguments: Any) -> Any:
        """The Trainer pickles its arguments beside the weights, and checkpoints may be stored elsewhere."""
        arguments |= {name: None for name in _TOKENS if hasattr(self._args, name)}
        return patch.multiple(self._args, push_to_hub=False, **arguments)

    def _is_sharded(self) -> bool:
        parallel = getattr(self._trainer.accelerator.state, "parallelism_config", None)
        return bool(self._trainer.is_fsdp_enabled or (parallel and parallel.non_data_parallel_size > 1))

    def _loading(self) -> dict[str, Any]:
        trainer = self._trainer
        given = {"data_collator": trainer.data_collator, "train_dataset": trainer.train_dataset}
        return given | {"loader": trainer.callback_handler.train_dataloader}

    def _roots(self) -> dict[str, Any]:
        trainer = self._trainer
        callbacks = {f"callbacks[{n}]": one for n, one in enumerate(trainer.callback_handler.callbacks)}
        return {"trainer": trainer, "model": self.model, **callbacks, **self._loading()}

    def _saved_by_framework(self) -> list[Any]:
        trainer, optimizers = self._trainer, [self._trainer.optimizer]
        while inner := getattr(optimizers[-1], "optimizer", None):
            optimizers.append(inner)
        return [trainer.state, trainer.control, trainer.lr_scheduler, *optimizers]

    def _datasets(self) -> dict[str, Any]:
        dev = self._trainer.eval_dataset
        named = {f"its dev rows `{name}`": dev[name] for name in dev} if isinstance(dev, dict) else None
        return {"its training rows": self._trainer.train_dataset} | (named or {"its dev rows": dev})

    def _moments(self) -> list[Moment]:
        return [self._position.at_epoch, self._position.before_fetch]

    def _obstacles(self) -> dict[Obstacle, object]:
        args = self._args
        has_rest = self._batches % args.gradient_accumulation_steps and _version() < _ENDS_STEPS_WITH_EPOCHS
        speeds = {channel.settings().objective, *channel.settings().further_metrics} & {*_SPEEDS}
        is_persistent = args.dataloader_persistent_workers
        return {
            Obstacle("it uses FSDP or splits its model", OWN_RESUME, is_final=True): self._is_sharded(),
            Obstacle("its data loader's workers are persistent", "Turn that off."): is_persistent,
            Obstacle("it uses `auto_find_batch_size`", "Give the size."): args.auto_find_batch_size,
            Obstacle("a speed over the whole training counts", "Report one for each step."): speeds,
            Obstacle("its transformers resumes an accumulation inexactly", "Upgrade that."): has_rest,
        }

    def _is_at_resumable_step(self) -> bool:
        """The Trainer finds its place in the data from the step, as if no epoch had ended early."""
        has_ended_early = self._is_epoch_over and self.step % self._steps_per_epoch
        is_regular = not (has_ended_early or self._epoch_began_at % self._steps_per_epoch)
        return is_regular and not self._trainer.control.should_training_stop

    def _write_checkpoint(self, folder: Path) -> dict[str, Any]:
        trainer, best = self._trainer, self._trainer.state.best_model_checkpoint
        trainer.store_flos()  # or they would go to the copy of the state
        with (
            self._saving(output_dir=str(folder), save_only_model=False, save_total_limit=None),
            patch.object(trainer, "state", copy.deepcopy(trainer.state)),
        ):
            trainer._save_checkpoint(trainer.model_wrapped, None)
        return {
            "counters": {name: getattr(trainer, name) for name in _COUNTERS if hasattr(trainer, name)},
            "unlogged_loss": 0.0 if hasattr(trainer, "_tr_loss") else float(self._loss_sum),
            "best": best,
        }

    def _restore_own(self, own: dict[str, Any]) -> None:
        vars(self._trainer).update(own["counters"])
        self._unlogged_loss = own["unlogged_loss"]
        best = own["best"]  # the trial's folder may have moved
        places = [os.path.join(self._args.output_dir, Path(best).name), best] if best else []  # noqa: PTH118
        self._trainer.state.best_model_checkpoint = next(filter(os.path.isdir, places), None)
