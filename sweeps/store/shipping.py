"""Gets the user's code, and a built-in task's inputs, to nodes that do not have them."""

import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Problem
from ..own.search_spaces import stable_hash

MAX_CODE_BYTES = 50 * 2**20
_MAX_FILE_BYTES = 2**20
_CODE = (".py", ".sh", ".yaml", ".yml", ".json", ".toml", ".cfg", ".ini", ".txt", ".jinja")
_NOT_CODE = ("pyvenv.cfg", "sweep.json", "conda-meta")
"""A folder with one of these is an environment or a sweep folder."""


def pack_code(folders: Iterable[Path]) -> dict[str, bytes]:
    """The source and configuration files under these folders. Data is left where it is."""
    code: dict[str, bytes] = {}
    size = 0
    for root in dict.fromkeys(folders):
        for folder, inner, names in os.walk(root):
            if {*inner, *names} & {*_NOT_CODE} and folder != str(root):
                inner.clear()
                continue
            inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
            for file in (Path(folder, name) for name in names if name.endswith(_CODE)):
                if os.access(file, os.R_OK) and file.stat().st_size <= _MAX_FILE_BYTES:
                    code[str(file)] = file.read_bytes()
                    size += len(code[str(file)])
            if size > MAX_CODE_BYTES:
                cause = f"{root} has more than {MAX_CODE_BYTES // 2**20} MiB of code to send to the nodes"
                raise InputError(
                    Problem(cause, "Move the sweep file and its code into a folder of their own.")
                )
    return code


def unpack_code(code: Mapping[str, bytes], cwd: str, into: Path) -> Callable[[str], str]:
    """Writes the code unless this node has the same. Returns a map from the driver's paths to its own."""
    if not code or all(_has(Path(name), content) for name, content in code.items()):
        return str
    for name, content in code.items():
        copy = into / name.lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        copy.chmod(0o700)
    (into / cwd.lstrip("/")).mkdir(parents=True, exist_ok=True)
    return lambda path: str(copy) if (copy := into / path.lstrip("/")).exists() else path


def _has(file: Path, content: bytes) -> bool:
    try:
        return file.read_bytes() == content
    except OSError:
        return False


def shipped_folders(inputs: Mapping[str, Any]) -> dict[str, str]:
    """The inputs that name folders on the driver: the tokenised data, and pretrained weights."""
    return {name: inputs[name] for name in ("tokens", "held_out_tokens", "model") if inputs.get(name)}


def input_key(folder: str) -> str:
    return f"inputs/{stable_hash(folder)}"


def files_key(trial: str) -> str:
    return f"{trial}/files"
