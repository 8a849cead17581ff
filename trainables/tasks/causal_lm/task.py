"""`causal_lm` as the driver sees it: parameters, checks and tokenising."""

import functools
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import Target, Unit, misfit_problem
from sweeps.core.validation import Count, Natural
from sweeps.own.search_spaces import stable_hash

from ...backends import generation_misfits
from ...data import tokenising
from ...data.chat_template import ChatTemplate
from ...data.files import Stamp, digest, stamp
from ...data.indexed import indexed_files, read_index
from ...data.sequences import window_starts
from ...data.splits import DATA_PATHS
from ...data.tables import Row
from ...models import sources
from ...models.architecture import WITHOUT_KV_CACHE
from ...params import TRAINING_METRICS
from ...user_metric import write_rows
from ..base import FEW_ROWS, GENERATED, UNKNOWN, TrainingTask
from ..language import GENERATED_NOTE, Corpus, LanguageParams, dev_for_metric, existing, split_fingerprint
from .documents import (
    Columns,
    Completion,
    Document,
    generated_documents,
    last_exchange,
    read_corpus,
    texts_of,
)
from .examples import TEMPLATE_WORDS, Encoder, encoder_of, write_examples
from .preview import preview
from .questions import write_questions

GENERATED_CHATS = "generated_chats"

_BENCHMARKS = ("wikitext", "lambada")
_SOURCES = ("data", *_BENCHMARKS)
_PER_BYTE = {
    **dict.fromkeys(("eval_loss", "perplexity", "loss"), "eval_loss_per_byte"),
    "wikitext_perplexity": "wikitext_loss_per_byte",
}
"""For each metric that is per token, the one that compares across tokenizers."""

EXACT_MATCH = "exact_match"
MEASURED_METRICS = (
    *("eval_loss", "perplexity", "eval_loss_per_byte"),
    *("wikitext_perplexity", "wikitext_loss_per_byte", "lambada_accuracy", *TRAINING_METRICS),
)
"""Those that need no generation."""


class LmParams(LanguageParams):
    columns: Columns = Columns()
    """Which columns of a table to read."""
    chat_template: Annotated[str, Field(min_length=1)] = "auto"
    """`auto` is the tokenizer's. `none` leaves instructions as plain text. Or else a Jinja file."""
    wikitext: str | None = None
    """A text file for `wikitext_perplexity`, or `generated`."""
    eval_stride: Count | None = None
    """How far apart the windows on that text start. By default half of `max_length`."""
    lambada: str | None = None
    """A file of passages for `lambada_accuracy`, or `generated`."""
    prompts: list[str] = []
    """Texts to continue or answer at the step that gives the score, into the artifact `samples.json`."""
    sample_tokens: Natural = 20
    """The most tokens that each is continued by."""
    max_new_tokens: Count | None = None
    """The most tokens of an answer to a dev prompt. By default twice those of the longest reference."""

    def generates_for(self, metrics: Collection[str]) -> bool:
        """Whether a trial answers the dev prompts, given the `metrics` that its objective names."""
        return bool(self.metrics) or EXACT_MATCH in metrics


