"""A file that leaves a trial's folder has no secret, and is otherwise as good as it was."""

import argparse
import gzip
import io
import json
import pickle
import tarfile
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
import torch
from ruamel.yaml import YAML
from safetensors import safe_open
from safetensors.torch import save_file

from sweeps.core.secrets.redaction import Redactor
from sweeps.store.secrets.files import hide_in_folder
from sweeps.store.secrets.record import record_secrets, trial_redactor
from sweeps.store.trial_folder import TrialFolder
from tests.support import holders_of

GIVEN, NAMED = "made-up-given-0123456789", "made-up-named"
SETTINGS = {"api_key": NAMED, "note": f"é {GIVEN}!", "pad_token": "[PAD]", "max_new_tokens": 1000000}
STARRED = SETTINGS | {"api_key": "*" * 13, "note": f"é {'*' * 24}!"}
HIDDEN = SETTINGS | {"api_key": "***", "note": "é ***!"}
WEIGHTS = torch.arange(5000.0).sin()


@pytest.fixture
def out():
    Path("out").mkdir()
    return Path("out").absolute()


def hide(out, *secrets):
    """As a later shell would, which has only the fingerprints."""
    folder = TrialFolder(Path.cwd())
    record_secrets(folder, Redactor(secrets=[GIVEN, *secrets]).values)
    changed = hide_in_folder(out, trial_redactor(folder))
    assert holders_of("made-up", Path.cwd()) == []
    return changed


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_torch_file_still_loads_with_its_weights(out, is_zip):
    torch.save({"w": WEIGHTS, "args": SETTINGS}, out / "a.ckpt", _use_new_zipfile_serialization=is_zip)
    assert hide(out) == ["a.ckpt"]
    loaded = torch.load(out / "a.ckpt", weights_only=True, mmap=is_zip)
    assert (loaded["args"], torch.equal(loaded["w"], WEIGHTS)) == (STARRED, True)
    assert not is_zip or zipfile.ZipFile(out / "a.ckpt").testzip() is None


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_pickle_is_read_by_its_keys_and_flags(out, protocol):
    others = [["api_key", "password", "username"], {"password": 7}, [0.5] * 200, {1, 2}, b"\0\1"]
    shared = ["--hub_token", "made-up-flag", "--lr", "1"]
    (out / "a").write_bytes(pickle.dumps([others, argparse.Namespace(**SETTINGS), shared], protocol))
    hide(out)
    assert pickle.loads((out / "a").read_bytes()) == [
        others,
        argparse.Namespace(**STARRED),
        ["--hub_token", "*" * 12, "--lr", "1"],
    ]


def test_a_pickle_is_never_loaded(out):
    class Touch:
        def __reduce__(self):
            return Path.touch, (Path("touched"),), SETTINGS

    (out / "a.pkl").write_bytes(pickle.dumps(Touch()))
    assert (hide(out), Path("touched").exists()) == (["a.pkl"], False)


@pytest.mark.parametrize("name", ["a.joblib", "a.gz", "a.z"])
def test_joblibs_files(out, name):
    joblib.dump({"before": SETTINGS, "w": WEIGHTS.numpy(), "hf_token": "made-up-after"}, out / name)
    hide(out)
    loaded = joblib.load(out / name)
    assert (loaded["before"], loaded["hf_token"]) == (STARRED, "*" * 13)
    assert loaded["w"].tobytes() == WEIGHTS.numpy().tobytes()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_numpys_archives(out, save):
    save(out / "a.npz", w=WEIGHTS.numpy(), args=SETTINGS)
    hide(out)
    loaded = np.load(out / "a.npz", allow_pickle=True)
    assert (loaded["args"].item(), loaded["w"].tobytes()) == (STARRED, WEIGHTS.numpy().tobytes())


def test_the_metadata_of_safetensors(out):
    save_file({"key.token": WEIGHTS}, out / "a.safetensors", {"args": json.dumps(SETTINGS), "password": "ab"})
    hide(out)
    with safe_open(out / "a.safetensors", "pt") as file:
        assert (json.loads(file.metadata()["args"]), file.metadata()["password"]) == (STARRED, "**")
        assert torch.equal(file.get_tensor("key.token"), WEIGHTS)


