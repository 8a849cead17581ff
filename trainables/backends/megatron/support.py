"""What the Megatron backend cannot do, found without importing it."""

import functools
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path

from sweeps.core.errors import Problem
from sweeps.core.task import Target, misfit_problem
from sweeps.own.search_spaces import Misfit

from ...models.architecture import FAMILIES, Architecture
from ...params import TrainingParams

_DEEPSPEED = "Use `backend: deepspeed`."

_ASSUMED = {
    "hidden_act": ("gelu", "gelu_new", "gelu_pytorch_tanh", "silu"),
    "activation_function": ("gelu", "gelu_new", "gelu_pytorch_tanh"),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "is_decoder": (False,),
    "add_cross_attention": (False,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "position_embedding_type": ("absolute",),
    "rope_type": ("default", "llama3"),
}
"""The values of a Hugging Face configuration that Megatron's layers compute alike."""


@functools.cache
def is_installed(distribution: str) -> bool:
    return any(importlib.metadata.distributions(name=distribution))


def problems(
    params: TrainingParams, target: Target, model: Architecture | None, is_classifier: bool
) -> Iterator[Problem]:
    yield from map(misfit_problem, _misfits(target, is_classifier))
    if not is_installed("megatron-core"):
        fix = "Install this package with its `megatron` extra."
        yield Problem("megatron-core is not installed", fix, ("backend",), kind="absent")
    if target.layout.context > 1 and target.device == "gpu" and not is_installed("transformer-engine"):
        cause = "parallel.context on Megatron needs TransformerEngine, which is not installed"
        yield Problem(cause, f"Install it. Or: {_DEEPSPEED}", ("parallel", "context"), kind="absent")
    if target.device == "npu":
        yield Problem("megatron-core does not run on NPUs", _DEEPSPEED, ("backend",))
    if params.lora:
        fix = "Use `backend: deepspeed`, which has it with parallel.tensor, parallel.data and parallel.zero."
        yield Problem(
            "params.lora is given, which the Megatron backend does not have", fix, ("params", "lora")
        )
    if params.deepspeed is not None:
        yield Problem(
            "params.deepspeed is given, but the backend is megatron", "Remove it.", ("params", "deepspeed")
        )
    if params.checkpoint and not checkpoint_folder(Path(params.checkpoint)):
        cause = f"{params.checkpoint} holds no Megatron checkpoint"
        fix = "Give a folder with metadata.json, mp_rank_00/ or latest_checkpointed_iteration.txt."
        yield Problem(cause, fix, ("params", "checkpoint"), kind="absent")
    if model and model.family not in FAMILIES:
        cause = f"Megatron has no model of type `{model.family}`"
        yield Problem(cause, f"Use one of {', '.join(FAMILIES)}. Or: {_DEEPSPEED}", ("params", "model"))
    elif model:
        rope = model.config.get("rope_parameters") or model.config.get("rope_scaling") or {}
        given = model.config | {"rope_type": rope.get("rope_type", rope.get("type", "default"))}
        if window := model.window_within(params.max_length):
            cause = f"the model attends to a sliding window of {window} tokens, which Megatron would ignore"
            yield Problem(
                cause, f"Use a max_length of at most that. Or: {_DEEPSPEED}", ("params", "max_length")
            )
        for name, known in _ASSUMED.items():
            if given.get(name, known[0]) not in known and not (name == "is_decoder" and model.is_causal):
                cause = f"the model has {name} = {given[name]}, which Megatron would compute differently"
                yield Problem(cause, _DEEPSPEED, ("params", "model"))


def _misfits(target: Target, is_classifier: bool) -> Iterator[Misfit]:
    layout = target.layout
    if layout.zero > 1:
        yield Misfit(
            "zero", f"is {layout.zero}, but Megatron shards the optimiser alone", f"Use 1. Or: {_DEEPSPEED}"
        )
    if layout.context > 1 and is_classifier:
        yield Misfit("context", "is above 1, but a classifier needs its sequence whole", "Use parallel.data.")
    elif layout.context > 1 and target.device == "cpu":
        yield Misfit("context", "on Megatron needs TransformerEngine, which needs GPUs", _DEEPSPEED)


def checkpoint_folder(folder: Path) -> Path | None:
    """The folder with the checkpoint's files: this one, or the iteration that it names as its latest."""
    tracker = folder / "latest_checkpointed_iteration.txt"
    if tracker.is_file():
        latest = tracker.read_text().strip()
        folder /= f"iter_{int(latest):07}" if latest.isdecimal() else latest
    return folder if (folder / "metadata.json").is_file() or any(folder.glob("mp_rank_00*/*.pt")) else None
