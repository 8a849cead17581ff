"""Takes optimiser steps with DeepSpeed."""

import contextlib
import inspect
import os
from collections.abc import Container
from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.accelerator import get_accelerator
from deepspeed.pipe import PipelineModule

from sweeps.own.search_spaces import Layout

from ...devices import DTYPES
from ...models import lora
from ...models.hugging_face import ModelSpec
from ...models.shortcuts import LabelledPositions, UsedRows, fuse_attention, keep_first_token, train_used_rows
from ...params import TrainingParams
from .. import cpu_kernels
from ..engine import Engine, Measure, Tensors, gather_on_first
from ..generation import Decoder
from . import internals, stages, ulysses
from .config import deepspeed_config, own_config

_TAG = "deepspeed"


def start(spec: ModelSpec, params: TrainingParams, layout: Layout, device: str) -> Engine:
    if device == "cpu":
        internals.never_compile_on_cpu()
        cpu_kernels.prepare(spec)
    elif get_accelerator().device_name() == "cpu":
        raise RuntimeError(
            f"the trial is to run on {device.upper()}s, but DeepSpeed finds none: see `sweep doctor`"
        )
    get_accelerator().set_device(int(os.environ["LOCAL_RANK"]))
    deepspeed.init_distributed("gloo" if device == "cpu" else None, auto_mpi_discovery=False, verbose=False)
    if params.lora:
        return LoraEngine(spec, params, layout, device)
    lora.forget_base()
    if layout.pipeline == 1:
        return DeepSpeedEngine(spec, params, layout, device)
    with internals.reusing_groups():
        return PipelineEngine(spec, params, layout, device)


def has_bf16(device: str) -> bool:
    """Whether the device has bf16. DeepSpeed's own check counts torch's slow emulation on a T4 or a V100."""
    if device == "gpu":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(get_accelerator().is_bf16_supported())


def _other_rows_file(checkpoint: Path) -> Path:
    """Where only the used rows of the token table are trained, it says how far the others have decayed."""
    return checkpoint / f"other-rows-{torch.distributed.get_rank()}.pt"