def test_archives_and_compressed_files(out):
    text = json.dumps(SETTINGS).encode()
    (out / "a.json.gz").write_bytes(gzip.compress(text))
    with zipfile.ZipFile(out / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("in/a.json", text)
        archive.writestr("plain", "stays")
    with tarfile.open(out / "a.tar.xz", "w:xz") as archive:
        (entry := tarfile.TarInfo("a.json")).size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    hide(out)
    with zipfile.ZipFile(out / "a.zip") as zipped, tarfile.open(out / "a.tar.xz") as tarred:
        texts = [zipped.read("in/a.json"), tarred.extractfile("a.json").read()]
        assert zipped.read("plain") == b"stays"
    assert list(map(json.loads, [*texts, gzip.decompress((out / "a.json.gz").read_bytes())])) == [HIDDEN] * 3


def test_settings_and_code_stay_valid(out):
    (out / "a.json").write_text(json.dumps(SETTINGS, indent=2))
    (out / "a.yaml").write_text(f"api_key: {NAMED}\nlist: [{GIVEN}, b]\nrun: x {GIVEN}\npad_token: '[PAD]'\n")
    (out / "a.py").write_text(f"login(token=hub_token2, api_key='{NAMED}')\npassword = ask()\n")
    (out / f"{GIVEN}.txt").touch()
    assert hide(out) == ["a.json", "a.py", "a.yaml"]
    assert (out / "a.json").read_text() == json.dumps(HIDDEN, indent=2)
    assert YAML().load(out / "a.yaml") == {
        "api_key": "***",
        "list": ["_***", "b"],
        "run": "x ***",
        "pad_token": "[PAD]",
    }
    assert (out / "a.py").read_text() == "login(token=hub_token2, api_key='***')\npassword = ask()\n"
    assert (out / "hidden.txt").exists()


def test_what_a_model_needs_stays_even_if_a_password_is_one_of_its_words(out, monkeypatch):
    for name, value in {"TOKEN_DTYPE": "bfloat16", "PAD_TOKEN": "<|pad|>", "MAX_TOKEN": "131072"}.items():
        monkeypatch.setenv(name, value)
    words = {"password": 131072, "sunshine": 123456, "token=": 3, "api_key": 654321, "secret": 5}
    files = {
        "vocab.txt": "password\nsunshine\ntoken:\nsecret=unknown\n",
        "merges.txt": "password =foobar\n",
        "tokenizer.json": json.dumps({"vocab": words, "merges": [["api_key", "abcdef1"]]}),
        "word2id.json": json.dumps(words),
        "config.json": json.dumps({"dtype": "bfloat16", "pad_token": "<|pad|>", "labels": ["sunshine"]}),
        "predictions.jsonl": '{"token": "playing", "score": 0.123456}\n',
        "chat_template.jinja": "{% set token = tokens[0] %}{{ eos_token }}",
    }
    for name, text in files.items():
        (out / name).write_text(text)
    (out / "words.pkl").write_bytes(pickle.dumps([words, list(words)]))
    (out / "noise.bin").write_bytes(np.random.default_rng(0).bytes(2**22))
    assert hide(out, "sunshine", "123456") == []


@pytest.mark.parametrize(
    "head", [b"PK\3\4", b"\x80\4\x95", b"\x80\2X\xff\xff\xff\x7f", b"\x1f\x8b\x08\0", b"\0"]
)
def test_a_damaged_or_unknown_file_is_searched_as_bytes(out, head):
    (out / "a").write_bytes(head + b"\0\xff" + GIVEN.encode() + b'\0{"api_key": "made-up-named"}\0')
    hide(out)
    assert (out / "a").read_bytes() == head + b"\0\xff" + b"*" * 24 + b'\0{"api_key": "*************"}\0'


def test_what_a_link_points_to_is_not_written(out):
    Path("original").write_text("api_key: abcdef")
    (out / "link").symlink_to(Path("original").absolute())
    hide(out)
    assert (Path("original").read_text(), (out / "link").read_text()) == ("api_key: abcdef", "api_key: ***")
