"""The trials of `sweep add`. Each is a file, which the command writes and every later run reads.

So the command needs no lock, and the driver stays the only writer of the journal.
"""

import time
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.durability import flush, read_json, write_json
from .folder import SweepFolder

_NAME = f"{'[0-9a-f]' * 12}.json"


@dataclass(frozen=True)
class AddedTrial:
    listing: dict[str, Any]
    """Its `id`, `point`, `params` and `layout` when it was added. After an edit, the point has others."""
    is_extra: bool
    """False if the sweep had this trial already, which then still counts towards `search.trials`."""
    time: float


def write_added(folder: SweepFolder, listing: dict[str, Any], is_extra: bool) -> None:
    """Raises InputError. Commands that add the same trial at once write the same file."""
    with folder.writing():
        folder.added.mkdir(exist_ok=True)
        write_json(folder.added / f"{listing['id']}.json", vars(AddedTrial(listing, is_extra, time.time())))
        flush(folder.added)
        flush(folder.path)


def read_added(folder: SweepFolder, known: Container[str]) -> dict[str, AddedTrial | None]:
    """By the names of their files, less those that are `known`, the oldest first. None if one is damaged."""
    found = {file.name: _read(file) for file in sorted(folder.added.glob(_NAME)) if file.name not in known}
    return dict(sorted(found.items(), key=lambda item: item[1].time if item[1] else 0))


def _read(file: Path) -> AddedTrial | None:
    try:
        added = AddedTrial(**read_json(file))
        return added if added.listing.keys() == {"id", "point", "params", "layout"} else None
    except (TypeError, AttributeError):
        return None
