"""Turns prompts, instructions and chats into tokens, and marks those that the loss is on."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sweeps.core.errors import InputError, Problem

from ...data import tokenising
from ...data.batches import IGNORED
from ...data.chat_template import PLAIN_TEMPLATE, ChatTemplate, Rendered
from ...data.chats import Chat
from ...data.files import read_text
from ...data.sequences import Labelled, write_labelled
from .documents import Completion, Document, Instruction

TEMPLATE_WORDS = ("auto", "none")
"""The values of `chat_template` that name no file."""

_KEY = ("params", "chat_template")


@dataclass(frozen=True)
class Example:
    tokens: list[int]
    learnt: list[bool]
    """For each token, whether it is to be predicted."""
    is_completion: bool

    def cut(self, length: int) -> "Example":
        """The example within `length`. A chat loses its end, as in TRL, and a completion its start first.

        A completion keeps one token more, since its last is only a label.
        """
        start = 0
        if self.is_completion:
            given = self.learnt.count(False)
            start, length = max(0, min(given - 1, len(self.tokens) - length - 1)), length + 1
        return Example(self.tokens[start:][:length], self.learnt[start:][:length], self.is_completion)

    @property
    def has_label(self) -> bool:
        return any(self.learnt[1:])

    def shifted(self) -> Labelled:
        labels = [
            token if is_learnt else IGNORED for token, is_learnt in zip(self.tokens, self.learnt, strict=True)
        ]
        return self.tokens[:-1], labels[1:]


class Encoder:
    """Turns documents into examples, with a trial's tokenizer and the chat template that it was `given`."""

    def __init__(self, loaded: tokenising.Loaded, given: str | None) -> None:
        self._loaded, self._given = loaded, given
        self.tokenizer, self.end = loaded.tokenizer, loaded.end_of_text
        self.has_template = given is not None

    def template_for(self, document: Document) -> ChatTemplate | None:
        """What renders documents of this kind, if anything does."""
        if not (isinstance(document, Chat) or (isinstance(document, Instruction) and self._given)):
            return None
        names = {"eos_token": self.tokenizer.id_to_token(self.end) or ""} | self._loaded.special_tokens
        begins = self.tokenizer.encode("a").tokens[0] == names.get("bos_token")
        return ChatTemplate(self._given or "{{ bos_token }}" * begins + PLAIN_TEMPLATE, names)

    def end_of_turn(self, template: ChatTemplate) -> int | None:
        """The token with which the template ends an answer."""
        ending = self.tokenizer.encode(template.after_answer(), add_special_tokens=False).ids
        return next((token for token in ending if token in self.tokenizer.get_added_tokens_decoder()), None)

    def encode(self, documents: Sequence[Document]) -> list[list[Example]]:
        """The uncut examples of each document. A chat may give several."""
        template = self.template_for(documents[0])
        examples = []
        for document in documents:
            assert not isinstance(document, str)
            if isinstance(document, Instruction):
                document = document.as_chat() if template else document.as_completion()
            if isinstance(document, Completion):
                examples.append([self.completion(document, [self.end])])
            else:
                assert template
                examples.append(list(map(self._chat, template.render(document))))
        return examples

    def completion(self, document: Completion, ending: list[int]) -> Example:
        prompt = self.tokenizer.encode(document.prompt).ids
        response = [*self.tokenizer.encode(document.response, add_special_tokens=False).ids, *ending]
        return Example([*prompt, *response], [False] * len(prompt) + [True] * len(response), True)

    def _chat(self, rendered: Rendered) -> Example:
        encoded = self.tokenizer.encode(rendered.text, add_special_tokens=False)
        tokens, spans = np.reshape(encoded.offsets, (-1, 1, 2)), np.reshape(rendered.learnt, (-1, 2))
        overlaps = (tokens[..., 0] < spans[:, 1]) & (tokens[..., 1] > spans[:, 0])
        return Example(encoded.ids, (overlaps.sum(axis=1) > 0).tolist(), False)


_encoder = functools.lru_cache(maxsize=2)(Encoder)


def encoder_of(loaded: tokenising.Loaded, setting: str) -> Encoder:
    """The encoder for a `chat_template` setting. The same inputs give one object, so it can key a cache."""
    if setting in TEMPLATE_WORDS:
        return _encoder(loaded, loaded.chat_template if setting == "auto" else None)
    if not Path(setting).is_file():
        cause = f"the chat template {setting} does not exist"
        raise InputError(Problem(cause, "Give a Jinja file, `auto` or `none`.", _KEY, kind="absent"))
    return _encoder(loaded, read_text(Path(setting)))


def write_examples(folder: Path, examples: list[list[Example]], length: int) -> list[int]:
    """Stores each document's examples, cut to `length`, and returns how many of them are left with a label.

    Raises InputError if none is.
    """
    cut = ([example.cut(length) for example in own] for own in examples)
    kept = [[example.shifted() for example in own if example.has_label] for own in cut]
    if not any(kept):
        raise InputError(no_answer(folder.name, length))
    write_labelled(folder, [example for own in kept for example in own])
    return list(map(len, kept))


def no_answer(split: str, length: int) -> Problem:
    cause = f"no answer of the {split} split begins within params.max_length, {length} tokens"
    return Problem(cause, "Raise it.", ("params", "max_length"))
