"""One watched file, folder, glob or script: the versions that it has had, and how it differs from them."""

import functools
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from ..core.task import ABSENT, SAMPLED_ABOVE
from ..kinds import fingerprints
from ..kinds.watched import SETTINGS_FILE, settings_hash
from ..own.search_spaces import stable_hash
from . import listing
from .authors import Authors, shapes_of
from .listing import Stamp
from .names import Kind, Named

_LOCAL_DISKS = ("ext3", "ext4", "xfs", "btrfs", "tmpfs", "overlay")
_WEIGHTS = re.compile(r"(?:\.(?:safetensors|pth?|distcp|ckpt|h5|onnx|msgpack|ot)|model[^/]*\.bin)$")
_NEVER_MAPPED = (".py", ".sh", ".csv", ".tsv", ".txt", ".jsonl", ".json", ".yaml", ".yml", ".toml")


@dataclass
class Version:
    """What a watched path held at one time."""

    files: dict[str, str]
    """A hash for each path below the top. A single file has the path ""."""
    end: str | None = None
    """The last path that was looked at, in a folder with too many."""
    ignored: list[str] = field(default_factory=list)
    """`ignore`, as it was then."""


@dataclass
class History:
    """What a sweep folder keeps of a path. A single file's hash is its version's id, so it needs no entry."""

    current: str | None = None
    versions: dict[str, Version] = field(default_factory=dict)
    seen: dict[str, Sequence[Any]] = field(default_factory=dict)
    """For each file its stamp and then its hash, which spares reading it again."""
    outputs: set[str] = field(default_factory=set)
    """The paths below the top that trials write. With "" that is all of it."""
    is_set_up: bool = False
    """`setup` writes to it."""


@dataclass(frozen=True)
class Surroundings:
    """What all the watched paths of a run have in common."""

    cwd: str
    project: Path
    own: frozenset[str]
    """The sweep file, the sweep folder and the file that we print to, which are no data."""
    ignore: list[str]
    matcher: Callable[[tuple[str, ...]], Callable[[str], object]]
    authors: Authors
    budget: listing.Budget


