"""`sweep export --dtype`: stores the weights of a Hugging Face folder in another precision."""

import json
from pathlib import Path
from typing import Literal

from ..core.errors import InputError, Problem

Dtype = Literal["bf16", "fp16", "fp32"]

_TORCH_NAMES = {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}


def convert(folder: Path, dtype: Dtype) -> list[str]:
    """In place, a file at a time. Returns what the user should know of it. Raises InputError."""
    try:
        import safetensors.torch
        import torch
    except ModuleNotFoundError as error:
        raise InputError(
            Problem(f"--dtype needs {error.name}", "Install it, or leave --dtype out.")
        ) from None

    if not (files := sorted(folder.glob("*.safetensors"))):
        raise InputError(Problem("--dtype needs safetensors, and the trial has other files", "Leave it out."))
    is_rounded, size = False, 0
    for file in files:
        tensors = safetensors.torch.load_file(file)
        for name, stored in tensors.items():
            if stored.is_floating_point():
                tensors[name] = stored.to(getattr(torch, _TORCH_NAMES[dtype]))
                if tensors[name].isinf().sum() > stored.isinf().sum():
                    raise InputError(Problem(f"{name} has values too large for {dtype}", "Use bf16 or fp32."))
                is_rounded = is_rounded or not torch.equal(tensors[name].to(stored.dtype), stored)
        size += sum(tensor.nbytes for tensor in tensors.values())
        draft = file.with_suffix(".draft")  # the tensors may still be mapped from the file
        safetensors.torch.save_file(tensors, draft, {"format": "pt"})
        draft.replace(file)
    for file in folder.glob("config.json"):
        config = json.loads(file.read_bytes())
        names = {"dtype", "torch_dtype"} & set(config) or {"dtype"}
        _write(file, config | dict.fromkeys(names, _TORCH_NAMES[dtype]))
    for file in folder.glob("*.safetensors.index.json"):
        index = json.loads(file.read_bytes())
        _write(file, index | {"metadata": index.get("metadata", {}) | {"total_size": size}})
    return [f"The weights are rounded to {dtype}, so they may score a little differently."] * is_rounded


def _write(file: Path, content: object) -> None:
    file.write_text(json.dumps(content, indent=2) + "\n")
