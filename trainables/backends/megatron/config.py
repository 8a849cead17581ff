"""Megatron's settings for a trial. Plain values, so that what a GPU would get can be tested anywhere."""

import functools
from dataclasses import dataclass
from typing import Any

from torch.nn import functional

from sweeps.own.search_spaces import Layout

from ...devices import DTYPES
from ...models.architecture import Architecture
from ...params import TrainingParams

_TANH_GELU = functools.partial(functional.gelu, approximate="tanh")
_ACTIVATIONS = {
    "gelu": functional.gelu,
    "gelu_new": _TANH_GELU,
    "gelu_pytorch_tanh": _TANH_GELU,
    "silu": functional.silu,
}


@dataclass(frozen=True)
class Setup:
    """A trial and its machine, from which each of Megatron's configurations follows."""

    model: Architecture
    params: TrainingParams
    layout: Layout
    precision: str
    on_gpu: bool
    has_transformer_engine: bool
    has_compiler: bool

    @property
    def fuses(self) -> bool:
        """Whether Megatron's own fusions are on. They use `torch.compile`, which needs a C compiler."""
        return self.on_gpu and self.has_compiler

    @property
    def uses_transformer_engine(self) -> bool:
        """Whether its layers are used. They fuse a norm with the next product, but BERT needs its output."""
        return self.on_gpu and self.has_transformer_engine and self.model.family != "bert"

    @property
    def padded_vocab(self) -> int:
        multiple = self.layout.tensor * (64 if self.on_gpu else 1)  # aligned for tensor cores
        return self.model.vocab + -self.model.vocab % multiple

    def _precision(self) -> dict[str, Any]:
        return {
            "fp16": self.precision == "fp16",
            "bf16": self.precision == "bf16",
            "params_dtype": DTYPES[self.precision],
        }

    def transformer(self) -> dict[str, Any]:
        model, layout, given = self.model, self.layout, self.model.config
        is_llama = model.is_llama_like

        def first(*names: str) -> Any:
            return next((given[name] for name in names if name in given), 0.0)

        recompute = {
            "recompute_granularity": "full",
            "recompute_method": "uniform",
            "recompute_num_layers": 1,
        }
        return {
            "num_layers": model.layers,
            "hidden_size": model.hidden,
            "num_attention_heads": model.heads,
            "num_query_groups": model.kv_heads,
            "kv_channels": model.head_size,
            "ffn_hidden_size": model.ffn,
            "normalization": "RMSNorm" if is_llama else "LayerNorm",
            "layernorm_epsilon": first("rms_norm_eps", "layer_norm_epsilon", "layer_norm_eps"),
            "gated_linear_unit": is_llama,
            "activation_func": _ACTIVATIONS[first("hidden_act", "activation_function")],
            "add_bias_linear": not is_llama,
            "add_qkv_bias": model.family == "qwen2",
            "qk_layernorm": model.family == "qwen3",
            "hidden_dropout": first("hidden_dropout_prob", "resid_pdrop"),
            "attention_dropout": first("attention_probs_dropout_prob", "attn_pdrop", "attention_dropout"),
            "tensor_model_parallel_size": layout.tensor,
            "pipeline_model_parallel_size": layout.pipeline,
            "virtual_pipeline_model_parallel_size": layout.virtual_pipeline
            if layout.virtual_pipeline > 1
            else None,
            "context_parallel_size": layout.context,
            "sequence_parallel": layout.sequence,
            "pipeline_dtype": DTYPES[self.precision],
            # Batched sends of an interleaved pipeline are silently mismatched on gloo.
            "batch_p2p_comm": self.on_gpu and layout.virtual_pipeline == 1,
            "overlap_p2p_comm": self.on_gpu and layout.virtual_pipeline > 1,
            "use_cpu_initialization": not self.on_gpu,
            "bias_dropout_fusion": self.fuses,
            "bias_activation_fusion": self.fuses and first("hidden_act") == "silu" and is_llama,
            "apply_rope_fusion": self.uses_transformer_engine and is_llama,
            "transformer_impl": "transformer_engine" if self.uses_transformer_engine else "local",
            **(recompute if self.params.recompute else {}),
            **self._precision(),
        }

    def ddp(self) -> dict[str, Any]:
        return {
            "grad_reduce_in_fp32": True,
            "use_distributed_optimizer": self.layout.zero == 1,
            "overlap_grad_reduce": self.on_gpu and self.layout.data > 1,
        }

    def optimizer(self) -> dict[str, Any]:
        """The optimiser's settings. Megatron takes TransformerEngine's or Apex's Adam where it finds one."""
        params = self.params
        return {
            "optimizer": "adam",
            "lr": params.lr,
            "min_lr": 0.0,
            "weight_decay": params.weight_decay,
            "adam_beta1": params.betas[0],
            "adam_beta2": params.betas[1],
            "clip_grad": params.clip_norm or float("inf"),
            "use_distributed_optimizer": self.layout.zero == 1,
            "initial_loss_scale": 2.0**16,
            **self._precision(),
        }