class _CachedModel:
    """A Hugging Face model as a `Decoder`. `known` has the arguments that it takes."""

    def __init__(self, model: Any, known: Container[str]) -> None:
        self._model, self._known = model, known
        self._cache: Any = None

    def next_logits(self, tokens: torch.Tensor, positions: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        optional = {"position_ids": positions, "logits_to_keep": 1}
        output = self._model(
            input_ids=tokens,
            attention_mask=mask,
            past_key_values=self._cache,
            use_cache=True,
            **{name: value for name, value in optional.items() if name in self._known},
        )
        self._cache = output.past_key_values
        logits: torch.Tensor = output.logits[:, -1]
        return logits

    def keep(self, rows: torch.Tensor) -> None:
        self._cache.reorder_cache(rows)


class DeepSpeedEngine(Engine):
    """A Hugging Face model under DeepSpeed, with any of AutoTP, ZeRO and Ulysses."""

    def __init__(self, spec: ModelSpec, params: TrainingParams, layout: Layout, device: str) -> None:
        self.layout, self.length_multiple = layout, layout.context
        self._spec, self._params, self._device_kind = spec, params, device
        self._start(may_cut_table=not params.lora and layout.zero < 3 and layout.pipeline == 1)

    def _start(self, may_cut_table: bool) -> None:
        spec, params, layout, device = self._spec, self._params, self.layout, self._device_kind
        precision = params.precision_on(device, has_bf16(device), spec.config.model_type)
        self._dtype = DTYPES[precision]
        self._model = self._build(spec, params)
        if params.recompute:
            self._model.gradient_checkpointing_enable({"use_reentrant": False})
        self._rows: UsedRows | None = train_used_rows(self._model, spec) if may_cut_table else None
        self._needs_mask = not spec.architecture.ignores_what_follows
        if spec.is_classifier:
            keep_first_token(self._model, spec.config)
        fuse_attention(self._model, spec.config)
        module = self._split(spec)

        def optimiser(_: object) -> torch.optim.Optimizer:
            """Made once the model is sharded. torch's fused Adam needs no compiler, unlike DeepSpeed's."""
            trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
            matrices = [parameter for parameter in trained if internals.ndim(parameter) > 1]
            vectors = [parameter for parameter in trained if internals.ndim(parameter) <= 1]
            decays = ((matrices, params.weight_decay), (vectors, 0.0))
            groups = [{"params": own, "weight_decay": decay} for own, decay in decays if own]
            betas = (params.betas[0], params.betas[1])
            return torch.optim.AdamW(groups, lr=params.lr, betas=betas, fused=device != "npu")

        size = sum(parameter.numel() for parameter in module.parameters() if parameter.requires_grad)
        config = deepspeed_config(params, layout, spec.config, precision, size)
        with internals.before_placing(self._before_placing):
            self._engine = self._initialize(model=module, optimizer=optimiser, config=config)
        self._takes_places = not (
            spec.is_classifier or self._needs_mask or layout.context * layout.pipeline > 1
        )
        self._labelled = (
            LabelledPositions(self._model.get_output_embeddings()) if self._takes_places else None
        )
        self._grad_norm = internals.grad_norm_reader(self._engine)
        internals.find_overflow_by_norm(self._engine)
        if layout.data * layout.context == 1:
            internals.skip_gradient_all_reduce(self._engine)
        self._is_fp16 = precision == "fp16"
        if self._is_fp16:
            internals.skip_at_lowest_scale(self._engine)
        self.device = self._engine.device
        self.replica = torch.distributed.get_rank(self._engine.data_parallel_group) // layout.context
        rank = torch.distributed.get_rank()
        self.owns_loss = self._engine.is_last_stage() if layout.pipeline > 1 else rank % layout.tensor == 0

    def _build(self, spec: ModelSpec, params: TrainingParams) -> Any:
        if self.layout.zero < 3:
            return spec.build(self._dtype)
        loaded = spec.load_unconverted(self._dtype)
        loaded.use_stored()
        return loaded.model

    def _before_placing(self, engine: Any, model: Any) -> None:
        if self.layout.zero == 3:
            internals.partition_one_at_a_time(engine, model, self._dtype)

    def _initialize(self, **arguments: Any) -> Any:
        return deepspeed.initialize(**arguments)[0]

    def _split(self, spec: ModelSpec) -> Any:
        if self.layout.context > 1:
            ulysses.use_ulysses(self._model, self.layout)
        return self._model

    def _train(self, passes: list[Tensors], loss: Measure, lr: float) -> tuple[float, bool]:
        if not self._engine.module.training:
            self._engine.train()
        for group in self._engine.optimizer.param_groups:
            group["lr"] = lr
        # It averages over the data-parallel ranks what should be added.
        ranks = self.layout.data * self.layout.context
        self._step(passes, lambda logits, labels: loss(logits, labels) * ranks)
        if self._rows and self._engine.was_step_applied():
            self._rows.decay *= 1 - lr * self._params.weight_decay
        return self._grad_norm(), not self._engine.was_step_applied()

    def _step(self, passes: list[Tensors], loss: Measure) -> None:
        for batch in passes:
            self._engine.backward(self._forward(batch, loss))
        self._engine.step()

    def _evaluate(self, passes: list[Tensors], measure: Measure) -> list[torch.Tensor]:
        if self._engine.module.training:
            self._engine.eval()
        return [self._forward(batch, measure) for batch in passes]

    def _decoding(self) -> contextlib.AbstractContextManager[Decoder]:
        if self._engine.module.training:
            self._engine.eval()
        if self._labelled:
            self._labelled.places = None
        model = self.adapted.get_base_model() if self.adapted else self._model
        return contextlib.nullcontext(_CachedModel(self._engine, inspect.signature(model.forward).parameters))

    def _forward(self, batch: Tensors, measure: Measure) -> torch.Tensor:
        inputs = ulysses.own_piece(batch, self.layout) if self.layout.context > 1 else dict(batch)
        labels = inputs.pop("labels")
        if self._labelled:
            self._labelled.places = inputs.pop("places", None)
        if not self._needs_mask:  # with one, it would not get the fastest attention
            inputs.pop("attention_mask", None)
        return measure(self._engine(**inputs).logits, labels)

    def seed_dropout(self, seed: int) -> None:
        torch.manual_seed(seed + torch.distributed.get_rank() // self.layout.tensor)

    def whole_weights(self) -> Tensors | None:
        weights = internals.whole_state(self._engine)
        if torch.distributed.get_rank():
            return None
        modules = self._model.named_modules()
        tables = {f"{name}.weight": one.whole() for name, one in modules if isinstance(one, UsedRows)}
        return {name: weight.cpu() for name, weight in weights.items()} | tables

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), _TAG)
        if self._rows:
            torch.save(self._rows.decay, _other_rows_file(folder))

    def load(self, folder: Path) -> None:
        if self._rows and _other_rows_file(folder).exists():
            self._rows.decay = torch.load(_other_rows_file(folder), weights_only=True)
        elif self._rows:  # the checkpoint has the whole table, so the trial goes on with that
            self.close()
            del self._engine, self._model, self._rows, self._grad_norm
            self._start(may_cut_table=False)
        self._load(folder)

    def _load(self, folder: Path, **options: bool) -> None:
        if self._engine.load_checkpoint(str(folder), _TAG, **options)[0] is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")

    def close(self) -> None:
        self._engine.destroy()


