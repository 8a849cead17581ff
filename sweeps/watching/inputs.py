"""The files that a sweep's trials read, and the sweep folder's record of them."""

import dataclasses
import functools
import glob
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..core.durability import flush
from ..core.task import ABSENT, Prepared
from ..kinds.base import Mentions
from ..kinds.watched import SETTINGS_FILE
from ..scripts.write_log import WriteLog
from ..store.folder import SweepFolder, read_json
from ..store.journal import Definition
from . import listing
from .authors import Authors
from .names import Kind, Named, Names
from .watched_path import History, Surroundings, Version, WatchedPath

IGNORED = "ignored"
"""In place of the version of a path that `ignore` leaves out."""


@dataclass(frozen=True)
class Project:
    """What a sweep file says of its files."""

    cwd: Path
    folder: Path
    file: str | None
    ignore: list[str]
    has_setup: bool


class Inputs:
    """Gives each trial the versions of its files, and tells how those of a stored trial differ.

    Reruns inside a sweep folder share its record, since they write the same outputs. Only `save` writes.
    """

    def __init__(self, project: Project, folder: SweepFolder, stored: Iterable[Definition]) -> None:
        """`stored` has the trials that have run well."""
        outer = SweepFolder(folder.path.parent)
        is_rerun = folder.path == outer.confirmation or folder.cache.is_symlink()
        self._file = (outer if is_rerun and outer.is_ours() else folder).watched
        self._project, self._histories = project, _read(self._file)
        self.authors = Authors(WriteLog(folder.write_log))
        self._after_crash, self._before_setup = folder.write_log.exists(), project.has_setup
        cwd = os.path.normpath(project.cwd)
        self._around = Surroundings(
            cwd,
            Path(os.path.normpath(project.folder)),
            frozenset(filter(None, (project.file, str(folder.path)))),
            project.ignore,
            functools.cache(lambda written: listing.ignore_matcher(written, {project.folder, Path(cwd)})),
            self.authors,
            listing.Budget(),
        )
        self._is_ignored = self._around.matcher(tuple(project.ignore))
        self._never_read = {name for one in stored for name, found in _data_of(one).items() if found == ABSENT}
        self._names = Names(project.cwd, project.folder)
        self._paths: dict[Named, WatchedPath] = {}
        self._by_name: dict[str, WatchedPath] = {}
        self.of_trial: dict[str, list[WatchedPath]] = {}

    @property
    def paths(self) -> list[WatchedPath]:
        """Those that are there, and that the trials do not write."""
        return [one for one in self._paths.values() if one.version != ABSENT and not one.is_output]

    def with_data(self, trial_id: str, prepared: Prepared, mentions: Mentions) -> Prepared:
        """Adds the versions of what the trial names, less those that its fingerprint already has."""
        data, paths = dict(prepared.data), []
        found = sorted(dict.fromkeys(self._named(mentions)), key=lambda one: one.kind is not Kind.OUTPUT)
        asked = {one.name for one in found if one.is_asked}
        for named in (one for one in found if one.is_asked or one.name not in asked):
            if named.kind is Kind.OUTPUT:
                if not self._around.project.is_relative_to(named.path):
                    self.authors.declared.add(named.path)
            elif not named.is_asked and self._is_ignored(named.path):
                data |= {named.name: IGNORED} if os.path.lexists(named.path) else {}
            else:
                paths.append(path := self._watched(named))
                is_covered = named.name in prepared.fingerprint or named.path in mentions.fingerprinted
                if (named.is_asked or not is_covered) and self._is_recorded(path):
                    data[named.name] = ABSENT if path.is_output else path.version
        self.of_trial[trial_id] = paths
        return dataclasses.replace(prepared, data=data)

    def _named(self, mentions: Mentions) -> Iterator[Named]:
        names, folder = self._names, self._project.folder
        for written in mentions.asked:
            here = next((one for one in (folder, self._project.cwd) if exists(one, written)), folder)
            yield from names.asked(written, here)
        for words in mentions.lines:
            yield from names.in_words(words)
            yield from names.hydra_options(words)
        yield from names.in_variables(mentions.env)

    def _watched(self, named: Named) -> WatchedPath:
        if named not in self._paths:
            history = self._histories.setdefault(named.name, History())
            if named.name in self._never_read and not named.is_asked and not history.current:
                history.outputs.add("")
            self._by_name[named.name] = self._paths[named] = path = WatchedPath(named, history, self._around)
            path.settle(self._after_crash, self._before_setup)
        return self._paths[named]

    @staticmethod
    def _is_recorded(path: WatchedPath) -> bool:
        """Most words name nothing, and may be secret."""
        is_known = path.history.current is not None and not path.is_output
        return is_known or path.named.is_asked or bool(SETTINGS_FILE.search(path.named.name))

    def look_again(self) -> None:
        """For when `setup` has run. Each trial is then to be given its data again."""
        for path in self._paths.values():
            path.history.is_set_up |= path.has_moved()
        self._names = Names(self._project.cwd, self._project.folder)
        self._paths, self._after_crash, self._before_setup = {}, False, False

    def changes(self, stored: Definition, now: Prepared, has_work: bool = True) -> set[str]:
        """What differs from when the trial ran, by the names that the user is shown.

        What has only now come to be watched is no change, and nor is what is no longer watched.
        """
        then, names = _data_of(stored), _differing(stored.fingerprint, now.fingerprint)
        if names:
            paths = self.of_trial.get(stored.id, ())
            generated = {inner for one in paths if one.named.kind is Kind.CODE for inner in one.history.outputs}
            is_ignored = {one for one in names if self._is_ignored(os.path.normpath(f"{self._around.cwd}/{one}"))}
            names -= generated | is_ignored
        if stored.watched is not None:
            names |= _differing({name: one for name, one in stored.watched.items() if name not in then}, now.watched)
        for name, version in now.data.items():
            path, earlier = self._by_name.get(name), then.get(name)
            if version == earlier or IGNORED in (version, earlier):
                continue
            if earlier is not None:
                names |= _abridged(path.changes_since(earlier), name) if path else {name}
            elif path and version != ABSENT and stored.data is not None and not path.named.is_asked:
                is_surely_a_path = "." in name or "/" in name
                names |= {name} if not has_work or (is_surely_a_path and not self._after_crash) else set()
        return names

    def save(self) -> None:
        """Keeps what another run in the same folder has recorded meanwhile."""
        own = {name: one for name, one in self._histories.items() if one.current or one.outputs}
        if not any(name in self._by_name and _is_worth_keeping(self._by_name[name]) for name in own):
            return
        for name, other in _read(self._file).items():
            history = own.setdefault(name, other)
            history.versions = other.versions | history.versions
            history.outputs.update(other.outputs)
        text = json.dumps(own, default=lambda one: sorted(one) if isinstance(one, set) else vars(one))
        draft = self._file.with_name(f".{self._file.name}.{os.getpid()}")
        draft.write_text(text, encoding="ascii")
        flush(draft)
        draft.replace(self._file)


