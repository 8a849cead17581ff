"""The DeepSpeed configuration of a trial. Pure, so that what a GPU would get can be tested anywhere."""

from typing import Any

from search_spaces.layouts import Layout

from ..params import TrainingParams

_BERT_SHARDS = [
    {
        "patterns": [r".*\.self\.(query|key|value)\.weight$", r".*\.intermediate\.dense\.weight$"],
        "partition_type": "column",
    },
    {"patterns": [r".*\.output\.dense\.weight$"], "partition_type": "row"},
]


def deepspeed_config(params: TrainingParams, layout: Layout, precision: str) -> dict[str, Any]:
    # Without ZeRO, DeepSpeed's mixed-precision optimiser leaves the other ranks' shards out of the gradient
    # norm. Stage 1 does the same arithmetic, rightly.
    stage = layout.zero or (0 if precision == "fp32" else 1)
    config: dict[str, Any] = {
        # The loop deals out the batches, and says where a step ends.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": params.clip_norm or float("inf"),
        "zero_optimization": {"stage": stage, "overlap_comm": False},
        "fp16": {"enabled": precision == "fp16", "initial_scale_power": 16},
        "bf16": {"enabled": precision == "bf16"},
    }
    if layout.tensor > 1:
        shards = {"use_default_specs": False, "layer_specs": _BERT_SHARDS}
        config["tensor_parallel"] = {"autotp_size": layout.tensor, "partition_config": shards}
    return config