class LoraEngine(DeepSpeedEngine):
    """Trains LoRA adapters on a frozen base. Checkpoints and `whole_weights` hold only what is trained."""

    def _build(self, spec: ModelSpec, params: TrainingParams) -> Any:
        assert params.lora
        self._with_base = lora.AdaptedModel(spec, params.lora, self._dtype, self.layout, own_config(params))
        self.adapted = self._with_base.model
        return self.adapted

    def _before_placing(self, engine: Any, model: Any) -> None:
        self._with_base.restore_base()
        super()._before_placing(engine, model)

    def _initialize(self, **arguments: Any) -> Any:
        with internals.initialising_adapters():
            engine = super()._initialize(**arguments)
        self._with_base.keep_base()
        return engine

    def whole_weights(self) -> Tensors | None:
        weights = internals.whole_trained_state(self._engine)
        return None if torch.distributed.get_rank() else weights

    def save(self, folder: Path) -> None:
        internals.save_trained(self._engine, str(folder), _TAG)

    def load(self, folder: Path) -> None:
        self._load(folder, load_module_strict=False)

    def close(self) -> None:
        if self.layout.zero == 3:  # or the kept base would have parameters that are gathered, or half so
            self._engine.empty_partition_cache()
        super().close()


class PipelineEngine(DeepSpeedEngine):
    def _split(self, spec: ModelSpec) -> Any:
        module = PipelineModule(
            stages.pipeline_layers(self._model, spec),
            num_stages=self.layout.pipeline,
            loss_fn=lambda logits, labels: self._measure(logits, labels),
            partition_method="type:Block",
            dynamic_shape=True,
        )
        own = set(module.parameters())
        for parameter in self._model.parameters():
            if parameter not in own:  # another stage's
                parameter.data = torch.empty(0)
        return module

    @staticmethod
    def _feed(passes: list[Tensors]) -> Any:
        names = ("input_ids", "attention_mask", "token_type_ids")
        return ((tuple(batch[name] for name in names if name in batch), batch["labels"]) for batch in passes)

    def _step(self, passes: list[Tensors], loss: Measure) -> None:
        # It averages over the passes too.
        self._measure: Measure = lambda logits, labels: loss(logits, labels) * len(passes)
        self._engine.set_train_batch_size(len(passes) * self.layout.data)
        self._engine.train_batch(self._feed(passes))

    def _evaluate(self, passes: list[Tensors], measure: Measure) -> list[torch.Tensor]:
        results = []

        def keep(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            results.append(measure(logits, labels))
            return logits.new_zeros(())

        self._measure = keep
        self._engine.eval_batch(
            self._feed(passes), reduce_output=None, bcast_loss=False, num_micro_batches=len(passes)
        )
        return results

    def whole_weights(self) -> Tensors | None:
        own = {name: p.detach() for name, p in self._model.named_parameters() if p.numel()}
        return gather_on_first({} if self.replica else own, self.device)
