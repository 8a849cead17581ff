"""The DeepSpeed configuration of a trial. Pure, so that what a GPU would get can be tested anywhere."""

import json
import re
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem
from sweeps.own.search_spaces import Layout, assign, flatten

from ...data.files import read_text
from ...models.architecture import BERT_LIKE
from ...models.memory import gradient_bucket
from ...params import LLAMA_LIKE, TrainingParams

TENSOR_FAMILIES = (*BERT_LIKE, *LLAMA_LIKE)
"""The model types that AutoTP is given."""

_BERT_PLAN = {
    **dict.fromkeys(("self.query", "self.key", "self.value", "intermediate.dense"), "colwise"),
    "output.dense": "rowwise",
}
"""In the form of the `base_model_tp_plan` that other configurations bring."""
_STYLES: dict[str, dict[str, Any]] = {
    "colwise": {"partition_type": "column"},
    "rowwise": {"partition_type": "row"},
    "replicated_with_grad_allreduce": {"partition_type": "skip", "grad_allreduce": True},
}
_PARTS = {"colwise": r"(\.base_layer|\.lora_B\.\w+)?", "rowwise": r"(\.base_layer|\.lora_A\.\w+)?"}
"""Of a layer with LoRA adapters, the matrices that are split as it is. The other one stays whole."""

_OURS = {
    "train_batch_size": "params.batch_size",
    "train_micro_batch_size_per_gpu": "params.micro_batch_size",
    "gradient_accumulation_steps": "params.micro_batch_size",
    "gradient_clipping": "params.clip_norm",
    "optimizer": "params.lr, params.betas and params.weight_decay",
    "scheduler": "params.schedule",
    "fp16.enabled": "params.precision",
    "bf16.enabled": "params.precision",
    "zero_optimization.stage": "parallel.zero",
    "tensor_parallel": "parallel.tensor",
}


def own_config(params: TrainingParams) -> dict[str, Any]:
    """The user's configuration by dotted name, less what it leaves to `auto`. Raises InputError."""
    key, given = ("params", "deepspeed"), params.deepspeed or {}
    if isinstance(given, str):
        if not Path(given).is_file():
            cause = f"the DeepSpeed configuration {given} does not exist"
            raise InputError(Problem(cause, "Correct the path.", key, kind="absent"))
        try:
            given = json.loads(read_text(Path(given)))
        except json.JSONDecodeError as error:
            place = f"{given}:{error.lineno}"
            raise InputError(
                Problem(f"this is not JSON ({error.msg})", "Mend this line.", key, place)
            ) from None
    if not isinstance(given, dict):
        raise InputError(Problem("the DeepSpeed configuration is no JSON object", "Give an object.", key))
    values = {name: value for name, value in flatten(given).items() if value != "auto"}
    clashes = [
        Problem(f"the DeepSpeed configuration sets `{ours}`", f"Remove it there, and use {setting}.", key)
        for ours, setting in _OURS.items()
        # `type` beside parameters that are all `auto` is how Hugging Face's examples leave these open.
        if any(f"{name}.".startswith(f"{ours}.") and name != f"{ours}.type" for name in values)
    ]
    if values.get("optimizer.type", "adamw").lower() not in ("adam", "adamw"):
        clashes.append(
            Problem("the DeepSpeed configuration names another optimiser than AdamW", "Remove it.", key)
        )
    if clashes:
        raise InputError(*clashes)
    return {
        name: value for name, value in values.items() if name.split(".")[0] not in ("optimizer", "scheduler")
    }


def deepspeed_config(
    params: TrainingParams, layout: Layout, model_config: Any, precision: str, trained: int
) -> dict[str, Any]:
    """The configuration for `deepspeed.initialize`, with the user's merged in.

    `model_config` is the Hugging Face model's, and `trained` the number of values that are trained.
    """
    stage = params.zero_stage(layout, precision != "fp32")
    bucket = gradient_bucket(layout, stage, trained)
    buckets = {"reduce_bucket_size": bucket} if bucket else {"contiguous_gradients": False}
    config: dict[str, Any] = {
        # The loop deals out the batches, and says where a step ends.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "managed_gradient_accumulation": layout.pipeline > 1,
        "gradient_clipping": params.clip_norm or float("inf"),
        "zero_optimization": {"stage": stage, **buckets},
        "timers": {"throughput": {"enabled": False}},  # it waits for the device twice a step
        "zero_force_ds_cpu_optimizer": False,
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": 16},
        "bf16": {"enabled": precision == "bf16"},
    }
    if layout.tensor > 1:
        shards = {"use_default_specs": False, "layer_specs": _layer_specs(model_config)}
        config["tensor_parallel"] = {
            "autotp_size": layout.tensor,
            "partition_config": shards,
            "keep_module_on_host": layout.zero == 3,  # until ZeRO has split it further
        }
    return assign(config, own_config(params))


def _layer_specs(model_config: Any) -> list[dict[str, Any]]:
    """The token table stays whole, since a task takes logits over the whole vocabulary."""
    plan = _BERT_PLAN if model_config.model_type in BERT_LIKE else model_config.base_model_tp_plan
    specs = []
    for module, style in plan.items():
        if not style.startswith("embedding"):
            name = re.escape(module).replace(r"\*", r"\d+")
            specs.append({"patterns": [rf".*\.{name}{_PARTS.get(style, '')}\.weight$"], **_STYLES[style]})
    return specs
