"""Hides the secrets in a text file, and leaves JSON, YAML and code as valid as they were."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from ...core.secrets.names import is_secret, is_secret_in_text, is_surely_secret
from ...core.secrets.patterns import Found
from ...core.secrets.redaction import HIDDEN, Redactor, decoded, is_distinct, without

_BLOCK = 2**20
_VOCABULARY = re.compile(r"(?i)vocab|merges|^tokenizer\.json|^(?:dict|words|labels)\..*txt$|\.tiktoken$")
_CODE = (".py", ".pyi", ".jinja", ".j2", ".js")
_JSON = (".json", ".jsonl", ".ndjson", ".ipynb")
_JSON_ITEM = re.compile(
    r'(?P<text>"(?:[^"\\\n]|\\.)*+")(?P<colon>\s*+:)?|(?P<number>-?\d[\d.eE+-]*+)|[{}\[\]]'
)
_BEGINS_SCALAR = re.compile(r"(?:(?:\A|\n) *|[:,-] +|[\[{,])\Z")


def hidden_parts(file: BinaryIO, name: str, redact: Redactor) -> Iterator[tuple[str, str]]:
    """Each part of the file as it is, and without its secrets."""
    blocks, name = iter(partial(file.read, _BLOCK), b""), name.lower()
    is_vocabulary = _VOCABULARY.search(name)
    if is_vocabulary or name.endswith(_JSON):
        for lines in (block + file.readline() for block in blocks):
            redact.recognise(lines)
            text = decoded(lines)
            yield (
                text,
                without(text, redact.find_values(text)) if is_vocabulary else hidden_json(text, redact),
            )
        return
    for text, places in redact.stream(blocks, is_code=name.endswith(_CODE)):
        mask = partial(_yaml_mask, text) if name.endswith((".yaml", ".yml")) else None
        yield text, without(text, places, mask)


def _yaml_mask(text: str, place: Found) -> str:
    """A plain scalar cannot begin with a star."""
    if not _BEGINS_SCALAR.search(text, max(0, place.start - 80), place.start):
        return HIDDEN
    return f"'{HIDDEN}'" if text[place.end : place.end + 1] in ("", "\n", "\r") else f"_{HIDDEN}"


def hidden_json(text: str, redact: Redactor, keeps_size: bool = False) -> str:
    """For whole lines of JSON. Only the strings that hold a secret are written anew."""
    if not redact.find_recognised(text) and not any(f'"{one}"' in text for one in redact.values):
        return text
    name, is_key = "", False

    def replaced(item: re.Match[str]) -> str:
        nonlocal name, is_key
        before, follows_key, name, is_key = name, is_key, "", bool(item["colon"])
        if not item["text"]:
            name = before if item[0] == "[" else ""
            is_known = item["number"] in redact.values and is_surely_secret(before, item["number"])
            return f'"{HIDDEN}"' if is_known else item[0]
        try:
            value = json.loads(item["text"]) if "\\" in item["text"] else item["text"][1:-1]
        except ValueError:
            return without(item[0], redact.find_recognised(item[0]))
        name = value if is_key or value.startswith("--") else ""
        places = find_in_string(value, redact, "" if is_key else before, follows_key and not is_key)
        if not places:
            return item[0]
        hidden = without(value, places, (lambda one: "*" * (one.end - one.start)) if keeps_size else None)
        return json.dumps(hidden, ensure_ascii=item["text"].isascii()) + (item["colon"] or "")

    return _JSON_ITEM.sub(replaced, text)


def find_in_string(value: str, redact: Redactor, name: str = "", is_setting: bool = False) -> list[Found]:
    """The secrets in one string of a structure, which follows the key or flag `name`.

    A secret that is a mere word counts only in a setting's value, and not as an entry of a list of words.
    """
    is_named = name and (is_secret if name.startswith("--") else is_secret_in_text)(name[-80:], value)
    if is_named or (value in redact.values and (is_setting or is_distinct(value))):
        if is_surely_secret(name[-80:], value):
            redact.learn(value)
        return [Found(0, len(value))]
    return redact.find_recognised(value) if len(value) > 5 and is_distinct(value) else []
