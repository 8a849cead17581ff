"""Answers the dev prompts of `causal_lm` on a rank, and compares the answers with their references."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ...backends.engine import Engine
from ...backends.generation import Continuation
from ...data.batches import Array
from ...models.architecture import Architecture
from ...models.export import stop_ids
from .questions import Question, read_questions
from .task import LmParams

_NO_TOKEN = -1
_PASSES_IN_A_BATCH = 4
"""A cached token takes far less memory than one in training, so a batch has the rows of so many passes."""


class Answerer:
    """Generates greedily. Answers travel as rows of token ids, which are filled up to one length."""

    def __init__(
        self, params: LmParams, inputs: dict[str, Any], engine: Engine, tokenizer: Tokenizer
    ) -> None:
        self.questions = read_questions(Path(inputs["tokens"]))
        self._engine, self._tokenizer, self._stops = engine, tokenizer, stop_ids(inputs)
        self._size = params.eval_batch_size or _PASSES_IN_A_BATCH * params.pass_size(engine.layout)
        self._most_tokens = params.max_new_tokens or min(
            params.max_length, 2 * max(one.answer_tokens for one in self.questions)
        )
        model = Architecture.of(inputs["config"])
        self._positions = None if model.is_llama_like else model.positions

    def answer(self, rows: Array) -> Array:
        wanted = [self._continuation(self.questions[row]) for row in rows]
        answers = self._engine.generate(wanted, self._stops, self._size)
        table = np.full((len(rows), max(map(len, answers)) + 1), _NO_TOKEN)
        for row, tokens in zip(table, answers, strict=True):
            row[: len(tokens)] = tokens
        return table

    def _continuation(self, question: Question) -> Continuation:
        """A model with a table of positions loses the start of a prompt that leaves its answer no room."""
        if self._positions is None:
            return Continuation(question.prompt, self._most_tokens)
        prompt = question.prompt[-max(self._positions + 1 - question.answer_tokens, self._positions // 2) :]
        return Continuation(prompt, min(self._most_tokens, self._positions + 1 - len(prompt)))

    def texts(self, answers: Array) -> list[str]:
        texts: list[str] = self._tokenizer.decode_batch(
            [own[own >= 0].astype(int).tolist() for own in answers]
        )
        return texts

    def exact_match(self, answers: Array, rows: Array) -> float:
        """The share that equal their reference, but for spaces at the ends and what the tokenizer ignores."""
        pairs = zip(self.texts(answers), (self.questions[row].reference for row in rows), strict=True)
        return float(np.mean([self._plain(text) == self._plain(reference) for text, reference in pairs]))

    def _plain(self, text: str) -> str:
        normalizer = self._tokenizer.normalizer
        return normalizer.normalize_str(text.strip()) if normalizer else text.strip()

    def listing(self, answers: Array, rows: Array) -> str:
        """The text of `answers.json`."""
        listed = [
            {
                "row": row,
                "prompt": self.questions[row].shown,
                "reference": self.questions[row].reference,
                "text": text,
            }
            for row, text in sorted(zip(rows.tolist(), self.texts(answers), strict=True))
        ]
        return json.dumps(listed, ensure_ascii=False, indent=1)
