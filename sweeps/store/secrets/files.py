"""Copies of files without their secrets, for an export or for MLflow. The content tells a file's format."""

import bz2
import contextlib
import gzip
import lzma
import mmap
import re
import shutil
import struct
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from ...core.secrets.redaction import Redactor, encoded, without
from .binaries import Patch, binary_patches, has_safetensors_header, is_binary
from .texts import hidden_parts


def _open_zlib(file: Path | IO[bytes], mode: str = "rb") -> Any:
    """joblib's default compression, for which Python has no file class."""
    from joblib.compressor import BinaryZlibFile

    return BinaryZlibFile(str(file) if isinstance(file, Path) else file, mode)


_COMPRESSORS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b\x08": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    **dict.fromkeys((b"x\x01", b"x^", b"x\x9c", b"x\xda"), _open_zlib),
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, EOFError)
_UNSUPPORTED = (RuntimeError, UnicodeError)
"""What zipfile raises for a password, for a rare compression, and for names in another encoding."""
_TENSOR = re.compile(r"[^/]+/(?:data|constants)/\d+")
"""In one of torch's archives."""
_LARGEST_ARRAY = 2**20
"""A larger `.npy` in an archive is taken to be a tensor."""
_DEEPEST = 4


def hide_in_folder(folder: Path, redact: Redactor) -> list[str]:
    """Replaces each file that holds a secret, and returns their names. A link's target stays as it is."""
    known, changed = redact.values, _replace_files(folder, redact)
    if redact.values != known:  # a file has named a secret that an earlier one may hold without a name
        changed |= _replace_files(folder, redact)
    for path in sorted(folder.rglob("*"), reverse=True):
        if (name := hidden_name(Path(path.name), redact)) != path.name:
            path.rename(path.with_name(name))
    return sorted(changed)


def _replace_files(folder: Path, redact: Redactor) -> set[str]:
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {hidden_name(file.relative_to(folder), redact) for file in files if hide_in_file(file, redact)}


def hide_in_file(file: Path, redact: Redactor) -> bool:
    """Replaces the file if it holds a secret, and returns whether it did."""
    with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
        if has_secret := copy_if_secret(file, copy := Path(scratch, "copy"), redact):
            shutil.copymode(file, copy)
            copy.replace(file)
    return has_secret


def hidden_name(path: Path, redact: Redactor) -> str:
    redact.recognise(encoded(name := path.as_posix()))
    return without(name, redact.find_values(name), lambda _: "hidden")


def copy_if_secret(source: Path, target: Path, redact: Redactor, depth: int = 0) -> bool:
    """Writes the file without its secrets to `target`, and nothing if it has none. Returns which."""
    with source.open("rb") as file:
        head = file.read(8192)
    compressor = next((one for mark, one in _COMPRESSORS.items() if head.startswith(mark)), None)
    if has_safetensors_header(head):  # its size may begin like any other format
        compressor = None
    with contextlib.suppress(*_DAMAGED, *_UNSUPPORTED):  # then it is bytes like any others
        if depth < _DEEPEST and head.startswith(b"PK\3\4"):
            return _copy_zip(source, target, redact, depth)
        if depth < _DEEPEST and head[257:262] == b"ustar":
            return _copy_tar(source, target, redact, depth)
        if depth < _DEEPEST and compressor:
            return _copy_compressed(compressor, source, target, redact, depth)
    target.unlink(missing_ok=True)  # an archive may have broken off half way
    if source.suffix in (".log", ".out") or not is_binary(head):
        return _copy_text(source, target, redact)
    with source.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        patches = binary_patches(data, redact)
    return _copy_patched(source, target, patches)


def _copy_text(source: Path, target: Path, redact: Redactor) -> bool:
    with source.open("rb") as file:
        if all(text == hidden for text, hidden in hidden_parts(file, source.name, redact)):
            return False
        file.seek(0)
        with target.open("wb") as copy:
            copy.writelines(encoded(hidden) for _, hidden in hidden_parts(file, source.name, redact))
    return True


def _copy_patched(source: Path, target: Path, patches: list[Patch]) -> bool:
    if patches:
        with Path(shutil.copyfile(source, target)).open("r+b") as file:
            for offset, data in patches:
                file.seek(offset)
                file.write(data)
    return bool(patches)


