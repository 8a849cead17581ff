"""The files that a sweep's trials read, and the sweep folder's record of them."""

import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..core.durability import flush, read_json, replacing
from ..core.state import TrialState
from ..core.task import ABSENT, Prepared
from ..kinds.base import Mentions
from ..kinds.watched import SETTINGS_FILE, names_anything
from ..scripts.write_log import WriteLog
from ..store.folder import SweepFolder
from ..store.journal import Definition, StoredTrial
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

    def __init__(self, project: Project, folder: SweepFolder, stored: Iterable[StoredTrial]) -> None:
        outer = SweepFolder(folder.path.parent)
        is_rerun = folder.path == outer.confirmation or folder.cache.is_symlink()
        self._file = (outer if is_rerun and outer.is_ours() else folder).watched
        self._folder, self._project, self._histories = str(folder.path), project, _read(self._file)
        self.authors = Authors(WriteLog(folder.write_log))
        self._after_crash, self._before_setup = folder.write_log.exists(), project.has_setup
        cwd = os.path.normpath(project.cwd)
        streams = (os.path.realpath(f"/proc/self/fd/{number}") for number in (1, 2))
        own = [project.file, *streams, *([folder.path] if folder.path != project.folder else folder.entries)]
        self._around = Surroundings(
            cwd,
            Path(os.path.normpath(project.folder)),
            frozenset(map(str, filter(None, own))),
            project.ignore,
            functools.cache(lambda written: listing.ignore_matcher(written, {project.folder, Path(cwd)})),
            self.authors,
            listing.Budget(),
        )
        self._is_ignored = self._around.matcher(tuple(project.ignore))
        ran_well = (
            one for one in stored if one.status.attempts and one.status.state is not TrialState.FAILED
        )
        self._never_read = {
            name for one in ran_well for name, found in one.definition.data.items() if found == ABSENT
        }
        self._names = Names(project.cwd, project.folder)
        self._paths: dict[Named, WatchedPath] = {}
        self._by_name: dict[str, WatchedPath] = {}
        self._only_for_setup: set[str] = set()
        self.of_trial: dict[str, list[WatchedPath]] = {}

    @property
    def paths(self) -> list[WatchedPath]:
        """Those that are there, and that the trials do not write."""
        return [one for one in self._paths.values() if one.version != ABSENT and not one.is_output]

    def with_data(self, trial_id: str, prepared: Prepared, mentions: Mentions) -> Prepared:
        """Adds the versions of what the trial names, less those that its fingerprint already has."""
        names, data = self._names, dict(prepared.data)
        own = dict.fromkeys(self._named(mentions))
        asked = {one.name for one in own if one.is_asked}
        for_setup = [
            one for words in mentions.setup for one in names.in_words(words) if one.kind is not Kind.OUTPUT
        ]
        covered = [one for one in names.in_words(mentions.covered) if one.kind is not Kind.OUTPUT]
        self._only_for_setup.update(one.name for one in for_setup if one not in own)
        outputs = (one.path for one in own if one.kind is Kind.OUTPUT)
        self.authors.declared.update(
            path for path in outputs if not self._around.project.is_relative_to(path)
        )
        paths = self.of_trial[trial_id] = []
        for named in dict.fromkeys([*own, *for_setup, *covered]):
            is_ours = named.path == self._folder and not self._around.project.is_relative_to(named.path)
            if named.kind is Kind.OUTPUT or is_ours or (named.name in asked and not named.is_asked):
                continue
            is_stored = named.is_asked or not (named.name in prepared.fingerprint or named in covered)
            if not named.is_asked and self._is_ignored(named.path):
                data |= {named.name: IGNORED} if is_stored and os.path.lexists(named.path) else {}
                continue
            paths.append(path := self._watched(named))
            if (is_stored or path.has_large_data) and self._is_recorded(path):
                data[named.name] = ABSENT if path.is_output else path.version
        return dataclasses.replace(prepared, data=data)

    def _named(self, mentions: Mentions) -> Iterator[Named]:
        names, folder = self._names, self._project.folder
        for written in mentions.asked:
            here = next((one for one in (folder, self._project.cwd) if names_anything(one, written)), folder)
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
        for path in (one for one in self._paths.values() if one.has_moved()):
            path.history.is_set_up = True
            if path.named.name in self._only_for_setup and path.named.kind is not Kind.CODE:
                path.history.outputs.update(
                    path.edits(have_trials_run=False) if path.version != ABSENT else [""]
                )
        self._names = Names(self._project.cwd, self._project.folder)
        self._paths, self._after_crash, self._before_setup = {}, False, False

    def changes(self, stored: Definition, now: Prepared, has_work: bool = True) -> set[str]:
        """What differs from when the trial ran, by the names that the user is shown.

        What has only now come to be watched is no change, and nor is what is no longer watched.
        """
        then, names = stored.data, differing(stored.fingerprint, now.fingerprint)
        if names:
            paths = self.of_trial.get(stored.id, ())
            generated = {
                inner for one in paths if one.named.kind is Kind.CODE for inner in one.history.outputs
            }
            is_ignored = {
                one for one in names if self._is_ignored(os.path.normpath(f"{self._around.cwd}/{one}"))
            }
            names -= generated | is_ignored
        if stored.watched is not None:
            names |= differing(stored.watched, now.watched)
        for name, version in now.data.items():
            path, earlier = self._by_name.get(name), then.get(name)
            if version == earlier or IGNORED in (version, earlier):
                continue
            if earlier is not None:
                names |= _abridged(path.changes_since(earlier), name) if path else {name}
            elif path and version != ABSENT and stored.has_all_data and not path.named.is_asked:
                is_surely_a_path = "." in name or "/" in name
                names |= {name} if not has_work or (is_surely_a_path and not self._after_crash) else set()
        return names

    def save(self) -> None:
        """Keeps what another run in the same folder has recorded meanwhile."""
        own = {name: one for name, one in self._histories.items() if one.current or one.outputs}
        if not own:
            return
        for name, other in _read(self._file).items():
            history = own.setdefault(name, other)
            history.versions = other.versions | history.versions
            history.outputs.update(other.outputs)
        text = json.dumps(own, default=lambda one: sorted(one) if isinstance(one, set) else vars(one))
        with replacing(self._file) as draft:
            draft.write_text(text, encoding="ascii")
            flush(draft)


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


def differing(then: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    return {name for name in then.keys() | now.keys() if then.get(name) != now.get(name)}


def _abridged(files: set[str], name: str) -> set[str]:
    return files if len(files) <= 3 else {*sorted(files)[:2], f"{len(files) - 2:,} more files of {name}"}


def abridged(path: WatchedPath, edits: Iterable[str]) -> set[str]:
    """The names of some files below a path, of which a message lists three at most."""
    return _abridged(set(map(path.shown, edits)), path.named.name)
