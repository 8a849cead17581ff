"""What `sweep plan` shows of prompts and chats: one example as it is learnt, and how many are cut."""

import functools
import itertools
import re
from collections.abc import Iterator

from sweeps.core.errors import Problem

from ...data.chats import Chat
from ..language import Corpus
from .documents import Document
from .examples import Encoder, Example, no_answer

_SAMPLED = 1000
_SHOWN_CHARACTERS = 400
"""Of each stretch of the example."""


def preview(encoder: Encoder, splits: dict[str, Corpus[Document]], length: int) -> Iterator[Problem]:
    """The notes on each split's examples. Raises InputError for a chat that cannot be rendered."""
    for name, corpus in splits.items():
        if isinstance(corpus.documents[0], Chat) and not encoder.has_template:
            cause = "There is no chat template, so a plain one is used, and exported with the model"
            yield Problem(cause, "For another, give `chat_template: FILE`.", kind="notice")
        if (template := encoder.template_for(corpus.documents[0])) and encoder.end_of_turn(template) is None:
            cause = "The chat template ends an answer with no special token, so stopping is not learnt"
            yield Problem(cause, "Give one that does with `chat_template: FILE`.", kind="note")
        sampled, cut, unlabelled = _counts(encoder, corpus, length)
        if unlabelled == sampled:
            yield no_answer(name, length)
        elif cut:
            cause = (
                f"max_length {length} cuts {cut} of {sampled} "
                f"{'sampled ' * (sampled < len(corpus.documents))}{name} rows"
            )
            lost = f". That leaves {unlabelled} with no label, and out of the split" * bool(unlabelled)
            yield Problem(cause + lost, "Raise it to keep them whole.", kind="note")
        if name == "train":
            cause = "A training example, with what is learnt in \u27e6 \u27e7"
            yield Problem(cause, _shown(encoder, _sample(encoder, corpus)[0][-1]), kind="notice")


@functools.lru_cache(maxsize=4)
def _sample(encoder: Encoder, corpus: Corpus[Document]) -> list[list[Example]]:
    """The examples of evenly spaced rows."""
    documents = corpus.documents
    count = min(_SAMPLED, len(documents))
    return encoder.encode([documents[len(documents) * place // count] for place in range(count)])


@functools.lru_cache(maxsize=64)
def _counts(encoder: Encoder, corpus: Corpus[Document], length: int) -> tuple[int, int, int]:
    """Of the sampled rows: all, those that are cut, and those of which that leaves no label."""
    rows = _sample(encoder, corpus)
    cut = [[example.cut(length) for example in row] for row in rows]
    changed = sum(before != after for before, after in zip(rows, cut, strict=True))
    return len(rows), changed, sum(not any(example.has_label for example in row) for row in cut)


def _shown(encoder: Encoder, example: Example) -> str:
    stretches = []
    pairs = zip(example.tokens, example.learnt, strict=True)
    for is_learnt, own in itertools.groupby(pairs, key=lambda pair: pair[1]):
        text = encoder.tokenizer.decode([token for token, _ in own], skip_special_tokens=False)
        if len(text) > _SHOWN_CHARACTERS:
            text = f"{text[: _SHOWN_CHARACTERS // 2]} \u2026 {text[-_SHOWN_CHARACTERS // 2 :]}"
        stretches.append(f"\u27e6{text}\u27e7" if is_learnt else text)
    # A terminal would obey control characters.
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], "".join(stretches))
