"""`causal_lm` as the driver sees it: checks and tokenising."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sweeps.core.errors import InputError, Problem

from ...data import tokenising
from ...data.files import digest
from ...data.indexed import indexed_files, read_index
from ...data.token_examples import Labelled, continuation, window_starts, write_labelled
from ...params import TRAINING_METRICS
from ..base import GENERATED, UNKNOWN, TrainingTask
from ..language import GENERATED_NOTE, existing
from .documents import Document, generated_documents, is_table, read_documents
from .params import Columns, LmParams

_SOURCES = ("data", "wikitext", "lambada")


class CausalLm(TrainingTask[LmParams]):
    name = "causal_lm"
    params = LmParams
    metrics = ("eval_loss", "perplexity", "wikitext_perplexity", "lambada_accuracy", *TRAINING_METRICS)
    is_classifier = False
    paths = _SOURCES

    def data_problems(self, params: LmParams) -> Iterator[Problem]:
        if GENERATED in _given(params).values():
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
                if source != "data":
                    _documents(params, source)
                elif files := indexed_files(params.data):
                    params.split_ranges(len(read_index(*files).offsets) - 1)
                else:
                    params.split_ranges(len(_documents(params, source)))
            except InputError as error:
                yield from error.problems

    def read(self, params: LmParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        return {
            f"the file of params.{source}": "".join(map(digest, indexed_files(path) or [Path(path)]))
            for source, path in _given(params).items()
            if path != GENERATED
        }, {}

    def count_examples(self, params: LmParams, inputs: dict[str, Any]) -> int:
        if stream := inputs["streams"].get("train"):
            return len(window_starts(stream["stop"] - stream["start"], params.max_length, params.max_length))
        return super().count_examples(params, inputs)

    def token_settings(self, params: LmParams) -> list[Any]:
        own = params.model_dump(include={"split", "columns", "encoding", "eval_examples", *_SOURCES})
        return [*super().token_settings(params), own]

    def tokenise(
        self, params: LmParams, cache: Path, tokenizer_folder: Path | None, into: Path
    ) -> dict[str, Any]:
        """A split is a folder of labelled examples, or else one of the `streams`, which ranks cut up."""
        tokenizer, end = tokenising.for_language_model(tokenizer_folder, params.lowercase)
        tokenizer.save(str(into / "tokenizer.json"))
        vocab_size = tokenising.vocab_size(tokenizer)
        streams: dict[str, dict[str, Any]] = {}

        def write_stream(name: str, source: str, documents: list[Document]) -> None:
            path = getattr(params, source)
            if path == GENERATED or is_table(Path(path)):
                tokens = [
                    token
                    for one in tokenizer.encode_batch([one[0] for one in documents])
                    for token in (*one.ids, end)
                ]
            else:  # the lines of a text file are one text
                tokens = tokenizer.encode("".join(one[0] for one in documents)).ids
            np.array(tokens, np.int32).tofile(into / f"{name}.bin")
            streams[name] = {"file": f"{name}.bin", "dtype": "int32", "start": 0, "stop": len(tokens)}

        if files := indexed_files(params.data):
            index = read_index(*files)
            for name, part in params.split_ranges(len(index.offsets) - 1).items():
                start, stop = int(index.offsets[part.start]), int(index.offsets[part.stop])
                streams[name] = {"file": str(files[0]), "dtype": index.dtype, "start": start, "stop": stop}
            vocab_size = max(vocab_size, int(np.memmap(files[0], index.dtype, "r").max()) + 1)
        else:
            documents = _documents(params, "data")
            for name, part in params.split_ranges(len(documents)).items():
                own = documents[part.start : part.stop]
                if len(own[0]) == 1:
                    write_stream(name, "data", own)
                else:
                    own = own[: params.eval_examples] if name == "dev" else own
                    write_labelled(
                        into / name, [_response(tokenizer, one, [end], params.max_length) for one in own]
                    )
        if params.wikitext:
            write_stream("wikitext", "wikitext", _documents(params, "wikitext"))
        if params.lambada:
            passages = [one[0].strip() for one in _documents(params, "lambada") if " " in one[0].strip()]
            cut = (
                (text[: text.rindex(" ")], text[text.rindex(" ") :])
                for text in passages[: params.eval_examples]
            )
            write_labelled(
                into / "lambada", [_response(tokenizer, one, [], params.max_length) for one in cut]
            )
        for name, stream in streams.items():
            if stream["stop"] - stream["start"] < 2:
                cause = f"the {name} text has fewer than two tokens"
                raise InputError(Problem(cause, "Give it more weight, or more data.", ("params", "split")))
        return {"vocab_size": vocab_size, "streams": streams}


def _given(params: LmParams) -> dict[str, str]:
    return {source: path for source in _SOURCES if (path := getattr(params, source)) not in (None, UNKNOWN)}


def _documents(params: LmParams, source: str) -> list[Document]:
    path = getattr(params, source)
    if path == GENERATED:
        return generated_documents(400 if source == "data" else 8, seed=_SOURCES.index(source))
    return read_documents(
        existing(path, source), params.columns if source == "data" else Columns(), params.encoding
    )


def _response(tokenizer: Tokenizer, texts: Document, ending: list[int], length: int) -> Labelled:
    """Only the second text is predicted. When the two are too long, the first loses its start."""
    response = [*tokenizer.encode(texts[-1], add_special_tokens=False).ids, *ending][:length]
    prompt = tokenizer.encode(texts[0]).ids[len(response) - length - 1 :]
    return continuation([*prompt, *response], len(prompt))
