"""Finds the train, dev and test files of a data set: by their names in the sweep file, or in a folder."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Section, short_or_section

from .files import unpacked_name
from .tables import DELIMITED_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES

_KEY = ("params", "data")
_STEMS = {"train": ("train",), "dev": ("dev", "validation", "valid", "val"), "test": ("test",)}
_PLAIN_SUFFIXES = (*JSON_SUFFIXES, *DELIMITED_SUFFIXES, ".txt")
_ONLY_SHARD = "-00000-of-00001"
"""Follows the split's name in a data set from the Hugging Face Hub."""

WHOLE = "all"

DATA_PATHS = ("data", "data.train", "data.dev", "data.test")
"""The parameters that name a data set's files."""


class DataFiles(Section):
    train: str
    """The file to train on."""
    dev: str | None = None
    """The file to evaluate on. With `folds`, none is needed."""
    test: str | None = None
    """A file for `sweep evaluate`, and which a classifier predicts labels for."""


Data = Annotated[str | DataFiles, short_or_section(Annotated[str, Field(min_length=1)], DataFiles)]


def find_files(data: str | DataFiles, needs_dev: bool = True) -> dict[str, Path]:
    """The file of each split, or under `WHOLE` the one file that is to be divided. Raises InputError."""
    if isinstance(data, DataFiles):
        files = {split: Path(path) for split, path in data.model_dump(exclude_none=True).items()}
        problems = [
            Problem(
                f"the data file {path} does not exist", "Correct the path.", (*_KEY, split), kind="absent"
            )
            for split, path in files.items()
            if not path.is_file()
        ]
        if needs_dev and not data.dev:
            fix = "Name the file to evaluate on, or set `params.folds`."
            problems.append(Problem("`params.data.dev` is missing", fix, _KEY))
        if problems:
            raise InputError(*problems)
        return files
    folder = Path(data)
    if folder.is_file():
        return {WHOLE: folder}
    if not folder.is_dir():
        fix = "Give a file, a folder with train and dev files, `{train: FILE, dev: FILE}`, or `generated`."
        cause = f"the data {'file' if folder.suffix else 'folder'} {folder} does not exist"
        raise InputError(Problem(cause, fix, _KEY, kind="absent"))
    files, problems = {}, []
    for split, stems in _STEMS.items():
        found = _files_named(folder, stems)
        if len(found) > 1:
            cause = f"{folder} has several {split} files: {', '.join(entry.name for entry in found)}"
            problems.append(Problem(cause, "Name the files: `data: {train: FILE, dev: FILE}`.", _KEY))
        elif found:
            files[split] = found[0]
        elif split == "train" or (split == "dev" and needs_dev):
            fix = f"Add {split}.jsonl, .csv or .tsv, or name the files: `data: {{train: FILE, dev: FILE}}`."
            problems.append(Problem(f"{folder} has no {split} file", fix, _KEY, kind="absent"))
    if problems:
        raise InputError(*problems)
    return files


def _files_named(folder: Path, stems: tuple[str, ...]) -> list[Path]:
    """A plain text file counts before gzip or Parquet, which may be what it was unpacked from."""
    found = [
        entry
        for entry in sorted(folder.iterdir())
        if (name := unpacked_name(entry)).suffix in (*TABLE_SUFFIXES, ".txt")
        and name.stem.removesuffix(_ONLY_SHARD) in stems
    ]
    return [entry for entry in found if entry.suffix.lower() in _PLAIN_SUFFIXES] or found
