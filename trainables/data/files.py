"""Reads the user's text files in whatever encoding they declare, and notices when they change."""

import codecs
import functools
import gzip
import hashlib
import zlib
from collections.abc import Iterable
from pathlib import Path

import webencodings

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import SAMPLED_ABOVE

Stamp = tuple[int, int, int]


def stamp(path: Path) -> Stamp:
    """A value that changes when the file does. It keys what this process caches about the file."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def unpacked_name(path: Path) -> Path:
    """The name in lower case and without any `.gz`, so that its suffix tells the format."""
    return Path(path.name.lower().removesuffix(".gz"))


def read_text(path: Path, encoding: str | None = None) -> str:
    """The text with `\\n` line ends. A byte order mark decides the encoding, and else `encoding` or UTF-8."""
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fix = "Copy it again, or take `.gz` off its name if it is unpacked."
        raise InputError(Problem(f"this is not a whole gzip file ({error})", fix, place=str(path))) from None
    except OSError as error:
        raise InputError(
            Problem(f"cannot be read: {error.strerror}", "Check the path.", place=str(path))
        ) from None
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"PAR1")):
        fix = "End its name in `.gz` or `.parquet` if it is either. Or else save it as JSON Lines or CSV."
        raise InputError(Problem("this is an archive, a workbook or Parquet, not text", fix, place=str(path)))
    text = _decoded(raw, encoding or "utf-8", path)
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def _decoded(raw: bytes, encoding: str, path: Path) -> str:
    # As a label, the name would be read as browsers do, to which `ascii` and `latin1` mean cp1252.
    fallback = webencodings.Encoding(encoding, codecs.lookup(encoding))
    fix = "Save it as UTF-8, or name its encoding, such as `--set params.encoding=gb18030` or `cp1252`."
    text: str
    try:
        text, used = webencodings.decode(raw, fallback, "strict")
    except UnicodeDecodeError as error:
        name = error.encoding if error.encoding.startswith("utf-") else encoding  # cp1252 says `charmap`
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(Problem(f"this line is not {name} text", fix, place=f"{path}:{line}")) from None
    # A wider encoding decodes without an error, and leaves NULs. UTF-32's mark is UTF-16's and a NUL.
    if text.startswith("\0") or text[:100].count("\0") > 3:
        cause = f"this is not {used.name} text; it may be utf-16 with no byte order mark, or utf-32"
        raise InputError(Problem(cause, fix if used is fallback else "Save it as UTF-8.", place=f"{path}:1"))
    return text


def times_of_sampled(paths: Iterable[Path]) -> list[int]:
    """When the files at or in these paths changed that `digest` only samples, and so may miss an edit of."""
    files = (file for path in paths for file in (path, *sorted(path.glob("*"))) if file.is_file())
    return [mtime for size, mtime, _ in map(stamp, files) if size > SAMPLED_ABOVE]


def digest(path: Path) -> str:
    """A hash of the file. Of a very large one, such as weights, it takes 64 evenly spaced mebibytes."""
    return _digest(path, stamp(path))


@functools.cache
def _digest(path: Path, stamp: Stamp) -> str:
    size = stamp[0]
    with path.open("rb") as file:
        if size <= SAMPLED_ABOVE:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
        sampled = hashlib.sha256(str(size).encode())
        for part in range(64):
            file.seek(size * part // 64)
            sampled.update(file.read(2**20))
        return sampled.hexdigest()[:16]
