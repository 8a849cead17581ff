"""A loaded Hugging Face model, and stand-ins with which it can be built again without its weights.

A stand-in has a weight's shape and dtype, and takes no memory.
"""

import functools
from dataclasses import dataclass, field
from typing import Any

import torch


def is_stand_in(tensor: torch.Tensor) -> bool:
    return tensor.ndim > 0 and not any(tensor.stride())


@dataclass
class LoadedModel:
    model: Any
    is_classifier: bool
    new: set[str] = field(default_factory=set)
    """The weights that the folder lacked, and which start anew."""
    stored: dict[str, torch.Tensor] = field(default_factory=dict)
    """For `use_stored`: the body's weights as the folder has them, memory-mapped."""

    @functools.cached_property
    def task_modules(self) -> list[str]:
        """The names of a classifier's head, and of any other module that starts anew."""
        head = {
            name.partition(".")[0]
            for name, _ in self.model.named_parameters()
            if self.is_classifier and not name.startswith(f"{self.model.base_model_prefix}.")
        }
        others = {name.rpartition(".")[0] for name in self.new if name.partition(".")[0] not in head}
        return sorted(head | others)

    @functools.cached_property
    def body(self) -> dict[str, torch.nn.Parameter]:
        """The parameters outside the `task_modules`."""
        return {
            name: parameter
            for name, parameter in self.model.named_parameters()
            if not any(name.startswith(f"{module}.") for module in self.task_modules)
        }

    def state_with_stand_ins(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        """A state dict to build the model from. Only its buffers and the head have values."""
        state = {name: torch.zeros((), dtype=dtype).expand(one.shape) for name, one in self.body.items()}
        named = self.model.named_parameters
        left_out = {*state, *self.new, *(dict(named(remove_duplicate=False)).keys() - dict(named()))}
        rest = self.model.state_dict().items()
        return state | {name: value.clone() for name, value in rest if name not in left_out}

    def use_stored(self) -> None:
        """The body then has the folder's dtype, and must be cast before it computes."""
        while self.stored:
            name, tensor = self.stored.popitem()
            self.body[name].data = tensor
