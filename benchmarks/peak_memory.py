"""The memory that a rank needs to start under ZeRO 3, and that rank 0 needs to gather a pipeline's weights.

Under torchrun: `peak_memory.py CASE`.
"""

import json
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers

from sweeps.own import trainables
from sweeps.own.search_spaces import Layout

from .measurements import measured, print_table
from .programs import timed
from .torchrun import ENVIRONMENT, torchrun

_RANKS = 4
_SIZES = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 16, "num_attention_heads": 16}
_VOCAB = 4096
_CASES = {
    "start, ZeRO 3, LoRA": ("deepspeed", Layout(data=_RANKS, zero=3), {}),
    "start, tensor 2 × ZeRO 3, LoRA": ("deepspeed", Layout(tensor=2, data=2, zero=3), {}),
    "gather, DeepSpeed pipeline": ("deepspeed", Layout(pipeline=_RANKS), None),
    "gather, Megatron pipeline": ("megatron", Layout(pipeline=_RANKS), None),
}
"""The backend, the layout and `params.lora`. With LoRA, no optimiser state outweighs the weights."""


def _private_mb() -> float:
    """Without mapped files, whose pages the ranks share and the kernel can drop."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 2**10


def _growth_mb(call: Callable[[], object]) -> float:
    """At the most, sampled every millisecond."""
    samples, is_done = [_private_mb()], threading.Event()

    def sample() -> None:
        while not is_done.wait(0.001):
            samples.append(_private_mb())

    sampler = threading.Thread(target=sample, daemon=True)
    sampler.start()
    result = call()
    is_done.set()
    sampler.join()
    samples.append(_private_mb())
    del result
    return max(samples) - samples[0]


def _on_rank(case: str) -> None:
    backend, layout, lora = list(_CASES.values())[int(case)]

    def starter(folder: str) -> Callable[[], Any]:
        params = trainables.TASKS["causal_lm"].params(model=folder, data="generated", lora=lora)
        spec = trainables.models.hugging_face.ModelSpec.of(params, {"model": folder})
        return lambda: trainables.backends.BACKENDS[backend].start(spec, params, layout, "cpu")

    trainables.TASKS["causal_lm"].preload(backend)
    if lora is None:
        growth = _growth_mb(starter("large")().whole_weights)
    else:
        starter("small")().close()  # so that imports do not count
        growth = _growth_mb(starter("large"))
    Path(f"{torch.distributed.get_rank()}.json").write_text(json.dumps(growth))
    torch.distributed.barrier()


def _measure() -> dict[str, float]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, sizes in (("small", _SIZES | {"num_hidden_layers": 1}), ("large", _SIZES)):
            config = transformers.LlamaConfig(vocab_size=_VOCAB, **sizes)
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
            model.save_pretrained(folder / name)
        peaks = {"the whole model in fp32": model.num_parameters() * 4 / 2**20}
        # glibc would otherwise keep freed tensors, and the figure would be its own.
        env = ENVIRONMENT | {"MALLOC_MMAP_THRESHOLD_": "65536"}
        for number, case in enumerate(_CASES):
            timed(torchrun(_RANKS, __name__, str(number)), folder, env)
            peaks[case] = max(json.loads(file.read_bytes()) for file in folder.glob("*.json"))
        return peaks


def main() -> None:
    peaks = measured("peak-memory", _measure)
    print_table(("", "MB on the fullest rank"), ((case, f"{peak:.0f}") for case, peak in peaks.items()))


if __name__ == "__main__":
    _on_rank(sys.argv[1])
