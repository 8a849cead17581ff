"""Takes optimiser steps with megatron-core."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import torch
from megatron.core import dist_checkpointing, parallel_state, tensor_parallel
from megatron.core.distributed import (
    DistributedDataParallel,
    DistributedDataParallelConfig,
    finalize_model_grads,
)
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.transformer import TransformerConfig
from megatron.core.utils import get_batch_on_this_cp_rank

from sweeps.core.hardware import c_compiler
from sweeps.own.search_spaces import Layout

from ...models.hugging_face import ModelSpec
from ...models.memory import parameters_in_all
from ...models.shortcuts import LabelledPositions
from ...params import TrainingParams
from .. import cpu_kernels
from ..engine import Engine, Measure, Tensors, gather_on_first
from ..generation import Decoder
from . import cpu_shim, internals, names, networks, shards
from .config import Setup
from .decoding import CachedModel
from .pretrained import load_pretrained
from .support import checkpoint_folder, is_installed

_MAX_BUILT_WHOLE = 1e9
"""A larger fresh model is initialised shard by shard, so its weights depend on the layout."""

_SHARDING = {"distrib_optim_sharding_type": "dp_reshardable"}


def start(spec: ModelSpec, params: TrainingParams, layout: Layout, device: str) -> Engine:
    on_gpu = device == "gpu"
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    else:
        cpu_shim.install()
        cpu_kernels.prepare(spec)
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("nccl" if on_gpu else "gloo")
    if not parallel_state.model_parallel_is_initialized():
        parallel_state.initialize_model_parallel(
            layout.tensor,
            layout.pipeline,
            layout.virtual_pipeline if layout.virtual_pipeline > 1 else None,
            context_parallel_size=layout.context,
        )
    has_bf16 = on_gpu and torch.cuda.is_bf16_supported(including_emulation=False)
    precision = params.precision_on(device, has_bf16, spec.config.model_type)
    has_engine, has_compiler = is_installed("transformer-engine"), c_compiler() is not None
    setup = Setup(spec.architecture, params, layout, precision, on_gpu, has_engine, has_compiler)
    return MegatronEngine(spec, setup)


class MegatronEngine(Engine):
    """This rank's chunks of a megatron-core model, under its DDP, optimiser and pipeline schedule."""

    def __init__(self, spec: ModelSpec, setup: Setup) -> None:
        self._setup, self._is_fp16 = setup, setup.precision == "fp16"
        self.layout = layout = setup.layout
        self.device = (
            torch.device("cuda", torch.cuda.current_device()) if setup.on_gpu else torch.device("cpu")
        )
        self.replica = parallel_state.get_data_parallel_rank()
        self.owns_loss = (
            parallel_state.is_pipeline_last_stage() and not parallel_state.get_tensor_model_parallel_rank()
        )
        self.length_multiple = (layout.tensor if layout.sequence else 1) * (
            2 * layout.context if layout.context > 1 else 1
        )
        config = self._build(spec)
        self._takes_places = not (spec.is_classifier or layout.sequence or layout.context > 1)
        last = self._chunks[-1]
        has_logits = self._takes_places and last.post_process
        self._labelled = LabelledPositions(last.output_layer, is_sequence_first=True) if has_logits else None
        ddp = DistributedDataParallelConfig(**setup.ddp())
        self._wrapped = [DistributedDataParallel(config, ddp, chunk) for chunk in self._chunks]
        self._optimizer = get_megatron_optimizer(OptimizerConfig(**setup.optimizer()), self._wrapped)
        internals.fuse_adam(self._optimizer)
        config.grad_scale_func = self._optimizer.scale_loss
        config.finalize_model_grads_func = finalize_model_grads
        if ddp.overlap_grad_reduce:
            waits = [chunk.no_sync for chunk in self._wrapped]
            config.no_sync_func = waits if len(waits) > 1 else waits[0]

    def _build(self, spec: ModelSpec) -> Any:
        setup, model, checkpoint = self._setup, self._setup.model, self._setup.params.checkpoint
        is_huge = spec.folder is None and parameters_in_all(model) > _MAX_BUILT_WHOLE
        config = TransformerConfig(**setup.transformer(), perform_initialization=is_huge and not checkpoint)
        self._seed(spec.seed)
        labels = spec.config.num_labels if spec.is_classifier else None
        stages = range(self.layout.virtual_pipeline) if self.layout.virtual_pipeline > 1 else [None]
        self._chunks = [networks.build_chunk(setup, config, labels, stage) for stage in stages]
        for chunk in self._chunks:
            for parameter in chunk.parameters():  # buffers, such as RoPE's frequencies, stay in fp32
                parameter.data = parameter.data.to(self.device, config.params_dtype)
        shards.mark(self._chunks)
        if checkpoint:
            folder = checkpoint_folder(Path(checkpoint))
            assert folder
            load_pretrained(folder, model, self._chunks)
        elif not is_huge:
            weights = spec.build(spec.stored_dtype).state_dict()
            shards.fill(model, self._chunks, lambda name: names.to_megatron(model, name, weights))
        return config

    def _seed(self, seed: int) -> None:
        seed += 100 * parallel_state.get_pipeline_model_parallel_rank()
        torch.manual_seed(seed)
        tensor_parallel.model_parallel_cuda_manual_seed(seed)

    def seed_dropout(self, seed: int) -> None:
        self._seed(seed + 100_000 * parallel_state.get_data_parallel_rank(with_context_parallel=True))

    def _run(self, passes: list[Tensors], measure: Any, is_training: bool) -> list[Any]:
        def forward(batches: Any, chunk: Any) -> Any:
            batch = next(batches)
            tokens = batch["input_ids"]
            batch = batch | {
                "position_ids": torch.arange(tokens.shape[1], device=self.device).expand_as(tokens)
            }
            if self.layout.context > 1:
                batch = get_batch_on_this_cp_rank(
                    {name: batch[name] for name in ("input_ids", "position_ids", "labels")}
                )
            if self._labelled:
                self._labelled.places = batch.get("places")
            output = networks.forward(self._setup, chunk, batch)
            return output, lambda last, **_: measure(
                networks.logits(self._setup, last, batch), batch["labels"]
            )

        for chunk in self._wrapped:
            if chunk.training != is_training:
                chunk.train(is_training)
        rows, length = passes[0]["input_ids"].shape
        results: list[Any] = get_forward_backward_func()(
            forward_step_func=forward,
            data_iterator=[iter(passes) for _ in self._wrapped],
            model=self._wrapped,
            num_microbatches=len(passes),
            seq_length=length,
            micro_batch_size=rows,
            forward_only=not is_training,
            collect_non_loss_data=not is_training,
        )
        return results

    def _train(self, passes: list[Tensors], loss: Measure, lr: float) -> tuple[float, bool]:
        for chunk in self._wrapped:
            chunk.zero_grad_buffer()
        self._optimizer.zero_grad()
        # It averages over the passes and the replicas what should be added.
        scale = len(passes) * self.layout.data
        self._run(passes, lambda logits, labels: (loss(logits, labels) * scale, {}), is_training=True)
        for group in self._optimizer.param_groups:
            # Megatron's scheduler would set both. Without it, biases and norms would silently decay too.
            group["lr"], group["weight_decay"] = lr, self._setup.params.weight_decay * group["wd_mult"]
        is_applied, grad_norm, _ = self._optimizer.step()
        return float(grad_norm or 0.0), not is_applied

    def _evaluate(self, passes: list[Tensors], measure: Measure) -> list[torch.Tensor]:
        return self._run(passes, measure, is_training=False)

    def _decoding(self) -> AbstractContextManager[Decoder]:
        assert self._labelled
        self._wrapped[0].eval()
        return CachedModel(self._chunks[0], self._labelled, self._setup.model.vocab).installed()

    def whole_weights(self) -> Tensors | None:
        return gather_on_first(shards.collect(self._setup.model, self._chunks), self.device)

    def _state(self, is_loading: bool) -> dict[str, Any]:
        metadata = _SHARDING | {
            "dp_cp_group": parallel_state.get_data_parallel_group(with_context_parallel=True)
        }
        state = {
            f"model{index}": chunk.sharded_state_dict(metadata=metadata)
            for index, chunk in enumerate(self._chunks)
        }
        return state | {"optimizer": self._optimizer.sharded_state_dict(state, is_loading, metadata=metadata)}

    def save(self, folder: Path) -> None:
        (folder / "megatron").mkdir(exist_ok=True)
        dist_checkpointing.save(self._state(is_loading=False), str(folder / "megatron"))
        torch.save(tensor_parallel.get_cuda_rng_tracker().get_states(), _random_file(folder))

    @torch.no_grad()
    def load(self, folder: Path) -> None:
        internals.before_loading(self._optimizer)
        state = dist_checkpointing.load(self._state(is_loading=True), str(folder / "megatron"))
        for index, chunk in enumerate(self._chunks):
            chunk.load_state_dict(state[f"model{index}"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])
        internals.after_loading(self._optimizer)
        tensor_parallel.get_cuda_rng_tracker().set_states(torch.load(_random_file(folder), weights_only=True))

    def close(self) -> None:
        for chunk in self._wrapped:
            internals.release_buffers(chunk)


def _random_file(folder: Path) -> Path:
    return folder / f"megatron-random-{torch.distributed.get_rank()}.pt"
