"""The names under which metrics, parameters and tags are known in MLflow."""

import functools
import re

from ..own.search_spaces import stable_hash

MAX_NAME = 250


@functools.lru_cache(maxsize=4096)
def mlflow_name(name: str) -> str:
    """`name` if MLflow takes it, or else a legal one that is still distinct."""
    legal = re.sub(r"[^\w.\- :/]", "_", name)
    legal = "/".join("_" if part in ("", ".", "..") else part for part in legal.split("/"))
    legal = f"_{legal}" if legal.startswith("..") else legal
    return name if legal == name and len(name) <= MAX_NAME else f"{legal[:200]}_{stable_hash(name)[:6]}"
