"""Writes a trained model as a Hugging Face folder, or its LoRA adapter as a PEFT folder.

The base's own files are copied, and changed only where training did. Older transformers and other runtimes
misread what the newest would write: version 4 ignores `rope_parameters`, for one.
"""

import json
import shutil
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers

from sweeps.core.errors import InputError, Problem

from ..data import tokenising
from ..data.chat_template import ChatTemplate
from ..params import TrainingParams
from . import sources
from .hugging_face import ModelSpec

_CONFIG, _GENERATION, _TOKENIZER = "config.json", "generation_config.json", "tokenizer_config.json"
_ADAPTER, _WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
_BASE_CONFIG, _BASE_FINGERPRINT = "base_config.json", "base_fingerprint.txt"
"""Under its usual name, the configuration would make transformers look for a whole model here."""


def export(model: Any, params: TrainingParams, inputs: dict[str, Any], folder: Path) -> None:
    """Writes a whole model into `folder`. `inputs` are those that the task prepared."""
    model.save_pretrained(folder)
    _write_settings(model, model.dtype, params, inputs, folder / _CONFIG)


def export_adapter(
    adapted: Any,
    weights: dict[str, torch.Tensor],
    spec: ModelSpec,
    params: TrainingParams,
    inputs: dict[str, Any],
    folder: Path,
) -> None:
    """Writes a PEFT model's trained `weights`. A fresh base is nowhere else, so it is merged in."""
    adapted.save_pretrained(folder, state_dict=weights, save_embedding_layers=False)
    (folder / "README.md").unlink()  # an empty form
    dtype = next(iter(weights.values())).dtype
    _write_settings(adapted.get_base_model(), dtype, params, inputs, folder / _BASE_CONFIG)
    if spec.folder is None:
        with torch.random.fork_rng():
            _merge_into(spec.build().to(dtype), folder)
        return
    base = {"base_model_name_or_path": params.model, "revision": None}
    if spec.folder != params.model:  # a snapshot from the Hub, which is named after its commit
        base["revision"] = Path(spec.folder).name
    _write_json(folder / _ADAPTER, _read_json(folder / _ADAPTER) | base)
    (folder / _BASE_FINGERPRINT).write_text(sources.fingerprint(Path(spec.folder)))


def merge(folder: Path) -> list[str]:
    """Makes a whole model of the adapter, in place. Returns what the user should know. Raises InputError."""
    if not (folder / _ADAPTER).is_file():
        return ["There is no adapter to merge: the model is whole."]
    adapter = _read_json(folder / _ADAPTER)
    name = adapter["base_model_name_or_path"]
    base = sources.fetch(name)
    if (
        not (base / _CONFIG).is_file()
        or sources.fingerprint(base) != (folder / _BASE_FINGERPRINT).read_text()
    ):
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
    (folder / _BASE_CONFIG).replace(folder / _CONFIG)
    for name in (_ADAPTER, _WEIGHTS, _BASE_FINGERPRINT):
        (folder / name).unlink(missing_ok=True)


def stop_ids(inputs: dict[str, Any]) -> list[int]:
    """The tokens that end a generation: the base's, and the one that training taught."""
    own, taught = _own_stop_ids(_generation_config(inputs)), inputs.get("stop_id")
    return own if taught is None or taught in own else [*own, taught]


def _write_settings(
    model: Any, dtype: Any, params: TrainingParams, inputs: dict[str, Any], config: Path
) -> None:
    """Writes all but the weights, which are in the folder of the file `config` already."""
    folder = config.parent
    _write_json(config, _config(model, dtype, inputs))
    _write_generation_config(inputs, folder)
    _write_tokenizer(model.config, params, inputs, folder)
    for weights in folder.glob("*.safetensors"):  # the library makes them private
        shutil.copymode(config, weights)


def _own_stop_ids(generation_config: dict[str, Any]) -> list[int]:
    ids = generation_config.get("eos_token_id")
    return [] if ids is None else ids if isinstance(ids, list) else [ids]


def _read_json(file: Path) -> dict[str, Any]:
    content: dict[str, Any] = json.loads(file.read_bytes()) if file.is_file() else {}
    return content


def _write_json(file: Path, content: dict[str, Any]) -> None:
    file.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _config(model: Any, dtype: Any, inputs: dict[str, Any]) -> dict[str, Any]:
    base = inputs["model"]
    config = _read_json(Path(base, _CONFIG)) if base else model.config.to_diff_dict() | {"use_cache": True}
    config["architectures"] = [type(model).__name__]
    for name in {"dtype", "torch_dtype"} & set(config) or {"dtype"}:
        config[name] = str(dtype).removeprefix("torch.")
    if "labels" in inputs:
        for stale in ("num_labels", "_num_labels"):
            config.pop(stale, None)
        of_the_head = ("id2label", "label2id", "problem_type", "pad_token_id")
        config |= {name: getattr(model.config, name) for name in of_the_head}
    return config


def _generation_config(inputs: dict[str, Any]) -> dict[str, Any]:
    """The base's. An older model keeps it in its configuration."""
    if not inputs["model"]:
        return {}
    base = Path(inputs["model"])
    if (base / _GENERATION).is_file():
        return _read_json(base / _GENERATION)
    derived: dict[str, Any] = transformers.GenerationConfig.from_model_config(
        _read_json(base / _CONFIG)
    ).to_diff_dict()
    return derived


def _write_generation_config(inputs: dict[str, Any], folder: Path) -> None:
    if "labels" in inputs:
        return
    config, stops = _generation_config(inputs), stop_ids(inputs)
    if stops != _own_stop_ids(config):
        config["eos_token_id"] = stops
        config.pop("_from_model_config", None)  # or it would be made again from config.json
    _write_json(folder / _GENERATION, config)


def _write_tokenizer(config: Any, params: TrainingParams, inputs: dict[str, Any], folder: Path) -> None:
    tokens, source = Path(inputs["tokens"]), inputs["tokenizer"]
    base = Path(source) if source and not params.vocab_file else None
    trained = transformers.PreTrainedTokenizerFast(tokenizer_file=str(tokens / "tokenizer.json"))
    loaded = tokenising.for_language_model(base, None) if base or "labels" not in inputs else None
    if base and params.lowercase is None:
        for file in tokenising.tokenizer_files(base):
            (folder / file.relative_to(base)).parent.mkdir(exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(base))
        changes: dict[str, Any] = {}
    else:
        trained.chat_template = loaded and loaded.chat_template
        trained.save_pretrained(folder)
        segments = ["token_type_ids"] * (getattr(config, "type_vocab_size", 0) > 1)
        changes = {"model_input_names": ["input_ids", "attention_mask", *segments]}
        changes |= loaded.special_tokens if loaded else {}
    if "labels" in inputs:
        changes |= {"model_max_length": params.max_length, "truncation_side": "right"}
        if loaded is None or loaded.pad is None:
            changes["pad_token"] = trained.convert_ids_to_tokens(inputs["pad_id"])
    template = ChatTemplate.saved_in(tokens)
    if template and loaded and template.source != loaded.chat_template:
        (folder / "chat_template.jinja").write_text(template.source, encoding="utf-8")
        changes |= {"chat_template": template.source, "eos_token": template.special_tokens["eos_token"]}
    if changes:
        _write_json(folder / _TOKENIZER, _read_json(folder / _TOKENIZER) | changes)
