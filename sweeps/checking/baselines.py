"""The recorded values that cases are held to, by environment, case and metric."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pydantic

from ..core.errors import InputError, Problem
from ..scheduling.gpus import local_gpus
from ..store.folder import write_json

BASELINES_MARK = re.compile(rb"{")
"""Enough, since the whole file is validated when it is read."""
_FORM = pydantic.TypeAdapter(dict[str, dict[str, dict[str, float]]])


def default_environment(device: str) -> str:
    gpus = local_gpus() if device == "gpu" else []
    return gpus[0][0] if gpus else device


class Baselines:
    def __init__(self, path: Path, environment: str) -> None:
        self.path, self.environment = path, environment
        try:
            self._all: dict[str, Any] = (
                _FORM.validate_python(json.loads(path.read_bytes())) if path.exists() else {}
            )
        except (OSError, ValueError) as error:
            cause = f"{path} is not a file of baselines: {str(error).splitlines()[0]}"
            raise InputError(
                Problem(cause, "It should be JSON, as {environment: {case: {metric: 1.0}}}.")
            ) from None

    def of(self, case: str) -> Mapping[str, float]:
        known: Mapping[str, float] = self._all.get(self.environment, {}).get(case, {})
        return known

    def update(self, case: str, values: Mapping[str, float]) -> None:
        if values:
            self._all.setdefault(self.environment, {}).setdefault(case, {}).update(values)
            write_json(self.path, self._all)
