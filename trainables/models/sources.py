"""Finds, downloads and fingerprints a model and its tokenizer, without loading them."""

import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem
from sweeps.own.search_spaces import stable_hash

from ..data.files import Stamp, digest, stamp
from ..params import TrainingParams

_KEY = ("params", "model")
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_SMALL_FILES = ("*.json", "*.txt", "*.model", "*.jinja")


def is_folder(value: str, base: Path) -> bool:
    """Whether `model` names a folder, not a model on the Hub."""
    return not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", value) or (base / value).is_dir()


def weight_files(folder: Path) -> list[Path]:
    return next((found for pattern in _WEIGHTS if (found := sorted(folder.glob(pattern)))), [])


@functools.cache
def _local_folder(name: str) -> Path | None:
    """The folder that `name` is, or the Hub's copy of it on this machine."""
    if Path(name).is_absolute():
        return Path(name)
    from huggingface_hub import try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
    except ValueError:
        return None
    return Path(config).parent if isinstance(config, str) else None


@functools.cache
def fetch(model: str, with_weights: bool = True) -> Path:
    """The model's folder, downloaded if need be. The Hub is not asked about one that is cached."""
    if Path(model).is_absolute():
        return Path(model)
    folder = _local_folder(model)
    if folder and _is_whole(folder, with_weights):
        return folder
    from huggingface_hub import snapshot_download

    try:
        for pattern in _WEIGHTS if with_weights else _SMALL_FILES:
            ignored = ["*/*"]  # exports for other runtimes
            folder = Path(
                snapshot_download(model, allow_patterns=[*_SMALL_FILES, pattern], ignore_patterns=ignored)
            )
            if weight_files(folder) or not with_weights:
                _local_folder.cache_clear()
                return folder
        reason = "it has no PyTorch weights"
    except Exception as error:  # the client raises many kinds, from several libraries
        reason = str(error).strip().splitlines()[0].rstrip(".")
    fix = "Check the name and the connection (a private model needs HF_TOKEN), or give a folder as `./DIR`."
    raise InputError(Problem(f"the model `{model}` could not be downloaded: {reason}", fix, _KEY))


def _is_whole(folder: Path | None, with_weights: bool) -> bool:
    if folder is None or not _tokenizer_files(folder):
        return False
    weights = weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    return not with_weights or len(weights) == (int(shards[1]) if shards else 1)


def fingerprint(folder: Path) -> str:
    return "".join(digest(file)[:8] for file in (folder / "config.json", *weight_files(folder)))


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


def tokenizer_fingerprint(folder: Path) -> str:
    return "".join(digest(file)[:8] for file in _tokenizer_files(folder))


def vocabulary_hash(folder: Path) -> str:
    """The same for tokenizers that have the same vocabulary, whatever tokens they add to it."""
    files = [file for name in ("tokenizer.json", "vocab.json") if (file := folder / name).is_file()]
    return _vocabulary_hash(files[0], stamp(files[0])) if files else tokenizer_fingerprint(folder)


@functools.cache
def _vocabulary_hash(file: Path, stamp: Stamp) -> str:
    try:
        content = json.loads(file.read_bytes())
        if file.stem == "vocab":
            return stable_hash(sorted(content))
        return stable_hash(sorted(content["model"]["vocab"]))
    except (ValueError, KeyError, TypeError):  # loading it will say what is wrong
        return digest(file)


def _tokenizer_files(folder: Path) -> list[Path]:
    return sorted([*folder.glob("tokenizer.*"), *folder.glob("vocab.*")])


def tokenizer_source(params: TrainingParams) -> str | None:
    """The name or folder of the trial's pretrained tokenizer, if it has one."""
    return params.tokenizer or (params.model if isinstance(params.model, str) else None)


def fetch_tokenizer(params: TrainingParams) -> Path | None:
    source = tokenizer_source(params)
    return fetch(source, with_weights=False) if source else None


def known_tokenizer(source: str) -> Path | None:
    """The tokenizer's folder, if that is on this machine."""
    folder = _local_folder(source)
    return folder if _is_whole(folder, with_weights=False) else None


def known_config(model: str) -> dict[str, Any] | None:
    """The model's configuration, if that is on this machine."""
    folder = _local_folder(model)
    if folder and (file := folder / "config.json").is_file():
        return _read_config(file, stamp(file))
    return None


def presence_problems(params: TrainingParams) -> Iterator[Problem]:
    for what, source in (("model", params.model), ("tokenizer", params.tokenizer)):
        if not isinstance(source, str):
            continue
        path, with_weights = Path(source), what == "model"
        if not path.is_absolute():
            if not _is_whole(_local_folder(source), with_weights):
                yield Problem(f"The {what} {source} will be downloaded from Hugging Face", kind="notice")
        elif not (
            (path / "config.json").is_file() and weight_files(path)
            if with_weights
            else _tokenizer_files(path)
        ):
            lack = f"holds no {what}" if path.is_dir() else "does not exist"
            fix = "Give a folder that `save_pretrained` wrote, or a Hugging Face name."
            yield Problem(f"the {what} folder {source} {lack}", fix, ("params", what), kind="absent")