@contextlib.contextmanager
def _changed_members(
    members: Iterable[tuple[str, IO[bytes] | None]], beside: Path, redact: Redactor, depth: int
) -> Iterator[dict[int, Path]]:
    """The copies of those members of an archive that hold secrets, by their numbers."""
    with tempfile.TemporaryDirectory(dir=beside.parent) as scratch:
        changed = {}
        Path(scratch, "member").mkdir()
        for number, (name, content) in enumerate(members):
            if content is None:
                continue
            unpacked = Path(scratch, "member", Path(name).name[-60:].lstrip(".") or "file")
            with content, unpacked.open("wb") as file:
                shutil.copyfileobj(content, file)
            if copy_if_secret(unpacked, copy := Path(scratch, str(number)), redact, depth + 1):
                changed[number] = copy
            unpacked.unlink()
        yield changed


def _copy_compressed(
    opener: Callable[..., Any], source: Path, target: Path, redact: Redactor, depth: int
) -> bool:
    with _changed_members([(source.stem, opener(source))], target, redact, depth) as changed:
        if changed:
            with changed[0].open("rb") as content, target.open("wb") as file, opener(file, "wb") as packed:
                shutil.copyfileobj(content, packed)
        return bool(changed)


def _copy_tar(source: Path, target: Path, redact: Redactor, depth: int) -> bool:
    with tarfile.open(source) as archive:
        entries = archive.getmembers()
        members = ((one.name, archive.extractfile(one) if one.isfile() else None) for one in entries)
        with _changed_members(members, target, redact, depth) as changed:
            if not changed:
                return False
            with tarfile.open(target, "w") as copy:
                for number, entry in enumerate(entries):
                    if number not in changed:
                        copy.addfile(entry, archive.extractfile(entry) if entry.isfile() else None)
                        continue
                    entry.size = changed[number].stat().st_size
                    with changed[number].open("rb") as content:
                        copy.addfile(entry, content)
            return True


def _copy_zip(source: Path, target: Path, redact: Redactor, depth: int) -> bool:
    """torch maps its tensors from aligned offsets, so a member that keeps its size is changed where it is."""
    with zipfile.ZipFile(source) as archive:
        entries = archive.infolist()
        members = ((one.filename, _open_member(archive, one)) for one in entries)
        with _changed_members(members, target, redact, depth) as changed:
            if all(
                entries[number].compress_type == zipfile.ZIP_STORED
                and entries[number].file_size == copy.stat().st_size
                for number, copy in changed.items()
            ):
                return _copy_patched(source, target, list(_zip_patches(source, archive, changed)))
            with zipfile.ZipFile(target, "w") as rewritten:
                for number, entry in enumerate(entries):
                    anew = zipfile.ZipInfo(entry.filename, entry.date_time)
                    anew.compress_type, anew.external_attr = entry.compress_type, entry.external_attr
                    anew.file_size = entry.file_size
                    with (
                        changed[number].open("rb") if number in changed else archive.open(entry) as content,
                        rewritten.open(anew, "w") as member,
                    ):
                        shutil.copyfileobj(content, member)
            return True


def _open_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> IO[bytes] | None:
    """None for a tensor, a folder, or a member that is encrypted."""
    is_array = entry.filename.endswith(".npy") and entry.file_size > _LARGEST_ARRAY
    is_torchs = _TENSOR.fullmatch(entry.filename)
    if is_array or is_torchs or entry.is_dir() or entry.flag_bits & 1:
        return None
    if not entry.CRC:  # torch can be told to leave checksums out, and zipfile checks only one that it has
        del entry.CRC
    return archive.open(entry)


def _zip_patches(source: Path, archive: zipfile.ZipFile, changed: dict[int, Path]) -> Iterator[Patch]:
    """The new content of each member, and its checksum both beside it and in the directory."""
    with source.open("rb") as file:

        def read(offset: int, layout: str) -> tuple[Any, ...]:
            file.seek(offset)
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        listed_at = archive.start_dir
        for number, entry in enumerate(archive.infolist() if changed else ()):
            if number in changed:
                content = changed[number].read_bytes()
                checksum = struct.pack("<I", zlib.crc32(content))
                start = entry.header_offset + 30 + sum(read(entry.header_offset + 26, "<2H"))
                beside = entry.header_offset + 14
                if entry.flag_bits & 8:  # it follows the content, with or without a signature
                    beside = start + len(content)
                    beside += 4 * (read(beside, "4s") == (b"PK\7\x08",))
                yield from ((start, content), (beside, checksum), (listed_at + 16, checksum))
            listed_at += 46 + sum(read(listed_at + 28, "<3H"))
