"""`causal_lm` on a rank: its examples, its metrics and its samples."""

import functools
import itertools
import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer

from ...data.batches import IGNORED, Array
from ...data.chat_template import ChatTemplate
from ...data.sequences import LabelledExamples, Windows
from ...models.export import stop_ids
from ...workload import Examples, Workload
from .answers import Answerer
from .task import EXACT_MATCH, MEASURED_METRICS, LmParams

_TALLIED = 4
"""The columns of a tally."""
_ANSWERS = "artifacts/answers.json"

_read_tokenizer = functools.lru_cache(maxsize=2)(Tokenizer.from_file)


class _Prompts:
    """Texts with one label each, which marks where the next token is wanted."""

    def __init__(self, texts: list[list[int]]) -> None:
        self._texts = texts
        self.lengths: Array = np.array(list(map(len, texts)))

    def arrays(self, indices: Array) -> dict[str, Array]:
        lengths = self.lengths[indices, None]
        places = np.arange(lengths.max())
        tokens = np.array([[*self._texts[index], *[0] * len(places)][: len(places)] for index in indices])
        labels = np.where(places == lengths - 1, 0, IGNORED)
        return {"input_ids": tokens, "attention_mask": (places < lengths).astype(np.int64), "labels": labels}

    def targets(self, indices: Array) -> int:
        return len(indices)


