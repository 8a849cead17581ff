"""`causal_lm` as the driver sees it: parameters, checks and tokenising."""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sweeps.core.errors import InputError, Problem
from sweeps.core.validation import Count, Natural
from sweeps.own.search_spaces import stable_hash

from ...data import tokenising
from ...data.chat_template import ChatTemplate
from ...data.files import Stamp, digest, stamp
from ...data.indexed import indexed_files, read_index
from ...data.sequences import window_starts, write_labelled
from ...data.splits import DATA_PATHS
from ...models import sources
from ...params import TRAINING_METRICS
from ..base import GENERATED, UNKNOWN, TrainingTask
from ..language import GENERATED_NOTE, LanguageParams, existing
from .documents import Columns, Completion, Corpus, generated_documents, is_table, read_corpus
from .examples import TEMPLATE_WORDS, Encoder, encoder_of, trainable
from .preview import preview

GENERATED_CHATS = "generated_chats"

_BENCHMARKS = ("wikitext", "lambada")
_SOURCES = ("data", *_BENCHMARKS)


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


class CausalLm(TrainingTask[LmParams]):
    name = "causal_lm"
    params = LmParams
    metrics = ("eval_loss", "perplexity", "wikitext_perplexity", "lambada_accuracy", *TRAINING_METRICS)
    is_classifier = False
    paths = (*DATA_PATHS, *_BENCHMARKS)
    token_settings = {"split", "columns", "encoding", "eval_examples", *_SOURCES}

    def is_path(self, name: str, value: str, folder: Path) -> bool:
        if name == "chat_template":
            return value not in TEMPLATE_WORDS
        if (name, value) == ("data", GENERATED_CHATS):
            return (folder / value).exists()
        return super().is_path(name, value, folder)

    def data_problems(self, params: LmParams) -> Iterator[Problem]:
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
                else:
                    _benchmark(params, source)
            except InputError as error:
                yield from error.problems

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
            if columns := [name for corpus, _ in labelled.values() for name in corpus.context_columns]:
                fingerprint["the columns in the prompts"] = stable_hash(columns)
        return fingerprint, {}

    def scored_on(self, params: LmParams, data: dict[str, str], tokens: Path) -> dict[str, dict[str, str]]:
        """What two scores must share. A loss is a mean over tokens, so that includes the tokenizer."""
        per_token = {"tokenizer": digest(tokens / "tokenizer.json")}
        on_dev = super().scored_on(params, data, tokens)["eval_loss"] | per_token
        wikitext, lambada = (
            {f"{name} data": stable_hash([data.get(f"the file of params.{name}"), params.eval_examples])}
            for name in _BENCHMARKS
        )
        others = {"wikitext_perplexity": wikitext | per_token, "lambada_accuracy": lambada, "loss": per_token}
        return {"eval_loss": on_dev, "perplexity": on_dev, **others}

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

        def write_stream(name: str, path: str, texts: list[str]) -> None:
            if path == GENERATED or is_table(Path(path)):
                tokens = [token for one in tokenizer.encode_batch(texts) for token in (*one.ids, end)]
            else:  # the lines of a text file are one text
                tokens = tokenizer.encode("".join(texts)).ids
            np.array(tokens, np.int32).tofile(into / f"{name}.bin")
            streams[name] = {"file": f"{name}.bin", "dtype": "int32", "start": 0, "stop": len(tokens)}

        for name, (path, part) in _splits(params).items():
            if files := indexed_files(path):
                index = read_index(*files)
                start, stop = int(index.offsets[part.start]), int(index.offsets[part.stop])
                streams[name] = {"file": str(files[0]), "dtype": index.dtype, "start": start, "stop": stop}
                vocab_size = max(vocab_size, _highest_token(files[0], stamp(files[0]), index.dtype) + 1)
            elif name not in labelled:
                write_stream(name, path, _corpus(params, path).texts[part])
            else:
                own = _corpus(params, path).documents[part][: params.eval_examples if name == "dev" else None]
                write_labelled(into / name, trainable(encoder.encode(own), params.max_length, name))
        if params.wikitext:
            write_stream("wikitext", params.wikitext, _benchmark(params, "wikitext"))
        if params.lambada:
            passages = [text.strip() for text in _benchmark(params, "lambada") if " " in text.strip()]
            last_words = [
                [encoder.completion(Completion(text[: text.rindex(" ")], text[text.rindex(" ") :]), [])]
                for text in passages[: params.eval_examples]
            ]
            write_labelled(into / "lambada", trainable(last_words, params.max_length, "lambada"))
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


def _splits(params: LmParams) -> dict[str, tuple[str, slice]]:
    def count(path: str) -> int:
        files = indexed_files(path)
        return len(read_index(*files).offsets) - 1 if files else len(_corpus(params, path).documents)

    return params.splits(count)


@functools.lru_cache(maxsize=2)
def _highest_token(file: Path, stamp: Stamp, dtype: str) -> int:
    return int(np.memmap(file, dtype, "r").max())


def _corpus(params: LmParams, path: str) -> Corpus:
    if path in (GENERATED, GENERATED_CHATS):
        return generated_documents(400, seed=0, as_chats=path == GENERATED_CHATS)
    return read_corpus(existing(path, "data"), params.columns, params.encoding)


def _benchmark(params: LmParams, source: str) -> list[str]:
    path = getattr(params, source)
    if path == GENERATED:
        return generated_documents(8, seed=_SOURCES.index(source)).texts
    return read_corpus(existing(path, source), Columns(), params.encoding).texts


def _labelled_splits(params: LmParams) -> dict[str, tuple[Corpus, slice]]:
    """Those of which only responses are learnt."""
    return {
        name: (corpus, part)
        for name, (path, part) in _splits(params).items()
        if not indexed_files(path) and not isinstance((corpus := _corpus(params, path)).documents[0], str)
    }


def _template(encoder: Encoder, labelled: dict[str, tuple[Corpus, slice]]) -> ChatTemplate | None:
    templates = (encoder.template_for(corpus.documents[0]) for corpus, _ in labelled.values())
    return next(filter(None, templates), None)


def _data_notices(params: LmParams) -> Iterator[Problem]:
    """A tokenizer that is yet to be downloaded leaves only the sizes to show."""
    splits = _splits(params)
    yield from params.split_notices()
    if params.data == GENERATED:
        return
    sizes = " and ".join(f"{part.stop - part.start} for {name}" for name, (_, part) in splits.items())
    yield Problem(f"Of the data's documents, there are {sizes}", kind="notice")
    for path in params.data_files().values():
        yield from () if indexed_files(path) else _corpus(params, path).notices
    source = sources.tokenizer_source(params)
    folder = sources.known_tokenizer(source) if source else None
    if (labelled := _labelled_splits(params)) and (folder or not source):
        yield from preview(_encoder(params, folder), labelled, params.max_length)
