"""Takes optimiser steps with DeepSpeed."""

import os
from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.accelerator import get_accelerator
from deepspeed.pipe import PipelineModule

from search_spaces.layouts import Layout

from ...devices import DTYPES
from ...models import lora
from ...models.hugging_face import ModelSpec
from ...params import TrainingParams
from ..engine import Engine, Measure, Tensors, gather_on_first
from . import internals, stages, ulysses
from .config import deepspeed_config, own_config

_TAG = "deepspeed"


def start(spec: ModelSpec, params: TrainingParams, layout: Layout, device: str) -> Engine:
    if device == "cpu":
        internals.never_compile_on_cpu()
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
    """DeepSpeed's own check counts the slow emulation that torch offers on a T4 or a V100."""
    if device == "gpu":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(get_accelerator().is_bf16_supported())


class DeepSpeedEngine(Engine):
    def __init__(self, spec: ModelSpec, params: TrainingParams, layout: Layout, device: str) -> None:
        self.layout, self.length_multiple = layout, layout.context
        precision = params.precision_on(device, has_bf16(device))
        self._dtype = DTYPES[precision]
        self._model = self._build(spec, params)
        if params.recompute:
            self._model.gradient_checkpointing_enable({"use_reentrant": False})
        module = self._split(spec)

        def optimiser(_: object) -> torch.optim.Optimizer:
            """Made once the model is sharded. torch's fused Adam needs no compiler, unlike DeepSpeed's."""
            trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
            groups = [
                {
                    "params": [p for p in trained if internals.ndim(p) > 1],
                    "weight_decay": params.weight_decay,
                },
                {"params": [p for p in trained if internals.ndim(p) <= 1], "weight_decay": 0.0},
            ]
            betas = (params.betas[0], params.betas[1])
            return torch.optim.AdamW(
                [one for one in groups if one["params"]], lr=params.lr, betas=betas, fused=device != "npu"
            )

        config = deepspeed_config(params, layout, spec.config, precision)
        with internals.before_placing(self._before_placing):
            self._engine = self._initialize(model=module, optimizer=optimiser, config=config)
        self._grad_norm = internals.grad_norm_reader(self._engine)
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
        return self._grad_norm(), self._is_fp16 and not self._engine.was_step_applied()

    def _step(self, passes: list[Tensors], loss: Measure) -> None:
        for batch in passes:
            self._engine.backward(self._forward(batch, loss))
        self._engine.step()

    def _evaluate(self, passes: list[Tensors], measure: Measure) -> list[torch.Tensor]:
        if self._engine.module.training:
            self._engine.eval()
        return [self._forward(batch, measure) for batch in passes]

    def _forward(self, batch: Tensors, measure: Measure) -> torch.Tensor:
        inputs = ulysses.own_piece(batch, self.layout) if self.layout.context > 1 else dict(batch)
        labels = inputs.pop("labels")
        return measure(self._engine(**inputs).logits, labels)

    def seed_dropout(self, seed: int) -> None:
        torch.manual_seed(seed + torch.distributed.get_rank() // self.layout.tensor)

    def whole_weights(self) -> Tensors | None:
        weights = internals.whole_state(self._engine)
        return None if torch.distributed.get_rank() else {name: w.cpu() for name, w in weights.items()}

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), _TAG)

    def load(self, folder: Path) -> None:
        self._load(folder)

    def _load(self, folder: Path, **options: bool) -> None:
        if self._engine.load_checkpoint(str(folder), _TAG, **options)[0] is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")

    def close(self) -> None:
        self._engine.destroy()


class LoraEngine(DeepSpeedEngine):
    """Its checkpoints and its `whole_weights` hold only what is trained."""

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
        self._measure: Measure = lambda logits, labels: (
            loss(logits, labels) * len(passes)
        )  # it averages these too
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