class WatchedPath:
    """Gives a named path its version for this run, and finds the edits to it."""

    def __init__(self, named: Named, history: History, around: Surroundings) -> None:
        self.named, self.history, self._around = named, history, around
        self._top = around.cwd if named.kind is Kind.CODE else named.path
        self._is_project = named.kind is not Kind.CODE and around.project.is_relative_to(named.path)
        self._stamps: dict[str, Stamp] | None = None
        self._now = self._base = self._unedited = Version({})
        self._since: dict[str, set[str]] = {}
        self.version = ABSENT
        """The id of the version that this run's trials are to have."""
        self.seconds = 0.0
        """How long it takes to look at it."""

    @property
    def is_output(self) -> bool:
        return "" in self.history.outputs

    @property
    def files(self) -> int:
        return len(self._now.files)

    @property
    def is_cut_short(self) -> bool:
        return self._now.end is not None

    @functools.cached_property
    def has_large_data(self) -> bool:
        """Whether it holds more than a built-in task reads for its fingerprint, other than weights."""
        large = (inner for inner, stamp in (self._stamps or {}).items() if stamp[0] > SAMPLED_ABOVE)
        return any(not _WEIGHTS.search(self.path_of(inner)) for inner in large)

    def path_of(self, inner: str) -> str:
        return os.path.normpath(f"{self._top}/{inner}") if inner else self._top

    def shown(self, inner: str) -> str:
        named = self.named
        if named.kind is Kind.CODE:
            return inner
        if not inner or named.name.startswith("the file in env."):
            return named.name
        return os.path.normpath(Path(named.name.removesuffix(named.pattern), inner))

    def settle(self, after_crash: bool = False, before_setup: bool = False) -> None:
        """Takes what is there now for this run's version."""
        history, self._since = self.history, {}
        earlier = self._stored(history.current) if history.current else None
        below = (
            one.removeprefix(f"{self._top}/") for one in self._around.own if one.startswith(f"{self._top}/")
        )
        history.outputs.update(below if self.named.kind is not Kind.CODE else ())
        self._stamps = None
        self._scan()
        changed = self._differing(earlier) if earlier else []
        if earlier and after_crash:
            changed = self._without_outputs(changed, earlier)
        elif after_crash and self._now.files and self._around.authors.logged(self._top) is not None:
            history.outputs.add("")
        changed = self._data_among(changed, earlier) if earlier else []
        self._base = self._now
        is_to_be_made = before_setup and history.is_set_up and self._now.files.keys().isdisjoint(changed)
        is_same = earlier and not changed and earlier.ignored in (self._now.ignored, self._around.ignore)
        if history.current and (is_same or (changed and is_to_be_made)):
            self.version = history.current
        elif self._now.files.keys() <= {""}:
            self.version = self._now.files.get("", ABSENT)
        else:
            self.version = stable_hash([sorted(self._now.files.items()), self._now.ignored])
            history.versions[self.version] = self._now
        if history.current or self.version != ABSENT:
            history.current = self.version

    def has_moved(self) -> bool:
        """Whether any size or time is another than at the last look."""
        return self._list()[0] != self._stamps

    def note_if_written(self) -> None:
        """Takes a path that was not there, and is now, for an output."""
        if not self.is_output and self.has_moved():
            self.history.outputs.add("")

    def changes_since(self, version: str) -> set[str]:
        """The files that differ between that version and this run's, as the user is shown them."""
        if version == self.version or self.is_output:
            return set()
        if version not in self._since:
            then = self._stored(version)
            self._since[version] = set(
                map(self.shown, self._data_among(self._differing(then, self._base), then))
            )
        return self._since[version]

    def edits(self, have_trials_run: bool) -> dict[str, Stamp | None]:
        """The files that differ from this run's version, with their stamps. New outputs are noted."""
        self._scan()
        changed = self._differing(self._base) if self._now is not self._unedited else []
        if have_trials_run and changed:
            changed = self._without_outputs(changed, self._base)
        if not (changed := self._data_among(changed, self._base)):
            self._unedited = self._now
        return {inner: (self._stamps or {}).get(inner) for inner in changed}

    def is_unread(self, edits: dict[str, Stamp | None]) -> bool:
        """Whether the files' access times show that no process has read what these edits wrote."""
        for inner, stamp in edits.items():
            path = self.path_of(inner)
            if not (stamp and path.endswith(_NEVER_MAPPED) and _keeps_access_times(os.path.realpath(path))):
                return False
            if listing.stamp_of(path) != stamp or Path(path).stat().st_atime_ns > stamp[2]:
                return False
        return True

    def _stored(self, version: str) -> Version:
        return self.history.versions.get(version) or Version(
            {} if version == ABSENT else {"": version}, ignored=self._around.ignore
        )

    def _list(self) -> tuple[dict[str, Stamp], str | None]:
        named = self.named
        if self.is_output:
            return {}, None
        if named.kind is Kind.CODE:
            found = {inner: listing.stamp_of(self.path_of(inner)) for inner in self._now.files}
            return {inner: stamp for inner, stamp in found.items() if stamp}, None
        if not named.pattern and (stamp := listing.stamp_of(named.path)):
            return {"": stamp}, None
        is_left_out = self._filter(self._around.ignore)
        is_broad = named.pattern[-1:] in "*" or named.kind is Kind.SETTINGS
        return listing.list_files(named.path, named.pattern, self._is_project and is_broad, is_left_out)

    def _filter(self, ignore: Iterable[str]) -> Callable[[str], bool]:
        """Whether a path below the top does not count, given that the folder above it does."""
        around, top, outputs = self._around, self._top, self.history.outputs
        ignore = tuple(one for one in ignore if not (self.named.is_asked and around.matcher((one,))(top)))
        is_ignored, declared = around.matcher(ignore), around.authors.declared
        return lambda inner: (
            inner in outputs
            or ((path := f"{top}/{inner}") in declared and self.named.kind is not Kind.CODE)
            or bool(ignore and is_ignored(path))
        )

    def _scan(self) -> None:
        began = time.monotonic()
        stamps, end = self._list()
        self.seconds = time.monotonic() - began
        if stamps == self._stamps:
            return
        if self.named.kind is Kind.CODE:
            files, stamps = self._hash_code(stamps)
        else:
            files = self._hash_data(stamps)
        self._stamps, self._now = stamps, Version(files, end, self._around.ignore)
        if any(stamp[2] % 10**9 == 0 and time.time() - stamp[2] / 1e9 < 2 for stamp in stamps.values()):
            self.history.seen = {  # on a disk with coarse times, a further edit may leave the same stamp
                inner: (*one[:2], 0, one[3]) for inner, one in self.history.seen.items()
            }
            self._stamps = {inner: (*one[:2], 0) for inner, one in stamps.items()}

    def _hash_code(self, stamps: dict[str, Stamp]) -> tuple[dict[str, str], dict[str, Stamp]]:
        """A stamp must be older than its hash, so imports that are new take a second round."""
        while True:
            known = self._now.files.keys()
            files = fingerprints.of_file(Path(self.named.path), Path(self._top))
            if files.keys() == known:
                return files, stamps
            self._now = Version(files)
            stamps = self._list()[0]

    def _hash_data(self, stamps: dict[str, Stamp]) -> dict[str, str]:
        """A file stays with the way in which it was first compared, so that two runs agree."""
        seen, files = self.history.seen, {}
        room = listing.MAX_HASHED_FILES - sum(not listing.is_time_mark(one[3]) for one in seen.values())
        for inner, stamp in sorted(stamps.items(), key=lambda item: item[1][0]):
            if (earlier := seen.get(inner)) and tuple(earlier[:3]) == stamp:
                files[inner] = earlier[3]
                continue
            if earlier and (not listing.is_time_mark(earlier[3]) or earlier[0] == stamp[0]):
                is_read = not listing.is_time_mark(earlier[3]) and stamp[0] <= listing.MAX_HASHED_BYTES
            else:
                is_read = (room := room - 1) >= 0 and self._around.budget.allows(stamp[0])
            files[inner] = (is_read and self._hash(inner)) or listing.time_mark(stamp)
            seen[inner] = (*stamp, files[inner])
        return files

    def _hash(self, inner: str) -> str | None:
        path = self.path_of(inner)
        is_settings = SETTINGS_FILE.search(path) and (not inner or self.named.kind is Kind.SETTINGS)
        return (is_settings and settings_hash(Path(path))) or listing.content_hash(path)

    def _differing(self, then: Version, now: Version | None = None) -> list[str]:
        now = now or self._now
        if self.is_output or then.files == now.files:
            return []
        is_left_out = self._filter({*then.ignored, *self._around.ignore})
        both = then.files.keys() & now.files.keys() if self.named.kind is Kind.CODE else ()
        if edited := [one for one in both if then.files[one] != now.files[one] and not is_left_out(one)]:
            return sorted(edited)  # they explain the modules that have come or gone
        ends = [listing.order(one.end) for one in (then, now) if one.end]
        return [
            inner
            for inner in sorted({inner for inner, _ in then.files.items() ^ now.files.items()})
            if not (ends and listing.order(inner) > min(ends))
            and not any(map(is_left_out, _with_parents(inner)))
        ]

    def _data_among(self, changed: list[str], then: Version) -> list[str]:
        """Beside a project's code, a new file is data only if it lies among its like."""
        if not (changed and self._is_project) or self.named.pattern:
            return changed
        beside = set(map(_place_and_suffix, then.files))
        return [inner for inner in changed if _place_and_suffix(inner) in beside]

    def _without_outputs(self, changed: list[str], then: Version) -> list[str]:
        """Code is only an output if it is new. An edit that a trial makes to it is an edit all the same."""
        authors, edits, is_code = self._around.authors, [], self.named.kind is Kind.CODE
        shapes = {shape for inner in then.files for shape in shapes_of(inner)}
        for inner in changed:
            path, is_new = self.path_of(inner), inner not in then.files
            if (is_new or not is_code) and (above := authors.logged(path)) is not None:
                self.history.outputs.add([*_with_parents(inner), ""][: above + 1][-1])
            elif not is_code and authors.seems_output(
                path, inner or Path(path).name, shapes if is_new else None
            ):
                self.history.outputs.add(inner)
            else:
                edits.append(inner)
        return edits


def _with_parents(inner: str) -> Iterator[str]:
    while inner:
        yield inner
        inner = inner.rpartition("/")[0]


def _place_and_suffix(inner: str) -> tuple[str, str]:
    return inner.rpartition("/")[0], shapes_of(inner)[0]


@functools.lru_cache(maxsize=64)
def _keeps_access_times(path: str) -> bool:
    """A network file system may answer a read from its cache."""
    mounts = [one for one in psutil.disk_partitions(all=True) if Path(path).is_relative_to(one.mountpoint)]
    mount = max(reversed(mounts), key=lambda one: len(one.mountpoint), default=None)
    return bool(mount and mount.fstype in _LOCAL_DISKS and not {"noatime", "ro"} & {*mount.opts.split(",")})