class CausalLm(TrainingTask[LmParams]):
    name = "causal_lm"
    params = LmParams
    is_classifier = False
    paths = (*DATA_PATHS, *_BENCHMARKS)
    token_settings = {"split", "columns", "encoding", "eval_examples", "metrics", *_SOURCES}

    def measured_metrics(self, params: LmParams) -> tuple[str, ...]:
        return MEASURED_METRICS

    def prediction_metrics(self, params: LmParams) -> tuple[str, ...]:
        return (EXACT_MATCH,)

    def unit(self, params: LmParams, metric: str) -> Unit | None:
        """A loss is a mean over tokens. Data that has been tokenised beforehand is alike for all trials."""
        if metric not in _PER_BYTE or (metric != "wikitext_perplexity" and _is_indexed(params)):
            return None
        source = sources.tokenizer_source(params)
        folder = sources.known_tokenizer(source) if source else None
        if source and not folder:
            return None
        return Unit(
            sources.vocabulary_hash(folder) if folder else "", source or "a fresh model", _PER_BYTE[metric]
        )

    def is_path(self, name: str, value: str, folder: Path) -> bool:
        if name == "chat_template":
            return value not in TEMPLATE_WORDS
        if (name, value) == ("data", GENERATED_CHATS):
            return (folder / value).exists()
        return super().is_path(name, value, folder)

    def data_problems(self, params: LmParams, target: Target) -> Iterator[Problem]:
        if GENERATED in _given(params).values() or params.data == GENERATED_CHATS:
            yield GENERATED_NOTE
        if params.eval_stride and params.eval_stride > params.max_length:
            cause = "params.eval_stride is above max_length, so tokens would be left out"
            yield Problem(cause, f"Use at most {params.max_length}.", ("params", "eval_stride"))
        if params.vocab_file:
            yield Problem(
                "params.vocab_file is for classifiers", "Use `tokenizer`.", ("params", "vocab_file")
            )
        for source in _given(params):
            try:
                if source == "data":
                    yield from _data_notices(params)
                    yield from self._generation_problems(params, target)
                else:
                    texts_of(_benchmark(params, source))
            except InputError as error:
                yield from error.problems

    def _generation_problems(self, params: LmParams, target: Target) -> Iterator[Problem]:
        if "eval_loss_per_byte" in target.metrics and _is_indexed(params):
            cause = "eval_loss_per_byte needs the text, and the data has only tokens"
            yield Problem(cause, "Use eval_loss.", ("objective",))
        if not params.generates_for(target.metrics):
            return
        _questions(params)
        yield from map(misfit_problem, generation_misfits(target.layout))
        if (model := self._architecture(params)) and model.family in WITHOUT_KV_CACHE:
            cause = f"answers are generated with a key-value cache, which a `{model.family}` model lacks"
            yield Problem(cause, "Rank by eval_loss, without params.metrics.", ("params", "model"))

    def example_predictions(self, params: LmParams) -> tuple[list[Any], list[Row]]:
        """Every other answer breaks off, as one of a model may."""
        dev = _questions(params)
        answers = [last_exchange(one)[1] for one in dev.documents[:FEW_ROWS] if not isinstance(one, str)]
        cut = [text[: (len(text) + 1) // 2] if place % 2 else text for place, text in enumerate(answers)]
        return cut, list(dev.rows[:FEW_ROWS])

    def read(self, params: LmParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        fingerprint = {
            f"the file of params.{source}": "".join(map(digest, indexed_files(path) or [Path(path)]))
            for source, path in (params.data_files() | _given(params, _BENCHMARKS)).items()
            if path not in (GENERATED, GENERATED_CHATS)
        }
        if labelled := _labelled_splits(params):
            encoder = _encoder(params, sources.fetch_tokenizer(params))
            if template := _template(encoder, labelled):
                fingerprint["the chat template"] = stable_hash(vars(template))
            if columns := [name for corpus in labelled.values() for name in corpus.context_columns]:
                fingerprint["the columns in the prompts"] = stable_hash(columns)
        return fingerprint | split_fingerprint(_splits(params)), {}

    def scored_on(self, params: LmParams, metric: str, data: dict[str, str], tokens: Path) -> dict[str, str]:
        """What two scores must share. For a mean over tokens, that includes the tokenizer."""
        per_token = {"tokenizer": digest(tokens / "tokenizer.json")} if metric in _PER_BYTE else {}
        if metric in MEASURED_METRICS and (name := metric.partition("_")[0]) in _BENCHMARKS:
            benchmark = stable_hash([data.get(f"the file of params.{name}"), params.eval_examples])
            return {f"{name} data": benchmark} | per_token
        return super().scored_on(params, metric, data, tokens) | per_token

    def count_examples(self, params: LmParams, inputs: dict[str, Any]) -> int:
        if stream := inputs["streams"].get("train"):
            return len(window_starts(stream["stop"] - stream["start"], params.max_length, params.max_length))
        return super().count_examples(params, inputs)

    def tokenise(
        self, params: LmParams, cache: Path, tokenizer_folder: Path | None, into: Path
    ) -> dict[str, Any]:
        """Writes each split: a folder of labelled examples, or one of the `streams` that ranks cut up."""
        encoder = _encoder(params, tokenizer_folder)
        tokenizer, end, labelled = encoder.tokenizer, encoder.end, _labelled_splits(params)
        tokenizer.save(str(into / "tokenizer.json"))
        vocab_size = tokenising.vocab_size(tokenizer)
        streams: dict[str, dict[str, Any]] = {}

        def write_stream(name: str, corpus: Corpus[Document]) -> None:
            texts = texts_of(corpus)
            if corpus.is_table or corpus.path == GENERATED:
                tokens = [token for one in tokenizer.encode_batch(texts) for token in (*one.ids, end)]
            else:  # the lines of a text file are one text
                tokens = tokenizer.encode("".join(texts)).ids
            np.array(tokens, np.int32).tofile(into / f"{name}.bin")
            streams[name] = {"file": f"{name}.bin", "dtype": "int32", "start": 0, "stop": len(tokens)}

        for name, corpus in _splits(params).items():
            if files := indexed_files(corpus.path):
                index, part = read_index(*files), corpus.documents
                start, stop = int(index.offsets[part[0]]), int(index.offsets[part[-1] + 1])
                streams[name] = {"file": str(files[0]), "dtype": index.dtype, "start": start, "stop": stop}
                vocab_size = max(vocab_size, _highest_token(files[0], stamp(files[0]), index.dtype) + 1)
            elif name not in labelled:
                write_stream(name, corpus)
            else:
                own = corpus.documents[: params.eval_examples if name == "dev" else None]
                counts = write_examples(into / name, encoder.encode(own), params.max_length)
                if name == "dev":
                    write_questions(into, encoder, own, counts)
                    write_rows(into, corpus.rows[: len(own)] if params.metrics else ())
        if params.wikitext:
            write_stream("wikitext", _benchmark(params, "wikitext"))
        if params.lambada:
            texts = texts_of(_benchmark(params, "lambada"))
            passages = [text.strip() for text in texts if " " in text.strip()]
            last_words = [
                [encoder.completion(Completion(text[: text.rindex(" ")], text[text.rindex(" ") :]), [])]
                for text in passages[: params.eval_examples]
            ]
            write_examples(into / "lambada", last_words, params.max_length)
        for name, stream in streams.items():
            if stream["stop"] - stream["start"] < 2:
                cause = f"the {name} text has fewer than two tokens"
                raise InputError(Problem(cause, "Give it more weight, or more data.", ("params", "split")))
        if template := _template(encoder, labelled):
            template.save(into)
        stop_id = encoder.end_of_turn(template) if template else end
        return {"vocab_size": vocab_size, "streams": streams, "stop_id": stop_id}


def _encoder(params: LmParams, tokenizer_folder: Path | None) -> Encoder:
    return encoder_of(tokenising.for_language_model(tokenizer_folder, params.lowercase), params.chat_template)


def _given(params: LmParams, sources: tuple[str, ...] = _SOURCES) -> dict[str, Any]:
    return {source: path for source in sources if (path := getattr(params, source)) not in (None, UNKNOWN)}


def _splits(params: LmParams) -> dict[str, Corpus[Any]]:
    """The documents of Megatron's data are the numbers of its sequences."""

    def read(path: str) -> Corpus[Any]:
        if path in (GENERATED, GENERATED_CHATS):
            return generated_documents(400, seed=0, as_chats=path == GENERATED_CHATS)
        if files := indexed_files(path):
            return Corpus(path, range(len(read_index(*files).offsets) - 1))
        return read_corpus(existing(path, "data"), params.columns, params.encoding)

    return params.splits(read)


def _is_indexed(params: LmParams) -> bool:
    data = params.data
    return bool(indexed_files(data if isinstance(data, str) else data.dev or data.train))


@functools.lru_cache(maxsize=2)
def _highest_token(file: Path, stamp: Stamp, dtype: str) -> int:
    return int(np.memmap(file, dtype, "r").max())


def _benchmark(params: LmParams, source: str) -> Corpus[Document]:
    path = getattr(params, source)
    if path == GENERATED:
        return generated_documents(8, seed=_SOURCES.index(source))
    return read_corpus(existing(path, source), Columns(), params.encoding)


def _labelled_splits(params: LmParams) -> dict[str, Corpus[Document]]:
    """Those of which only responses are learnt."""
    return {name: one for name, one in _splits(params).items() if not isinstance(one.documents[0], str | int)}


def _questions(params: LmParams) -> Corpus[Document]:
    """The dev split, which must have prompts to answer. Raises InputError."""
    dev = dev_for_metric(_splits(params))
    if "dev" not in _labelled_splits(params):
        metric = "params.metrics" if params.metrics else EXACT_MATCH
        cause = f"{metric} scores answers, and the dev data is plain text"
        fix = "Give chats, instructions, or prompts with their responses. Or rank by eval_loss."
        raise InputError(Problem(cause, fix, ("params", "data")))
    return dev


def _template(encoder: Encoder, labelled: dict[str, Corpus[Document]]) -> ChatTemplate | None:
    templates = (encoder.template_for(corpus.documents[0]) for corpus in labelled.values())
    return next(filter(None, templates), None)


def _data_notices(params: LmParams) -> Iterator[Problem]:
    """A tokenizer that is yet to be downloaded leaves only the sizes to show."""
    splits = _splits(params)
    if params.data != GENERATED and not (params.folds or params.evaluate_on):
        sizes = " and ".join(f"{len(corpus.documents)} for {name}" for name, corpus in splits.items())
        yield Problem(f"Of the data's documents, there are {sizes}", kind="notice")
    yield from params.split_notes(splits)
    source = sources.tokenizer_source(params)
    folder = sources.known_tokenizer(source) if source else None
    if (labelled := _labelled_splits(params)) and (folder or not source):
        yield from preview(_encoder(params, folder), labelled, params.max_length)
