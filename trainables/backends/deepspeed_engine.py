"""The DeepSpeed backend: AutoTP shards the model, and ZeRO shards the optimiser."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import deepspeed
import torch
from deepspeed.accelerator import get_accelerator

from search_spaces.layouts import Layout

from ..params import TrainingParams
from . import deepspeed_internals
from .deepspeed_config import deepspeed_config
from .engine import Engine, MicroBatch, Step

_TAG = "deepspeed"


class DeepSpeedEngine(Engine):
    def __init__(self, model: torch.nn.Module, params: TrainingParams, layout: Layout) -> None:
        accelerator = get_accelerator()
        is_cpu = accelerator.device_name() == "cpu"
        if is_cpu:
            deepspeed_internals.never_compile_on_cpu()
        accelerator.set_device(int(os.environ["LOCAL_RANK"]))
        deepspeed.init_distributed("gloo" if is_cpu else None, auto_mpi_discovery=False, verbose=False)
        precision = params.precision
        if precision == "auto":
            precision = "fp32" if is_cpu else "bf16" if accelerator.is_bf16_supported() else "fp16"

        def optimiser(_: object) -> torch.optim.Optimizer:
            """Made once the model is sharded. torch's needs no compiler, unlike DeepSpeed's own."""
            trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
            groups = [
                {"params": [p for p in trained if p.ndim > 1], "weight_decay": params.weight_decay},
                {"params": [p for p in trained if p.ndim <= 1], "weight_decay": 0.0},
            ]
            return torch.optim.AdamW(groups, lr=params.lr, fused=accelerator.device_name() in ("cpu", "cuda"))

        config = deepspeed_config(params, layout, precision)
        self._engine = deepspeed.initialize(model=model, optimizer=optimiser, config=config)[0]
        self._grad_norm = deepspeed_internals.grad_norm_reader(self._engine)
        self._is_fp16 = precision == "fp16"
        if self._is_fp16:
            deepspeed_internals.skip_at_lowest_scale(self._engine)
        self._replicas = layout.data
        self._group = self._engine.data_parallel_group
        self.device = self._engine.device
        self.replica = torch.distributed.get_rank(self._group)

    def train_step(self, passes: Sequence[MicroBatch], lr: float) -> Step:
        engine = self._engine
        if not engine.module.training:
            engine.train()
        total = torch.zeros((), device=self.device)
        for micro_batch in passes:
            loss = micro_batch.loss(engine(**micro_batch.inputs).logits)
            engine.backward(loss * self._replicas)  # it averages over the replicas what should be added
            total += loss.detach()
        for group in engine.optimizer.param_groups:
            group["lr"] = lr
        engine.step()
        if self._replicas > 1:
            torch.distributed.all_reduce(total, group=self._group)
        return Step(total.item(), self._grad_norm(), skipped=self._is_fp16 and not engine.was_step_applied())

    @torch.no_grad()
    def logits(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        if self._engine.module.training:
            self._engine.eval()
        logits: torch.Tensor = self._engine(**inputs).logits
        return logits

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self._replicas
        if self._replicas > 1:
            torch.distributed.all_gather_object(values, value, group=self._group)
        return values

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), _TAG)

    def load(self, folder: Path) -> None:
        if self._engine.load_checkpoint(str(folder), _TAG)[0] is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")

    def close(self) -> None:
        self._engine.destroy()