def exists(start: Path, written: str) -> bool:
    """Whether a path or a glob names anything."""
    own = os.path.expanduser(written)  # noqa: PTH111 - never raises
    if not own or "\0" in own:
        return False
    return os.path.lexists(start / own) or any(glob.iglob(own, root_dir=start, recursive=True))  # noqa: PTH207


def _is_worth_keeping(path: WatchedPath) -> bool:
    return bool(path.history.current or path.history.outputs)


def _read(file: Path) -> dict[str, History]:
    """A record that is lost or damaged can make a run refuse, but never makes it miss a change."""
    try:
        return {
            name: History(
                one["current"],
                {version: Version(**fields) for version, fields in one["versions"].items()},
                one["seen"],
                set(one["outputs"]),
                one["is_set_up"],
            )
            for name, one in read_json(file).items()
        }
    except (AttributeError, KeyError, TypeError):
        return {}


def _data_of(stored: Definition) -> dict[str, str]:
    """Format 2 has its settings files among the variables and keys."""
    if stored.data is not None:
        return stored.data
    watched = stored.watched or {}
    return {
        name: found
        for name, found in watched.items()
        if name.startswith("the file in env.") or (SETTINGS_FILE.search(name) and not name.startswith("the module "))
    }


def _differing(then: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def _abridged(files: set[str], name: str) -> set[str]:
    return files if len(files) <= 3 else {*sorted(files)[:2], f"{len(files) - 2:,} more files of {name}"}


def abridged(path: WatchedPath, edits: Iterable[str]) -> set[str]:
    """The names of some files below a path, of which a message lists three at most."""
    return _abridged(set(map(path.shown, edits)), path.named.name)
