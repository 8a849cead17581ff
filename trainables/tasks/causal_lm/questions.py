"""The dev rows as questions: the prompts that a trial answers by generating, and their references."""

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ...data.chats import Chat
from .documents import Completion, Document, Instruction, last_exchange
from .examples import Encoder

_FILE = "questions.json"


@dataclass(frozen=True)
class Question:
    """One dev row."""

    shown: str
    """The request, for people to read."""
    prompt: list[int]
    reference: str
    """What a model that has learnt the row would write."""
    answer_tokens: int
    """Those of the reference, with an end token."""
    examples: list[int]
    """The row's examples in the dev split, of which a long chat may have several or none."""


def write_questions(
    tokens: Path, encoder: Encoder, documents: Sequence[Document], example_counts: Sequence[int]
) -> None:
    """Stores a question for each document in the folder of the tokenised data."""
    template, questions, first = encoder.template_for(documents[0]), [], 0
    for document, count in zip(documents, example_counts, strict=True):
        assert not isinstance(document, str)
        shown = last_exchange(document)[0]
        if isinstance(document, Instruction):
            document = document.as_chat() if template else document.as_completion()
        if isinstance(document, Chat):
            assert template
            prompt, reference = template.last_answer(document)
        else:
            prompt, reference = document.prompt, document.response
        prompt_ids = encoder.tokenizer.encode(prompt, add_special_tokens=isinstance(document, Completion)).ids
        length = len(encoder.tokenizer.encode(reference, add_special_tokens=False)) + 1
        questions.append(Question(shown, prompt_ids, reference, length, [*range(first, first + count)]))
        first += count
    (tokens / _FILE).write_text(json.dumps(list(map(asdict, questions))))


@functools.lru_cache(maxsize=2)
def read_questions(tokens: Path) -> list[Question]:
    return [Question(**one) for one in json.loads((tokens / _FILE).read_bytes())]
