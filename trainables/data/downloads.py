"""Fetches a published data set into the user's cache, and checks every file of it."""

import hashlib
import http.client
import io
import os
import urllib.request
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from sweeps.core.durability import replacing
from sweeps.core.errors import InputError, Problem

from .files import digest

_MAX_BYTES = 64 * 2**20
_TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    if chosen := os.environ.get("SWEEP_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sweep"


@dataclass(frozen=True)
class Download:
    """A data set in a zip archive. Its members are checked, since mirrors pack them differently."""

    name: str
    urls: tuple[str, ...]
    sha256: Mapping[str, str]

    @property
    def folder(self) -> Path:
        return cache_folder() / self.name

    def is_present(self) -> bool:
        files = {self.folder / name: checksum for name, checksum in self.sha256.items()}
        return all(file.is_file() and checksum.startswith(digest(file)) for file, checksum in files.items())

    def fetch(self) -> None:
        """Downloads it, unless the cache holds it. `SWEEP_<NAME>_URL` replaces the addresses."""
        if self.is_present():
            return
        variable = f"SWEEP_{self.name.upper()}_URL"
        failures = []
        for url in (os.environ[variable],) if variable in os.environ else self.urls:
            try:
                self._store(self._members(url))
            except (OSError, ValueError, http.client.HTTPException, zipfile.BadZipFile, zlib.error) as error:
                failures.append(f"{url}: {error}")
            else:
                return
        fix = f"Unpack it yourself and pass `--set params.data=DIR`, or set {variable} to a mirror."
        cause = f"{self.name} could not be downloaded ({'; '.join(failures)})"
        raise InputError(Problem(cause, fix, ("params", "data")))

    def _members(self, url: str) -> dict[str, bytes]:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            archive = zipfile.ZipFile(io.BytesIO(response.read(_MAX_BYTES)))
        entries = {PurePosixPath(entry).name: entry for entry in archive.namelist()}
        members = {}
        for name, checksum in self.sha256.items():
            if name not in entries:
                raise ValueError(f"the archive has no {name}")
            members[name] = archive.open(entries[name]).read(_MAX_BYTES)
            if hashlib.sha256(members[name]).hexdigest() != checksum:
                raise ValueError(f"{name} has the wrong checksum")
        return members

    def _store(self, members: Mapping[str, bytes]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for name, content in members.items():
            with replacing(self.folder / name) as draft:
                draft.write_bytes(content)


AFQMC = Download(
    "afqmc",
    (
        "https://storage.googleapis.com/cluebenchmark/tasks/afqmc_public.zip",
        "https://bj.bcebos.com/paddlenlp/datasets/afqmc_public.zip",
    ),
    {
        "train.json": "41c0ed462fe3da60c575c4f81f4799ba8fbe51155f962adcfc19c26b2de3f012",
        "dev.json": "20b35a40e1aec2141e50247f798b2eef0e974accb9ca7196105ecb547c65c7b8",
        "test.json": "9d2a78d43215a0d4d34230f4aaca1d2cdbad03e1f268bef9da0468e0dc9eb4e5",
    },
)
