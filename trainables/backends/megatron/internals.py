"""All that we use of megatron-core's private API, the CPU shim aside. The contract suite covers each."""

from collections.abc import Iterator
from typing import Any

import torch
from megatron.core.models.bert import bert_lm_head
from megatron.core.models.bert.bert_model import BertModel


class Bert(BertModel):
    def __init__(self, norm: type, **keywords: Any) -> None:
        # It always builds its pretraining head, with a norm that refuses sequence parallelism.
        bert_lm_head.LNImpl = norm
        super().__init__(**keywords)

    def _sanity_check_attention_and_get_attn_mask_dimension(self) -> str:
        """The original knows only its own attention and TransformerEngine's. Ours takes the latter's mask."""
        return "b11s"


def scale_rope_as_llama3(rotary: Any, rope: dict[str, Any]) -> None:
    """Scales RoPE by all of `rope`. The public `rope_scaling` takes the factor, and Llama 3.1's others."""
    names = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")
    rotary.inv_freq = rotary._apply_scaling(rotary.inv_freq, **{name: rope[name] for name in names})


def _torch_adams(optimizer: Any) -> Iterator[torch.optim.Adam]:
    inner = (chained.optimizer for chained in optimizer.chained_optimizers)
    return (adam for adam in inner if isinstance(adam, torch.optim.Adam))


def fuse_adam(optimizer: Any) -> None:
    """Fuses torch's Adam, which it takes without TransformerEngine and Apex, and has no setting for."""
    for adam in _torch_adams(optimizer):
        for group in adam.param_groups:
            group["fused"] = True


def before_loading(optimizer: Any) -> None:
    """Gives torch's Adam an empty state. The distributed optimiser cannot describe one that has none."""
    for adam in _torch_adams(optimizer):
        for parameter in (parameter for group in adam.param_groups for parameter in group["params"]):
            moments = {name: torch.zeros_like(parameter) for name in ("exp_avg", "exp_avg_sq")}
            adam.state[parameter] = {"step": torch.tensor(0.0), **moments}


def after_loading(optimizer: Any) -> None:
    """Gives each parameter its Adam step counter. Loading leaves a shared one, or the one from before."""
    fuse_adam(optimizer)  # the checkpoint has brought its own settings
    for adam in _torch_adams(optimizer):
        for group in adam.param_groups:
            for parameter in group["params"]:
                step = float(group.get("step", adam.state[parameter]["step"]))
                adam.state[parameter]["step"] = torch.tensor(step, device=parameter.device)


def release_buffers(wrapped: Any) -> None:
    """Empties DDP's buffers, which autograd's hooks keep in a cycle that Python cannot collect."""
    for buffer in wrapped.buffers:
        for data in (buffer.grad_data, buffer.param_data):
            if data is not None:
                data.untyped_storage().resize_(0)
    wrapped.grad_accs.clear()
