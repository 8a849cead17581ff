"""Reads a chat from a row of a table, in OpenAI's `messages` form or in ShareGPT's `conversations`."""

import ast
import contextlib
import json
import re
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

Message = dict[str, Any]
"""Its `role` and `content`, and whatever else a chat template may read, such as `tool_calls`."""

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "model", "bot"), "assistant"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool", "observation"), "tool"),
}


class MalformedChat(ValueError):
    """A row that holds no usable chat. The message says why."""


@dataclass(frozen=True)
class Chat:
    place: str = field(repr=False)
    """Its file and line."""
    messages: list[Message]
    learnt: list[int]
    """The indices of the assistant's turns that the loss is on."""
    tools: list[Any] | None = None


def parse_chat(place: str, given: list[Any], turns: list[Any], system: Any, tools: Any) -> Chat:
    """Makes a chat of a row's turns. None of the `given` is learnt, nor any other with `weight: 0`."""
    messages = [_message(turn) for turn in (*given, *turns)]
    first_learnt = len(given)
    if isinstance(system, str) and system.strip() and all(one["role"] != "system" for one in messages[:1]):
        messages.insert(0, {"role": "system", "content": system})
        first_learnt += 1
    learnt = [
        index
        for index, message in enumerate(messages)
        if index >= max(1, first_learnt) and message["role"] == "assistant" and message.get("weight", 1)
    ]
    if not learnt:
        raise MalformedChat("this chat has no answer of the assistant to learn")
    chat = Chat(place, messages, learnt, listed(tools) or None)
    if re.search("[\ud800-\udfff]", json.dumps([messages, chat.tools], ensure_ascii=False, default=str)):
        raise MalformedChat("this chat holds half of a surrogate pair")
    return chat


def listed(cell: Any) -> list[Any]:
    """The list in a cell, which a CSV file holds as JSON or as pandas writes it."""
    if not cell:
        return []
    for parse in (json.loads, ast.literal_eval):
        if isinstance(cell, str):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                cell = parse(cell)
    if not isinstance(cell, list):
        raise MalformedChat("this row has something else where a list should be")
    return cell


def is_json_answer(value: Any, unless_with: Set[str]) -> bool:
    """Whether it is an object, a boolean or a list. A list of objects with any of these keys is none."""
    if isinstance(value, list):
        return not any(isinstance(one, dict) and unless_with & one.keys() for one in value)
    return isinstance(value, dict | bool)


def as_json(answer: Any) -> str:
    """The text that such an answer is learnt as."""
    return json.dumps(answer, ensure_ascii=False, default=str)


def _message(turn: Any) -> Message:
    if not isinstance(turn, dict):
        raise MalformedChat("a turn of this chat is not an object")
    rest = {key: value for key, value in turn.items() if value is not None}  # Parquet fills in nulls
    role, content = rest.pop("role", rest.pop("from", "")), rest.pop("content", rest.pop("value", ""))
    if (known := _ROLES.get(str(role).strip().lower())) is None:
        raise MalformedChat(f"a turn has the role `{role}`, which is not user, assistant, system or tool")
    if "tool_calls" in rest:
        rest["tool_calls"] = list(map(_tool_call, listed(rest["tool_calls"])))
    is_json = known in ("assistant", "tool") and content and is_json_answer(content, {"type", "text"})
    text = as_json(content) if is_json else _text(content)
    if known in ("user", "assistant") and not (text.strip() or rest.get("tool_calls")):
        raise MalformedChat(f"a turn of the {known} is empty")
    return {"role": known, "content": text, **rest}


def _text(content: Any) -> str:
    if type(content) in (str, int, float):
        return str(content)
    if isinstance(content, list) and all(
        isinstance(part, dict) and isinstance(part.get("text"), str) for part in content
    ):
        return "".join(part["text"] for part in content)
    raise MalformedChat("a turn of this chat holds something else than text")


def _tool_call(call: Any) -> Any:
    """OpenAI's form has the arguments as JSON text, which a template would quote a second time."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        function = call["function"]
        return call | {"function": function | {"arguments": json.loads(function["arguments"])}}
    return call
