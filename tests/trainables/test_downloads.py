import functools
import hashlib
import http.server
import threading
import zipfile

import pytest
from sweeps.own.trainables.data.downloads import AFQMC, Download

from tests.support import refusal, shared


@pytest.fixture
def server(own_folder):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=own_folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as served:
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{served.server_port}"
        served.shutdown()


def pack(name, members):
    with zipfile.ZipFile(name, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def download(*urls):
    return Download("toy", urls, {"train.json": hashlib.sha256(b"right").hexdigest()})


def test_a_mirror_stands_in_and_the_cache_is_checked_and_reused(server, own_folder):
    pack("wrong.zip", {"train.json": "wrong"})
    pack("right.zip", {"toy_public/train.json": "right", "../other": "x"})
    toy = download(f"{server}/absent.zip", f"{server}/wrong.zip", f"{server}/right.zip")
    toy.fetch()
    (toy.folder / "train.json").write_text("damaged")
    toy.fetch()
    (own_folder / "right.zip").unlink()
    toy.fetch()
    assert {file.name: file.read_text() for file in toy.folder.parent.rglob("*.*")} == {"train.json": "right"}


def test_a_failed_download_says_why_and_stores_nothing(server, own_folder):
    pack("wrong.zip", {"train.json": "wrong"})
    (own_folder / "page.zip").write_text("<html>")
    toy = download(f"{server}/wrong.zip", f"{server}/page.zip")
    message = refusal(toy.fetch)
    assert all(part in message for part in ("wrong checksum", "not a zip file", "--set params.data=DIR"))
    assert not toy.folder.exists()


def test_the_checksums_are_those_of_afqmc(server, monkeypatch):
    pack("afqmc.zip", {file.name: file.read_bytes() for file in shared("data/afqmc").iterdir()})
    monkeypatch.setenv("SWEEP_AFQMC_URL", f"{server}/afqmc.zip")
    AFQMC.fetch()
    assert AFQMC.is_present()
