"""Writes a trial's LoRA adapter as a PEFT folder, and merges such a folder into its base."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from sweeps.core.errors import InputError, Problem

from ..params import TrainingParams
from . import sources
from .export import CONFIG, read_json, write_json, write_settings
from .hugging_face import ModelSpec

_ADAPTER, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_BASE_CONFIG, _BASE_FINGERPRINT = "base_config.json", "base_fingerprint.txt"
"""Under its usual name, the configuration would make transformers look for a whole model here."""


def export_adapter(
    adapted: Any,
    weights: dict[str, torch.Tensor],
    spec: ModelSpec,
    params: TrainingParams,
    inputs: dict[str, Any],
    folder: Path,
) -> None:
    """`weights` are the PEFT model's trained ones. A fresh base is nowhere else, so it is merged in."""
    adapted.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)
    (folder / "README.md").unlink()  # an empty form
    dtype = next(iter(weights.values())).dtype
    write_settings(adapted.get_base_model(), dtype, params, inputs, folder / _BASE_CONFIG)
    if spec.folder is None:
        with torch.random.fork_rng():
            _merge_into(spec.build().to(dtype), folder)
        return
    base = {"base_model_name_or_path": params.model, "revision": None}
    if spec.folder != params.model:  # a snapshot from the Hub, which is named after its commit
        base["revision"] = Path(spec.folder).name
    write_json(folder / _ADAPTER, read_json(folder / _ADAPTER) | base)
    (folder / _BASE_FINGERPRINT).write_text(sources.fingerprint(Path(spec.folder)))


def merge(folder: Path) -> list[str]:
    """Makes a whole model of the adapter, in place. Returns what the user should know. Raises InputError."""
    if not (folder / _ADAPTER).is_file():
        return ["There is no adapter to merge: the model is whole."]
    adapter = read_json(folder / _ADAPTER)
    name = adapter["base_model_name_or_path"]
    base = sources.fetch(name)
    if not (base / CONFIG).is_file() or sources.fingerprint(base) != (folder / _BASE_FINGERPRINT).read_text():
        cause = f"the model {name} is missing, or is no longer the one that the adapter was trained on"
        raise InputError(Problem(cause, "Put it back, or export without --merge."))
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()  # that the head is new
    config = transformers.AutoConfig.from_pretrained(folder / _BASE_CONFIG)
    _merge_into(
        ModelSpec(config, str(base), adapter["task_type"] == "SEQ_CLS", 0).build(config.dtype), folder
    )
    note = "Merging rounds the weights to 16 bits, so they may score a little differently."
    return [note] * (config.dtype != torch.float32)


def _merge_into(base: Any, folder: Path) -> None:
    import peft

    merged = peft.PeftModel.from_pretrained(base, folder, torch_device="cpu").merge_and_unload()
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        merged.save_pretrained(scratch)
        for file in Path(scratch).glob("model*"):
            file.chmod((folder / _BASE_CONFIG).stat().st_mode)
            file.replace(folder / file.name)
    (folder / _BASE_CONFIG).replace(folder / CONFIG)
    for name in (_ADAPTER, _WEIGHTS, _BASE_FINGERPRINT):
        (folder / name).unlink(missing_ok=True)
