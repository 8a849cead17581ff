"""`causal_lm` on a rank: its examples, perplexities and samples."""

import functools
import itertools
import json

import numpy as np
import torch
from tokenizers import Tokenizer

from ...data.batches import IGNORED, Array
from ...data.chat_template import ChatTemplate
from ...data.sequences import LabelledExamples, Windows
from ...models.export import stop_ids
from ...workload import Examples, Workload, per_label
from .task import LmParams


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

    def dev_metrics(self, table: Array, rows: Array) -> dict[str, float]:
        loss = per_label(table)[0]
        return {"eval_loss": loss, "perplexity": _exp(loss)}

    def other_metrics(self) -> dict[str, float]:
        metrics = {}
        stride = self.params.eval_stride or self.params.max_length // 2
        if (text := self._split("wikitext", stride)) is not None:
            metrics["wikitext_perplexity"] = _exp(per_label(self.tally(text))[0])
        if (passages := self._split("lambada")) is not None:
            _, right, labels = self.tally(passages).T
            metrics["lambada_accuracy"] = float(np.floor(right / labels).mean())  # every token of the word
        return metrics

    def write_outputs(self) -> None:
        """Continues the prompts greedily. A pipeline has no key-value cache, so each token is a pass."""
        params = self.params
        if not params.prompts:
            return
        tokenizer = Tokenizer.from_file(str(self.tokens / "tokenizer.json"))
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


def _exp(loss: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(loss))


WORKLOAD = LmWorkload
