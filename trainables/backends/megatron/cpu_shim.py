"""Lets megatron-core run on CPU ranks, by answering the CUDA calls that it makes unconditionally.

It changes torch for the whole process, so it is installed in CPU ranks alone.
"""

import functools
from typing import Any

import torch


@functools.cache
def install() -> None:
    if torch.cuda.is_available():
        raise RuntimeError("the CPU shim must not be installed in a rank that sees a GPU")
    from megatron.core.tensor_parallel import random

    cuda: Any = torch.cuda
    tensor: Any = torch.Tensor
    cuda.current_device = lambda: "cpu"
    cuda.synchronize = lambda *_: None
    tensor.cuda = lambda self, *_, **__: self
    # `with torch.device(...)` notes the factories at its first use. Had it only seen our wrappers, it would
    # miss the real ones, and transformers would leave the new head of a pretrained model uninitialised.
    with torch.device("meta"):
        torch.empty(0)
    for name in ("zeros", "ones", "tensor"):
        setattr(torch, name, _on_cpu(getattr(torch, name)))

    # The optimiser asserts on these names.
    plain_type = tensor.type
    tensor.type = lambda self, *arguments, **keywords: (
        plain_type(self, *arguments, **keywords)
        if arguments or keywords
        else plain_type(self).replace("torch.", "torch.cuda.")
    )

    # The tracker of random states then swaps the CPU generator's.
    cuda.manual_seed = torch.default_generator.manual_seed
    cuda.get_rng_state = random._get_cuda_rng_state = lambda *_, **__: torch.get_rng_state()
    random._set_cuda_rng_state = lambda state, *_, **__: torch.set_rng_state(state)


def _on_cpu(factory: Any) -> Any:
    @functools.wraps(factory)
    def make(*arguments: Any, **keywords: Any) -> Any:
        if keywords.get("device") == "cuda":
            keywords["device"] = "cpu"
        return factory(*arguments, **keywords)

    return make
