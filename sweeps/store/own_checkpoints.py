"""The checkpoints that a script under `resume` writes by itself, and which of them are known to be whole.

A script may be killed while it writes one. So one counts once the script has gone on past it or has ended
cleanly, and only while its files are as they were then. Each node records what it has seen.
"""

import contextlib
import filecmp
import re
import shutil
import stat
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..core.durability import read_json, unused, write_json
from .trial_folder import TrialFolder

_LOG = re.compile(r".*\.(?:log|out|err|csv|jsonl)|events\.out\..*|logs?|runs|wandb|tensorboard")
_NAMED_BY_STEP = re.compile(r"(?:.*[-_])?(?:checkpoint|ckpt|step|iter)[-_]?(\d+)(?:\.\w+)?")
_READ_WHOLE, _SAMPLES, _SAMPLE_BYTES = 2**26, 64, 2**18
_SCAN_SHARE = 20
"""Looking takes at most one part in this many of the time."""

_Stamps = dict[str, tuple[int, int]]
"""The size and the time of each file, by its path."""


def _matches(output: Path, pattern: str | None) -> list[Path]:
    """With no pattern, the folders that are named as Hugging Face's are, or else all but logs."""
    if pattern:
        return list(output.glob(pattern))
    named = list(output.glob("**/checkpoint-*"))
    return named or [path for path in output.glob("*") if not _LOG.fullmatch(path.name)]


def _stamps(checkpoint: Path, output: Path) -> _Stamps:
    stamps = {}
    for file in (checkpoint, *checkpoint.rglob("*")):
        with contextlib.suppress(OSError):  # the script may be deleting it
            if stat.S_ISREG((status := file.stat()).st_mode):
                stamps[str(file.relative_to(output))] = status.st_size, status.st_mtime_ns
    return stamps


def _checksum(file: Path, size: int) -> str:
    """Of all its bytes, or of some that are spread over a large file. A copy has the same."""
    crc, is_large = 0, size > _READ_WHOLE
    with contextlib.suppress(OSError), file.open("rb") as data:
        for number in range(_SAMPLES if is_large else 1):
            data.seek(number * (size - _SAMPLE_BYTES) // (_SAMPLES - 1))
            crc = zlib.crc32(data.read(_SAMPLE_BYTES if is_large else size), crc)
    return f"{size} {crc:08x}"


def _checksums(stamps: _Stamps, output: Path) -> dict[str, str]:
    return {name: _checksum(output / name, size) for name, (size, _) in stamps.items()}


@dataclass
class _Sighting:
    stamps: _Stamps
    step_before: int
    """The script had not gone further than this when the files were last different."""
    step_after: int | None = None
    """Nor further than this when they were first seen so. It is known once the logs have been read again."""
    is_trusted: bool = False


class CheckpointWatcher:
    """Follows one attempt on one node. It begins at `step`, with only trusted checkpoints in its folder."""

    def __init__(self, folder: TrialFolder, pattern: str | None, node: int, step: int) -> None:
        self._output, self._pattern, self._file = folder.output, pattern, folder.trusted_checkpoints(node)
        self._trusted: dict[str, dict[str, str]] = read_json(self._file)
        self._seen: dict[Path, _Sighting] = {}
        self._copies, self._step, self._next_scan = folder.trusted_copies, step, 0.0
        write_json(self._file, self._trusted)

    def note_step(self, step: int, is_over: bool = False, is_clean: bool = False) -> None:
        """Call it after each reading of the logs. `is_clean` says that the script has exited with 0."""
        for new in (one for one in self._seen.values() if one.step_after is None):
            new.step_after = step
        if (began := time.monotonic()) < self._next_scan and not is_over:
            return
        seen, trusted = {}, {}
        for path in _matches(self._output, self._pattern):
            stamps, sighting = _stamps(path, self._output), self._seen.get(path)
            if sighting is None or sighting.stamps != stamps:
                sighting = _Sighting(stamps, self._step)
            seen[path] = sighting
            if stamps and not sighting.is_trusted and (is_clean or _is_passed(path, sighting, step)):
                checksums = _checksums(stamps, self._output)
                if stamps == _stamps(path, self._output):
                    sighting.is_trusted, trusted[str(path.relative_to(self._output))] = True, checksums
                    self._keep_copy(path)
        if trusted:
            kept = {name: one for name, one in self._trusted.items() if self._output / name in seen}
            self._trusted = kept | trusted
            write_json(self._file, self._trusted)
        else:
            self._next_scan = began + (time.monotonic() - began) * _SCAN_SHARE
        self._seen, self._step = seen, step

    def _keep_copy(self, path: Path) -> None:
        """Of a small file with no number in its name, such as Megatron's pointer to its last checkpoint."""
        if self._pattern and path.is_file() and not age(path)[0] and path.stat().st_size <= _READ_WHOLE:
            (copy := self._copies / path.relative_to(self._output)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)


def _is_passed(path: Path, sighting: _Sighting, step: int) -> bool:
    """A number in its name tells sooner, unless that is too low to be its step, as an epoch's is."""
    named = _NAMED_BY_STEP.fullmatch(path.name)
    is_named_so = bool(named and sighting.step_before <= int(named[1]) < step)
    return is_named_so or (sighting.step_after is not None and step > sighting.step_after)


def trusted_checkpoints(folder: TrialFolder, pattern: str | None) -> tuple[list[Path], list[Path]]:
    """Those that are whole, oldest first, and the others."""
    output, records = folder.output, list(map(read_json, folder.trusted_checkpoints_of_all()))
    found = sorted((path for path in _matches(output, pattern) if path.exists()), key=age)
    if not records:  # an earlier release kept none, so only a later checkpoint shows that it went on
        return found[:-1], found[-1:]

    def is_whole(path: Path) -> bool:
        name = str(path.relative_to(output))
        recorded = {file: crc for record in records for file, crc in record.get(name, {}).items()}
        return bool(recorded) and recorded == _checksums(_stamps(path, output), output)

    whole = list(filter(is_whole, found))
    others = [path for path in found if path not in whole]
    if pattern is None and not all(age(path)[0] for path in others):  # they may be parts of one checkpoint
        return [], [*whole, *others]
    return whole, others


def put_back_copies(folder: TrialFolder) -> None:
    """Where the script has since begun to overwrite the file. What it wrote is set aside."""
    for copy in filter(Path.is_file, folder.trusted_copies.rglob("*")):
        file = folder.output / copy.relative_to(folder.trusted_copies)
        if file.is_file() and not filecmp.cmp(copy, file, shallow=False):
            set_aside_checkpoints(folder, [file])
            shutil.copyfile(copy, file)


def set_aside_checkpoints(folder: TrialFolder, checkpoints: Iterable[Path]) -> None:
    """Or a script that looks for its newest one by itself would take them."""
    aside = unused(folder.output)
    for path in (path for path in checkpoints if path.exists()):
        (place := aside / path.relative_to(folder.output)).parent.mkdir(parents=True, exist_ok=True)
        path.rename(place)


def age(path: Path) -> tuple[list[int], int]:
    """A copy from another node has lost its time, so the number in its name comes first."""
    return [int(number) for number in re.findall(r"\d+", path.name)], path.stat().st_mtime_ns
