"""Renders chats with a Hugging Face chat template, and finds the assistant's turns in the text."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sweeps.core.errors import InputError, Problem

from .chats import Chat, Message

Span = tuple[int, int]

PLAIN_TEMPLATE = (
    "{% for message in messages %}"
    "{{ message.role | capitalize ~ ':\\n' ~ message.content ~ eos_token ~ '\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ 'Assistant:\\n' }}{% endif %}"
)
"""For a tokenizer that has none."""

_FILE = "chat.json"
_PROBE = "\ue000"
"""A private character, which stands for an answer and differs from each at its start."""


@dataclass(frozen=True)
class Rendered:
    text: str
    learnt: list[Span]


@dataclass(frozen=True)
class ChatTemplate:
    """A Jinja chat template, with the special tokens that it may name."""

    source: str
    special_tokens: dict[str, str]
    """Variables such as `eos_token`."""

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(json.dumps(vars(self)))

    @classmethod
    def saved_in(cls, folder: Path) -> "ChatTemplate | None":
        return cls(**json.loads((folder / _FILE).read_bytes())) if (folder / _FILE).is_file() else None

    def render(self, chat: Chat) -> list[Rendered]:
        """The chat as one text, or as several where the template rewrites a turn once another follows it.

        Qwen3's drops the reasoning of earlier turns, for one. Each answer is thus learnt after the text that
        the model will be given in use. Raises InputError.
        """
        self._require_tool_support(chat)
        answers = sum(message["role"] == "assistant" for message in chat.messages)
        if re.search(r"{%-?\s*generation\s*-?%}", self.source) and len(chat.learnt) == answers:
            return [self._apply(chat, chat.messages, return_assistant_tokens_mask=True)]
        texts: list[Rendered] = []
        for turn in chat.learnt:
            text = self._apply(chat, chat.messages[: turn + 1]).text
            earlier = texts.pop().learnt if texts and text.startswith(texts[-1].text) else []
            texts.append(Rendered(text, [*earlier, (self._answer_start(chat, turn, text), len(text))]))
        return texts

    def prompt(self, request: str) -> str:
        """The text after which the model answers a user's `request`."""
        chat = _probe_chat(request)
        return self._apply(chat, chat.messages[:1], add_generation_prompt=True).text

    def last_answer(self, chat: Chat) -> tuple[str, str]:
        """The text after which the model gives the chat's last learnt answer, and that without its ending."""
        turn = chat.learnt[-1]
        prompt = self._apply(chat, chat.messages[:turn], add_generation_prompt=True).text
        text = self._apply(chat, chat.messages[: turn + 1]).text
        if text.startswith(prompt):
            return prompt, text.removeprefix(prompt).removesuffix(self.after_answer())
        return prompt, chat.messages[turn]["content"]

    def after_answer(self) -> str:
        """What it writes to end a turn of the assistant."""
        chat = _probe_chat("?")
        _, found, ending = self._apply(chat, chat.messages).text.rpartition(_PROBE)
        if not found:
            cause = "the chat template does not write the assistant's turn"
            raise InputError(Problem(cause, "Give another.", ("params", "chat_template")))
        return ending

    def _answer_start(self, chat: Chat, turn: int, text: str) -> int:
        before = chat.messages[:turn]
        prompt = self._apply(chat, before, add_generation_prompt=True).text
        if text.startswith(prompt):
            return len(prompt)
        other = self._apply(chat, [*before, {"role": "assistant", "content": _PROBE}]).text
        return len(os.path.commonprefix([text, other]))  # noqa: RUF071 - texts, not paths

    def _require_tool_support(self, chat: Chat) -> None:
        has_calls = any(message.get("tool_calls") for message in chat.messages)
        for name, is_used in (("tools", chat.tools), ("tool_calls", has_calls)):
            if is_used and name not in self.source:
                cause = f"this chat has `{name}`, which the chat template would leave out"
                raise InputError(
                    Problem(cause, "Give one that has them: `chat_template: FILE`.", place=chat.place)
                )

    def _apply(self, chat: Chat, messages: list[Message], **options: Any) -> Rendered:
        from transformers.utils.chat_template_utils import render_jinja_template

        try:
            (text,), spans = render_jinja_template(
                [messages], chat.tools, chat_template=self.source, **options, **self.special_tokens
            )
        except Exception as error:  # a template is a program, and may raise anything
            cause = f"the chat template fails: {str(error).rstrip('.')}"
            fix = "Mend the chat, or give another template with `chat_template: FILE`."
            raise InputError(Problem(cause, fix, ("params", "chat_template"), chat.place)) from None
        return Rendered(text, spans[0] if spans else [])


def _probe_chat(request: str) -> Chat:
    return Chat("", [{"role": "user", "content": request}, {"role": "assistant", "content": _PROBE}], [1])
