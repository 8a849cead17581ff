"""Which parts of a log or an error are hidden."""

import base64
from pathlib import Path

import pytest

from sweeps.core.secrets.fingerprints import fingerprint
from sweeps.core.secrets.redaction import Redactor, without
from sweeps.scripts.logs.tail import last_lines


@pytest.mark.parametrize(
    "form",
    [
        "api_key: {}",
        "[INFO] 12:00 hub_token    : {} | loss 0.5",
        "Using api_key: {}",
        "API key: {}",
        "  - password: {}",
        "wandb_api_key = {}",
        "{{'wandb_api_key': '{}', 'lr': 0.1}}",
        '{{"accessToken":"{}"}}',
        r'"{{\"client_secret\": \"{}\"}}"',
        "{{api_key: {}, lr: 1}}",
        "Namespace(api_key='{}', lr=1)",
        "Config(secret_key=b'{}')",
        "['train.py', '--hf-token', '{}']",
        "OrderedDict([('api_key', '{}')])",
        "os.environ['HF_TOKEN'] = '{}'",
        "export AWS_SECRET_ACCESS_KEY={}; run",
        "  wandb_api_key ................ {}",
        "| hub_token | {} |",
        "api_key\t{}",
        "machine a.example\n  password {}\n",
        "api_key: >-\n  {}\n",
        "<password>{}</password>",
        "\x1b[33mapi_key\x1b[0m=\x1b[32m'{}'\x1b[0m",
        "\x1b[1mtoken\x1b[0m: \x1b[32m{}\x1b[0m",
        "api_key:\n    value: {}\n",
        "{{'Authorization': 'Bearer {}'}}",
        "X-Api-Key: {}",
        "İİİ token: {}",
        "https://ann:{}@a.example/x",
    ],
)
def test_a_value_is_hidden_by_its_name(form):
    assert (Redactor()(form.format("abc-123")), Redactor()(form.format("***"))) == (form.format("***"),) * 2


@pytest.mark.parametrize(
    "text",
    [
        "pad_token: [PAD] eos_token='<|endoftext|>' bos_token: STARTOFTEXT0001 max_new_tokens: 1000000",
        "{'token': 123456, 'token_str': 'playing'} {'token': 'playing'}\ntoken: playing",
        "loss_per_token: 1.2345678901234e-05 mean_token_accuracy=0.123456789012 pass@1: 0.5 pass: 123456",
        '{"password": 20786, "secret": 123456} ["password", "username"]',
        "Invalid token: unexpected. Wrong password: please try again. Enter password:\nnext line",
        "KeyError: 'input_ids'; Missing key: encoder.layer.0.attention.self.key.weight",
        "hub_token=<HUB_TOKEN>, token: None, use_auth_token: false, api_key: ${env.KEY}, password: ''",
        "secret_file: /run/secrets/a1b2c3d4e5f6g7 tokenizer: org/bert4096v2base01 if token == 'abc123':",
        "{'token': '[unused1]'} {'token': 'Ġplaying'} {'token': '##ing123'} {'secret': 'be kind to all'}",
        "password 20786\napi_key required\npassword reset2 was sent",
        'Renaming("patch_generator.cls.token", "embeddings.register")',
        "credentials:\n  file: a.json",
    ],
)
def test_ordinary_text_stays(text):
    assert Redactor()(text) == text


def test_a_whole_value_is_hidden():
    text = 'password: correct horse battery\npassword: a;b&c) x=1\n{"password": "it\'s \\"a\\""}'
    assert Redactor()(text) == 'password: ***\npassword: ***) x=1\n{"password": "***"}'
    key = f"-----BEGIN PRIVATE KEY-----\n{'Ab1/' * 16}\n{'Cd2+' * 5}\n-----END PRIVATE KEY-----"
    assert Redactor()(key) == "-----BEGIN PRIVATE KEY-----\n***TOKEN\n-----END PRIVATE KEY-----"


def test_a_known_value_is_hidden_in_each_spelling():
    secret = "p@ss\\w/é1"
    packed = base64.b64encode(secret.encode()).decode()
    text = f"{secret} {secret!r} p%40ss%5Cw%2F%C3%A91 p@ss\\\\w/\\u00e91 {packed}"
    assert Redactor(secrets=[secret])(text) == "*** '***' *** *** ***=="


def test_a_word_or_a_number_is_hidden_only_where_it_stands_alone():
    redact = Redactor(secrets=["sesame", "123456"])
    assert redact("sesame, sesames 123456 0.123456 91234567") == "***, sesames *** 0.123456 91234567"


def test_the_end_of_a_log_shows_no_value_whose_name_was_cut_off():
    (log := Path("log")).write_text("first\napi_key: made-up-value | lr: 1\nlast\n")
    ends = [Redactor()("\n".join(last_lines(log, 9, size))) for size in range(6, 44)]
    assert [end for end in ends if "value" in end or not end.endswith("last")] == []


def test_a_value_that_was_named_once_is_hidden_everywhere():
    assert Redactor()("using made0up0123456\napi_key: made0up0123456") == "using ***\napi_key: ***"


@pytest.mark.parametrize("offset", [0, 2**16 - 5, 2**17])
def test_a_fingerprint_finds_its_value_anywhere(offset):
    redact = Redactor(fingerprints=[fingerprint("made-up-é".encode()), fingerprint(b"not there")])
    assert redact("x" * offset + "made-up-é made-up-e") == "x" * offset + "*** made-up-e"


@pytest.mark.parametrize("lead", ["", "x" * (2**22 - 10), "x" * (2**22 - 2**13 + 15)], ids=len)
def test_no_secret_is_divided_between_the_parts_of_a_stream(lead):
    blocks = [lead.encode(), b" api_", b"key: ma", b"de-up", b"-value", b" " * 9000, b"\xff\n"]
    hidden = "".join(without(*part) for part in Redactor().stream(blocks))
    assert hidden == f"{lead} api_key: ***{' ' * 9000}\udcff\n"


@pytest.mark.parametrize(
    "piece", ["a", "key=", "token", "://a:", "?passw", "sk-", " ", "key: '", "password: '"]
)
def test_odd_text_is_read_to_its_end(piece):
    """A pattern that takes quadratic time would not come back from this."""
    assert Redactor()(f"https://{piece * 100_000}\n\napi_key: abcdef").endswith("\napi_key: ***")
