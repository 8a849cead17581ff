"""A model with LoRA adapters, whose frozen base a rank keeps from one trial to the next.

What is kept is the base's tensors as the engine left them: split, cast and on the device. Each trial builds
new modules around stand-ins that take no memory, and the engine then puts the tensors in their place.
"""

import gc
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from sweeps.core.errors import InputError
from sweeps.own.search_spaces import Layout

from ..params import Lora
from . import sources
from .hugging_face import LoadedModel, ModelSpec


@dataclass(frozen=True)
class _KeptBase:
    key: object
    stand_ins: dict[str, torch.Tensor]
    parameters: dict[str, torch.nn.Parameter]


_kept: _KeptBase | None = None


def forget_base() -> None:
    """Frees the kept base at once, so that the next model has its memory."""
    global _kept
    if _kept:
        _kept = None
        # ZeRO 3's parameters are in cycles, which the rank may have frozen along with its imports.
        was_frozen = gc.get_freeze_count()
        gc.unfreeze()
        gc.collect()
        if was_frozen:
            gc.freeze()


class AdaptedModel:
    """A PEFT model around a frozen base, which is the kept one where that fits.

    The `layout` and the engine's `settings`, such as offloading, decide how it holds the base.
    """

    def __init__(
        self, spec: ModelSpec, lora: Lora, dtype: torch.dtype, layout: Layout, settings: object
    ) -> None:
        import peft  # only trials with LoRA pay for it

        self._key, self._is_partitioned = None, layout.zero == 3
        if spec.folder:
            task = spec.is_classifier and spec.config.num_labels
            self._key = spec.folder, sources.fingerprint(Path(spec.folder)), task, dtype, layout, settings
        if _kept and _kept.key == self._key:
            base, self._stand_ins = spec.load(dtype, dict(_kept.stand_ins)), _kept.stand_ins
        else:
            forget_base()
            base = spec.load_unconverted(dtype) if self._is_partitioned else spec.load(dtype)
            self._stand_ins = base.state_with_stand_ins(dtype)
        self._frozen = base.body
        self.model: Any = peft.get_peft_model(base.model, peft.LoraConfig(**_settings(base, lora)))
        self.model.train()  # the base was loaded for evaluation, and the wrapper says otherwise
        base.use_stored()  # only now, or PEFT would round the adapters to the stored dtype

    def restore_base(self) -> None:
        """Puts what was kept in place of its stand-ins, once those are split."""
        if _kept and self._is_partitioned:  # ZeRO 3 keeps a shard beside the parameter's data
            kept = {self._frozen[name]: parameter for name, parameter in _kept.parameters.items()}
            for module in self.model.modules():
                for name, parameter in list(module.named_parameters(recurse=False)):
                    setattr(module, name, kept.get(parameter, parameter))
            self._frozen = _kept.parameters
        elif _kept:
            for name, parameter in _kept.parameters.items():
                self._frozen[name].data = parameter.data

    def keep_base(self) -> None:
        """Keeps the base for the next trial. Call it once the engine holds the model."""
        global _kept
        if self._key:
            _kept = _KeptBase(self._key, self._stand_ins, self._frozen)


def _settings(base: LoadedModel, lora: Lora) -> dict[str, Any]:
    """An adapter will not do for the task's own modules, so those are trained whole."""
    output_layer = base.model.get_output_embeddings()
    linear = {
        name: module
        for name, module in base.model.named_modules()
        if isinstance(module, torch.nn.Linear | Conv1D)
        and module is not output_layer
        and not any(f"{name}.".startswith(f"{one}.") for one in base.task_modules)
    }
    if problems := list(lora.unknown_targets(linear)):
        raise InputError(*problems)
    targets = [name for name in linear if lora.is_target(name)]
    return {
        "task_type": "SEQ_CLS" if base.is_classifier else "CAUSAL_LM",
        "r": lora.rank,
        "lora_alpha": lora.alpha or 2 * lora.rank,
        "lora_dropout": lora.dropout,
        "target_modules": targets,
        "modules_to_save": base.task_modules or None,
        "fan_in_fan_out": any(isinstance(linear[name], Conv1D) for name in targets),
    }
