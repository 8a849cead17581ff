"""`sweep init`."""

import json
import re
from importlib import resources
from pathlib import Path

from ..file.schema import json_schema
from ..store.outputs import check_file, write_file

_SCHEMA_MARK = re.compile(rb'"title": "sweep file"')


def write_starter(path: Path) -> Path:
    """Writes the starter to `path`, or into it if it is a folder, with the schema beside it."""
    path = path / "sweep.yaml" if path.is_dir() else path
    schema = path.with_name("sweep.schema.json")
    check_file(schema, _SCHEMA_MARK)
    write_file(path, resources.files("sweeps.file").joinpath("starter.yaml").read_text(encoding="utf-8"))
    write_file(schema, json.dumps(json_schema(), indent=1) + "\n", _SCHEMA_MARK)
    return path