class LmWorkload(Workload[LmParams]):
    _answers: str | None = None
    """The latest, as the text of their file."""

    def _split(self, name: str, stride: int | None = None) -> Examples | None:
        if stream := self.inputs["streams"].get(name):
            tokens = np.memmap(self.tokens / stream["file"], stream["dtype"], "r")
            length, limit = self.params.max_length, None if name == "train" else self.params.eval_examples
            return Windows(tokens[stream["start"] : stream["stop"]], length, stride or length, limit)
        return LabelledExamples(self.tokens / name) if (self.tokens / name).is_dir() else None

    @functools.cached_property
    def train(self) -> Examples:
        examples = self._split("train")
        assert examples is not None
        return examples

    @functools.cached_property
    def dev(self) -> Examples | None:
        return self._split("dev")

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        return _read_tokenizer(str(self.tokens / "tokenizer.json"))

    @functools.cached_property
    def _answerer(self) -> Answerer | None:
        if not self.params.generates_for(self.trial.objective.metrics):
            return None
        return Answerer(self.params, self.inputs, self.engine, self._tokenizer)

    @property
    def dev_rows(self) -> int:
        """Where prompts are answered, it counts those, each of which may have several examples or none."""
        return len(self._answerer.questions) if self._answerer else super().dev_rows

    def measure_dev(self, rows: Array, is_for_pruning: bool = False) -> Array:
        """The columns of `_tally`, and after them any answer's tokens."""
        assert self.dev is not None
        if self._answerer is None:
            return self._tally("dev", self.dev, rows)
        own = [self._answerer.questions[row].examples for row in rows]
        table = np.zeros((len(rows), _TALLIED))
        if examples := [example for one in own for example in one]:
            places = np.repeat(np.arange(len(rows)), list(map(len, own)))
            np.add.at(table, places, self._tally("dev", self.dev, np.array(examples)))
        if is_for_pruning and {*self.trial.objective.metrics} <= {*MEASURED_METRICS}:
            return table
        began, answers = time.perf_counter(), self._answerer.answer(rows)
        if self.trial.rank == 0:
            print(f"answered {len(rows)} prompts in {time.perf_counter() - began:.1f} s")
        self._answers = self._answerer.listing(answers, rows)
        if self.trial.objective.at == "last":  # so that a trial which is pruned has its latest
            self.write_file(_ANSWERS, self._answers)
        return np.hstack([table, answers])

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        loss, per_byte = _losses(table)
        metrics = {"eval_loss": loss, "perplexity": _exp(loss)}
        metrics |= {"eval_loss_per_byte": per_byte} if table[:, _TALLIED - 1].any() else {}
        if self._answerer and table.shape[1] > _TALLIED:
            metrics[EXACT_MATCH] = self._answerer.exact_match(table[:, _TALLIED:], rows)
        return metrics

    def predictions(self, table: Array, rows: Array) -> list[Any] | None:
        return (
            self._answerer.texts(table[:, _TALLIED:])
            if self._answerer and table.shape[1] > _TALLIED
            else None
        )

    def other_metrics(self) -> dict[str, float]:
        metrics: dict[str, float] = {}
        stride = self.params.eval_stride or self.params.max_length // 2
        if (text := self._split("wikitext", stride)) is not None:
            loss, per_byte = _losses(self._tally("wikitext", text))
            metrics |= {"wikitext_perplexity": _exp(loss), "wikitext_loss_per_byte": per_byte}
        if (passages := self._split("lambada")) is not None:
            _, right, labels, _ = self._tally("lambada", passages).T
            metrics["lambada_accuracy"] = float(np.floor(right / labels).mean())  # every token of the word
        return metrics

    def _tally(self, split: str, examples: Examples, rows: Array | None = None) -> Array:
        """For each example: its summed loss, its right guesses, its labels, and the bytes of their text."""

        def count(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            counted = labels != IGNORED
            scores, wanted = logits[counted].float(), labels[counted]
            loss = torch.nn.functional.cross_entropy(scores, wanted, reduction="none")
            right = torch.where(loss.isfinite(), (scores.argmax(-1) == wanted).float(), torch.nan)
            values = torch.stack([loss, right, torch.ones_like(loss)], 1)
            return values.new_zeros(len(labels), 3).index_add_(0, counted.nonzero()[:, 0], values)

        rows = np.arange(len(examples.lengths)) if rows is None else rows
        return np.column_stack([self.measure(examples, count, rows), self._bytes(split, examples, rows)])

    def _bytes(self, split: str, examples: Examples, rows: Array) -> list[int]:
        """Of the text that each example's labels spell, without special tokens and a template's endings."""
        stream = self.inputs["streams"].get(split)
        if stream and Path(stream["file"]).is_absolute():  # Megatron's data may have another tokenizer's ids
            return [0] * len(rows)
        stop, spelt = None if stream else self.inputs["stop_id"], []
        for row in rows:
            labels = examples.arrays(np.array([row]))["labels"][0].tolist()
            answers = (own for is_learnt, own in itertools.groupby(labels, IGNORED.__ne__) if is_learnt)
            spelt.append(
                [token for own in answers for token in itertools.takewhile(lambda one: one != stop, own)]
            )
        return [len(text.encode()) for text in self._tokenizer.decode_batch(spelt)]

    def write_outputs(self) -> None:
        if self._answers:
            self.write_file(_ANSWERS, self._answers)
        self._write_samples()

    def _write_samples(self) -> None:
        """Continues `prompts` greedily, in any layout. A pipeline has no cache, so each token is a pass."""
        params, tokenizer = self.params, self._tokenizer
        if not params.prompts:
            return
        template, stops = ChatTemplate.saved_in(self.tokens), stop_ids(self.inputs)
        prompts = [
            tokenizer.encode(
                template.prompt(text) if template else text or " ", add_special_tokens=not template
            ).ids
            for text in params.prompts
        ]
        made: list[list[int]] = [[] for _ in prompts]

        def next_tokens(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return (logits.argmax(-1) * (labels != IGNORED)).sum(1, keepdim=True)

        for _ in range(params.sample_tokens):
            texts = [[*prompt, *own][-params.max_length :] for prompt, own in zip(prompts, made, strict=True)]
            for own, (token,) in zip(made, self.measure(_Prompts(texts), next_tokens), strict=True):
                own.append(int(token))
            if all(set(own) & set(stops) for own in made):
                break
        ended = [list(itertools.takewhile(lambda token: token not in stops, own)) for own in made]
        texts_made = tokenizer.decode_batch(ended, skip_special_tokens=False)
        samples = [
            {"prompt": prompt, "text": text} for prompt, text in zip(params.prompts, texts_made, strict=True)
        ]
        self.write_file("artifacts/samples.json", json.dumps(samples, ensure_ascii=False, indent=1))


def _losses(tally: Array) -> tuple[float, float]:
    """The loss for each label and for each byte, in rows of a tally. Neither is finite without a label."""
    loss, _, labels, size = tally[:, :_TALLIED].sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(loss / labels), float(loss / size)


def _exp(loss: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(loss))


WORKLOAD = LmWorkload
