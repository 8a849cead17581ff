"""A model with LoRA adapters, whose frozen base a rank keeps from one trial to the next.

What is kept is the base's tensors as the engine left them: split, cast and on the device. Each trial builds
new modules around stand-ins that take no memory, and the engine then puts the tensors in their place.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from sweeps.core.errors import InputError

from ..params import ALL_LINEAR, Lora
from . import sources
from .hugging_face import ModelSpec
from .lora_targets import names_layer, unknown_targets


@dataclass(frozen=True)
class _KeptBase:
    key: object
    stand_ins: dict[str, torch.Tensor]
    """A state dict to build the model from. Only its buffers and the head have values."""
    tensors: dict[str, torch.Tensor]


_kept: list[_KeptBase] = []


def forget_base() -> None:
    _kept.clear()


def is_stand_in(tensor: torch.Tensor) -> bool:
    return tensor.ndim > 0 and not any(tensor.stride())


class AdaptedModel:
    """`placement` is whatever decides how the engine holds the base. With None, the base is not kept."""

    def __init__(self, spec: ModelSpec, lora: Lora, dtype: torch.dtype, placement: object) -> None:
        import peft  # only trials with LoRA pay for it

        self._key = None
        if spec.folder and placement is not None:
            task = spec.is_classifier and spec.config.num_labels
            self._key = spec.folder, sources.fingerprint(Path(spec.folder)), task, dtype, placement
        if _kept and _kept[0].key != self._key:
            forget_base()
        base, new = (
            spec.load(dtype, dict(_kept[0].stand_ins) if _kept else None)
            if spec.folder
            else (spec.build(), set())
        )
        whole = _trained_whole(base, new, spec.is_classifier)
        self._frozen = {
            name: parameter
            for name, parameter in base.named_parameters()
            if not any(name.startswith(f"{module}.") for module in whole)
        }
        self._stand_ins = _kept[0].stand_ins if _kept else self._make_stand_ins(base, new)
        self.model: Any = peft.get_peft_model(
            base, peft.LoraConfig(**_settings(base, lora, whole, spec.is_classifier))
        )
        self.model.train()  # the base was loaded for evaluation, and the wrapper says otherwise

    def _make_stand_ins(self, base: Any, new: set[str]) -> dict[str, torch.Tensor]:
        frozen = {
            name: torch.zeros((), dtype=parameter.dtype).expand(parameter.shape)
            for name, parameter in self._frozen.items()
        }
        tied = dict(base.named_parameters(remove_duplicate=False)).keys() - dict(base.named_parameters())
        rest = base.state_dict().items()
        return frozen | {name: value.clone() for name, value in rest if name not in {*frozen, *tied, *new}}

    def restore_base(self) -> None:
        """Puts the kept tensors in place of their stand-ins, once those are split."""
        for name, tensor in _kept[0].tensors.items() if _kept else ():
            self._frozen[name].data = tensor

    def keep_base(self) -> None:
        """To call once the engine holds the model."""
        if self._key:
            tensors = {name: parameter.data for name, parameter in self._frozen.items()}
            _kept[:] = [_KeptBase(self._key, self._stand_ins, tensors)]


def _trained_whole(base: Any, new: set[str], is_classifier: bool) -> list[str]:
    """The modules that an adapter will not do for: a classifier's head, and any that start anew."""
    head = {
        name.partition(".")[0]
        for name, _ in base.named_parameters()
        if is_classifier and not name.startswith(f"{base.base_model_prefix}.")
    }
    others = {name.rpartition(".")[0] for name in new if name.partition(".")[0] not in head}
    return sorted(head | others)


def _settings(base: Any, lora: Lora, whole: list[str], is_classifier: bool) -> dict[str, Any]:
    linear = {
        name: module
        for name, module in base.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and module is not base.get_output_embeddings()
        and not any(f"{name}.".startswith(f"{one}.") for one in whole)
    }
    if problems := list(unknown_targets(lora, linear)):
        raise InputError(*problems)
    targets = [
        name
        for name in linear
        if lora.targets == ALL_LINEAR or any(names_layer(one, name) for one in lora.targets)
    ]
    return {
        "task_type": "SEQ_CLS" if is_classifier else "CAUSAL_LM",
        "r": lora.rank,
        "lora_alpha": lora.alpha or 2 * lora.rank,
        "lora_dropout": lora.dropout,
        "target_modules": targets,
        "modules_to_save": whole or None,
        "fan_in_fan_out": any(isinstance(linear[name], Conv1D) for name in targets),
    }
