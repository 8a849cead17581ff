"""What can be known of a model without loading it: where it is, and its sizes."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.layouts import Layout, ModelShape, divisors, model_misfits
from sweeps.errors import InputError, Problem
from sweeps.task import misfit_problem

from ..data.files import Stamp, digest, stamp
from ..params import ModelSizes, TrainingParams

SHARDABLE = ("bert", "camembert", "electra", "ernie", "roberta", "xlm-roberta")
"""The model types whose layers have BERT's names and follow the size of their shards."""

_KEY = ("params", "model")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_SMALL_FILES = ("*.json", "*.txt", "*.model")


def is_folder(value: str, base: Path) -> bool:
    """Whether `model` names a folder, not a model on the Hub."""
    return not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", value) or (base / value).is_dir()


def _weights(folder: Path) -> list[Path]:
    return next((found for pattern in _WEIGHTS if (found := sorted(folder.glob(pattern)))), [])


@functools.cache
def _cached(name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    return Path(config).parent if isinstance(config, str) else None


@functools.cache
def fetch(model: str) -> Path:
    """The model's folder, downloaded if need be. The Hub is not asked about one that is cached."""
    if Path(model).is_absolute():
        return Path(model)
    folder = _cached(model)
    if folder and _is_whole(folder):
        return folder
    from huggingface_hub import snapshot_download

    try:
        for pattern in _WEIGHTS:
            ignored = ["*/*"]  # exports for other runtimes
            folder = Path(
                snapshot_download(model, allow_patterns=[*_SMALL_FILES, pattern], ignore_patterns=ignored)
            )
            if _weights(folder):
                _cached.cache_clear()
                return folder
        reason = "it has no PyTorch weights"
    except Exception as error:  # the client raises many kinds, from several libraries
        reason = str(error).strip().splitlines()[0].rstrip(".")
    fix = "Check the name and the connection (a private model needs HF_TOKEN), or give a folder as `./DIR`."
    raise InputError(Problem(f"the model `{model}` could not be downloaded: {reason}", fix, _KEY))


def _is_whole(folder: Path) -> bool:
    weights = _weights(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    has_tokenizer = any(file.name.startswith(("tokenizer.", "vocab.")) for file in folder.iterdir())
    return has_tokenizer and len(weights) == (int(shards[1]) if shards else 1)


def fingerprint(folder: Path) -> str:
    return "".join(digest(file)[:8] for file in (folder / "config.json", *_weights(folder)))


def read_config(folder: Path) -> dict[str, Any]:
    return _read_config(folder / "config.json", stamp(folder / "config.json"))


@functools.cache
def _read_config(file: Path, stamp: Stamp) -> dict[str, Any]:
    try:
        config = json.loads(file.read_bytes())
    except ValueError:
        config = None
    if not isinstance(config, dict) or "model_type" not in config:
        fix = "Give a folder that `save_pretrained` wrote."
        raise InputError(Problem(f"{file} is not a Hugging Face configuration", fix, _KEY))
    return config


def model_problems(params: TrainingParams, layout: Layout) -> Iterator[Problem]:
    model = params.model
    if isinstance(model, ModelSizes):
        if model.hidden % model.heads:
            cause = f"the model's width and heads do not divide: {model.hidden} % {model.heads} != 0"
            yield Problem(cause, f"Use one of {', '.join(map(str, divisors(model.hidden)))} heads.", _KEY)
        yield from _misfits(layout, ModelShape(model.heads, model.ffn or 4 * model.hidden))
        return
    is_local = Path(model).is_absolute()
    folder = Path(model) if is_local else _cached(model)
    if is_local and not (Path(model, "config.json").is_file() and _weights(Path(model))):
        what = "has no config.json with weights" if Path(model).is_dir() else "does not exist"
        fix = "Give a folder that `save_pretrained` wrote, or a Hugging Face name."
        yield Problem(f"the model folder {model} {what}", fix, _KEY, kind="absent")
    elif not is_local and not (folder and _is_whole(folder)):
        yield Problem(f"The model {model} will be downloaded from Hugging Face", kind="download")
    if folder and (folder / "config.json").is_file():
        try:
            yield from _config_problems(read_config(folder), params, layout)
        except InputError as error:
            yield from error.problems


def _config_problems(config: dict[str, Any], params: TrainingParams, layout: Layout) -> Iterator[Problem]:
    kind = config["model_type"]
    if layout.tensor > 1 and kind not in SHARDABLE:
        cause = f"parallel.tensor is {layout.tensor}, but a model of type `{kind}` cannot be sharded"
        fix = f"Use `parallel.data`, or one of the types {', '.join(SHARDABLE)}."
        yield Problem(cause, fix, ("parallel", "tensor"), kind="misfit")
    elif layout.tensor > 1:
        shape = ModelShape(config.get("num_attention_heads", 12), config.get("intermediate_size", 3072))
        yield from _misfits(layout, shape)
    positions = config.get("max_position_embeddings", params.max_length)
    positions -= 2 if kind.endswith(("roberta", "camembert")) else 0  # these count from the padding id
    if params.max_length > positions:
        cause = f"params.max_length is {params.max_length}, but the model has {positions} positions"
        yield Problem(cause, f"Use at most {positions}.", ("params", "max_length"))


def _misfits(layout: Layout, shape: ModelShape) -> Iterator[Problem]:
    return map(misfit_problem, model_misfits(layout, shape))
