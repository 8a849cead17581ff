"""`sweep init`."""

import json
from importlib import resources
from pathlib import Path

from ..core.errors import InputError, Problem
from ..file.schema import json_schema


def write_starter(path: Path) -> Path:
    """Writes the starter to `path`, or into it if it is a folder, with the schema beside it."""
    path = path / "sweep.yaml" if path.is_dir() else path
    if path.exists():
        raise InputError(Problem(f"{path} exists already", "Give another name: `sweep init other.yaml`."))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(resources.files("sweeps.file").joinpath("starter.yaml").read_bytes())
        path.with_name("sweep.schema.json").write_text(json.dumps(json_schema(), indent=1) + "\n")
    except OSError as error:
        raise InputError(
            Problem(f"{path} cannot be written: {error.strerror}", "Choose another place.")
        ) from None
    return path
