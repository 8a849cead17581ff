"""The DeepSpeed configuration of a trial. Pure, so that what a GPU would get can be tested anywhere."""

import json
from pathlib import Path
from typing import Any

from search_spaces.dotted import assign, flatten
from search_spaces.layouts import Layout
from sweeps.core.errors import InputError, Problem

from ...data.files import read_text
from ...params import TrainingParams


def _shards(columns: str, rows: str) -> list[dict[str, Any]]:
    return [
        {"patterns": [rf".*\.({columns})\.weight$"], "partition_type": "column"},
        {"patterns": [rf".*\.({rows})\.weight$"], "partition_type": "row"},
    ]


SHARDS = dict.fromkeys(
    ("bert", "megatron-bert", "camembert", "electra", "ernie", "roberta", "xlm-roberta"),
    _shards(r"self\.query|self\.key|self\.value|intermediate\.dense", r"output\.dense"),
) | {"llama": _shards("q_proj|k_proj|v_proj|gate_proj|up_proj", "o_proj|down_proj")}
"""How AutoTP splits each model type."""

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


def deepspeed_config(params: TrainingParams, layout: Layout, family: str, precision: str) -> dict[str, Any]:
    config: dict[str, Any] = {
        # The loop deals out the batches, and says where a step ends.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "managed_gradient_accumulation": layout.pipeline > 1,
        "gradient_clipping": params.clip_norm or float("inf"),
        "zero_optimization": {"stage": params.zero_stage(layout, precision != "fp32"), "overlap_comm": False},
        "zero_force_ds_cpu_optimizer": False,
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": 16},
        "bf16": {"enabled": precision == "bf16"},
    }
    if layout.tensor > 1:
        shards = {"use_default_specs": False, "layer_specs": SHARDS[family]}
        config["tensor_parallel"] = {"autotp_size": layout.tensor, "partition_config": shards}
    return assign(config, own_config(params))
