"""Reads the data of a language model: texts, prompts with their responses, instructions or chats."""

import functools
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Section

from ...data.chats import Chat, MalformedChat, as_json, is_json_answer, listed, parse_chat
from ...data.files import Stamp, read_text, stamp, unpacked_name
from ...data.tables import TABLE_SUFFIXES, Row, Table, column_key, read_table
from ..base import GENERATED
from ..language import Corpus

_NAME_COLUMNS = (
    "Name your columns like `columns: {text: body}`, `{messages: chat}` or `{instruction: q, response: a}`."
)
_CHAT_FORM = 'Write each turn as {"role": "user", "content": "..."}, or remove the row.'


class Columns(Section):
    text: str = "text"
    """The column of a document to pretrain on."""
    messages: str | None = None
    """The column of a chat. By default `messages`, `conversations` or `conversation`."""
    instruction: str | None = None
    """The column of a user's request, which goes through the chat template. By default `instruction`."""
    prompt: str | None = None
    """The column of a text that is given as it stands, and not learnt. By default `prompt`."""
    response: str | None = None
    """The column that is learnt. By default `response`, `completion` or `output`."""


@dataclass(frozen=True)
class Completion:
    prompt: str
    response: str


@dataclass(frozen=True)
class Instruction:
    place: str = field(repr=False)
    """Its file and line."""
    system: str
    request: str
    response: str

    def as_chat(self) -> Chat:
        turns = [{"role": "user", "content": self.request}, {"role": "assistant", "content": self.response}]
        return parse_chat(self.place, [], turns, self.system, None)

    def as_completion(self) -> Completion:
        return Completion(
            "".join(f"{part}\n\n" for part in (self.system, self.request) if part), self.response
        )


Document = str | Completion | Instruction | Chat


def texts_of(corpus: Corpus[Document]) -> list[str]:
    """The documents as plain text, without any responses."""
    return [one if isinstance(one, str) else _given_text(one) for one in corpus.documents]


def last_exchange(document: Completion | Instruction | Chat) -> tuple[str, str]:
    """What is asked last and its answer, as the data has them."""
    if isinstance(document, Chat):
        turn = document.learnt[-1]
        return document.messages[turn - 1]["content"], document.messages[turn]["content"]
    return document.prompt if isinstance(document, Completion) else document.request, document.response


def _given_text(document: Completion | Instruction | Chat) -> str:
    if isinstance(document, Chat):
        raise InputError(
            Problem("this is a chat, and plain text is needed", "Give a `text`.", place=document.place)
        )
    return (document.as_completion() if isinstance(document, Instruction) else document).prompt


@functools.cache
def generated_documents(count: int, seed: int, as_chats: bool = False) -> Corpus[Document]:
    """Short stories whose last word is a name from their start, or chats that turn one into JSON."""
    generator = random.Random(seed)
    names, things = ("Ann", "Bo", "Cy", "Dee"), ("cup", "map", "key", "hat", "pen")
    picks = [(*generator.sample(names, 2), generator.choice(things)) for _ in range(count)]
    if not as_chats:
        stories = [f"{one} gave {two} a {thing}. {two} thanked {one}" for one, two, thing in picks]
        return Corpus(GENERATED, stories)
    rows = (
        Instruction(
            "", "", f"{one} gave {two} a {thing}.", json.dumps({"to": two, "from": one, "item": thing})
        )
        for one, two, thing in picks
    )
    chats = [row.as_chat() for row in rows]
    return Corpus(GENERATED, chats, [{"messages": chat.messages} for chat in chats])


def read_corpus(path: Path, columns: Columns, encoding: str | None) -> Corpus[Document]:
    """The rows of a table, or the lines of any other file with their line ends."""
    return _read_corpus(path, stamp(path), columns, encoding)


@functools.lru_cache(maxsize=4)
def _read_corpus(path: Path, stamp: Stamp, columns: Columns, encoding: str | None) -> Corpus[Document]:
    if unpacked_name(path).suffix not in TABLE_SUFFIXES:
        text = read_text(path, encoding)
        if not text.strip():
            raise InputError(Problem("the file is empty", "Give it some text.", place=f"{path}:1"))
        return Corpus(str(path), text.splitlines(keepends=True))
    named = columns.prompt or columns.instruction
    prompts = [named] if named else ["prompt", "instruction"]
    responses = [columns.response] if columns.response else ["response", "completion", "output"]
    chats = [columns.messages] if columns.messages else ["messages", "conversations", "conversation"]
    table = read_table(path, [columns.text, *prompts, *responses, *chats], encoding)
    prompt, response, chat = (next(filter(table.has, names), None) for names in (prompts, responses, chats))
    if columns.messages:
        table.require_columns(chats, _NAME_COLUMNS)
        corpus = _chats(table, None, columns.messages)
    elif prompt and response:
        corpus = _pairs(table, prompt, response, is_instruction=prompt == columns.instruction)
    elif named or columns.response:
        raise InputError(table.lack(responses[0] if prompt else prompts[0], _NAME_COLUMNS))
    elif table.has(columns.text):
        texts = [table.text(line, row, columns.text) for line, row in table.rows]
        corpus = _corpus(table, texts, [columns.text])
    elif chat:
        corpus = _chats(table, None, chat)
    else:
        raise InputError(table.lack(columns.text, _NAME_COLUMNS))
    table.raise_problems()
    return corpus


def _corpus(
    table: Table, documents: Sequence[Document], read: list[str], context: Sequence[str] = ()
) -> Corpus[Document]:
    return Corpus(
        str(table.path), documents, table.own_rows(), True, table.unread(read, _NAME_COLUMNS), context
    )


def _answer(table: Table, line: int, row: Row, column: str) -> str:
    value = row.get(key := column_key(column))
    return table.text(line, {key: as_json(value)} if is_json_answer(value, {"role"}) else row, column)


def _pairs(table: Table, prompt: str, response: str, is_instruction: bool) -> Corpus[Document]:
    if isinstance(table.rows[0][1].get(column_key(prompt)), list):
        return _chats(table, prompt, response)
    if not is_instruction and column_key(prompt) != "instruction":
        pairs = [
            Completion(table.text(line, row, prompt), _answer(table, line, row, response))
            for line, row in table.rows
        ]
        return _corpus(table, pairs, [prompt, response])

    def optional(line: int, row: Row, column: str) -> str:
        value = row.get(column)
        is_given = value and value == value and column not in (column_key(prompt), column_key(response))
        return table.text(line, row, column) if is_given and str(value).strip() else ""

    instructions = []
    for line, row in table.rows:
        parts = [table.text(line, row, prompt), optional(line, row, "input"), optional(line, row, "context")]
        request, system = "\n\n".join(filter(None, parts)), optional(line, row, "system")
        instructions.append(
            Instruction(f"{table.path}:{line}", system, request, _answer(table, line, row, response))
        )
    context = list(filter(table.has, ("context", "system")))
    return _corpus(table, instructions, [prompt, response, "input", *context], context)


def _chats(table: Table, given: str | None, learnt: str) -> Corpus[Document]:
    """`given` is the column of the turns before those in `learnt`, if they stand apart."""
    chats = []
    for line, row in table.rows:
        try:
            before, turns = listed(given and row.get(column_key(given))), listed(row.get(column_key(learnt)))
            chats.append(
                parse_chat(f"{table.path}:{line}", before, turns, row.get("system"), row.get("tools"))
            )
        except MalformedChat as error:
            table.complain(line, str(error), _CHAT_FORM)
    return _corpus(table, chats, [given or learnt, learnt, "system", "tools"])
