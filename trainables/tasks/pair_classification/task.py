"""`pair_classification` as the driver sees it: checks, downloads and tokenising."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from search_spaces.identity import stable_hash
from search_spaces.layouts import Layout, batch_misfits
from sweeps.errors import InputError, Problem, suggest
from sweeps.task import Prepared, Task, misfit_problem
from sweeps.trial import Trial

from ...data import tokenising
from ...data.downloads import AFQMC
from ...data.files import digest
from ...data.sequences import building, write_sequences
from ...models import sources
from ...params import TRAINING_METRICS, ModelSizes
from .examples import Examples, find_files, label_text, read_examples
from .generated import write_generated
from .params import PairParams

REVISION = "1"
"""Raise it when a change to the code changes results, so that finished trials are not reused unasked."""

_UNKNOWN = "?"

_GENERATED = Problem(
    "This sweep runs on generated data, not on AFQMC, so its scores say nothing about the real task",
    "For the real thing: `sweep run afqmc.yaml --profile gpu`, or `--profile cpu` without a GPU.",
    kind="note",
)


class PairClassification(Task[PairParams]):
    params = PairParams
    stand_ins = {"model": _UNKNOWN, "data": _UNKNOWN}
    metrics = ("accuracy", "f1", "auc", "eval_loss", *TRAINING_METRICS)
    cosmetic = frozenset({"log_interval", "eval_batch_size"})

    def is_path(self, name: str, value: str, folder: Path) -> bool:
        if name == "model":
            return sources.is_folder(value, folder)
        if name == "data" and value in ("afqmc", "generated"):
            return any((folder / value).glob("train.*"))
        return name in ("data", "data.train", "data.dev", "data.test", "vocab_file")

    def check(self, params: PairParams, layout: Layout, device: str) -> Iterator[Problem]:
        yield from map(misfit_problem, batch_misfits(layout, params.batch_size))
        if params.model != _UNKNOWN:
            yield from sources.model_problems(params, layout)
        if params.precision == "fp16" and device == "cpu":
            cause = "params.precision is fp16, which CPU ranks do not have"
            yield Problem(cause, "Use bf16, fp32 or auto.", ("params", "precision"))
        if params.vocab_file and not Path(params.vocab_file).is_file():
            cause = f"the vocabulary file {params.vocab_file} does not exist"
            yield Problem(
                cause, "Correct the path, or leave it out.", ("params", "vocab_file"), kind="absent"
            )
        if params.data == "generated":
            yield _GENERATED
        elif params.data == "afqmc":
            if not AFQMC.is_present():
                yield Problem(f"AFQMC (1.2 MB) will be downloaded into {AFQMC.folder}", kind="download")
        elif params.data != _UNKNOWN:
            try:
                _positive(params, read_examples(find_files(params.data), params.columns, params.encoding))
            except InputError as error:
                yield from error.problems

    def prepare(self, params: PairParams, layout: Layout, cache: Path) -> Prepared:
        data = params.data
        if data == "afqmc":
            AFQMC.fetch()
            data = str(AFQMC.folder)
        elif data == "generated":
            data = str(cache / "generated")
            if not Path(data).exists():
                write_generated(Path(data))
        examples = read_examples(find_files(data), params.columns, params.encoding)
        fingerprint = {"the code of pair_classification": REVISION}
        fingerprint |= {f"the {split} data": hashed for split, hashed in examples.digests.items()}
        model = None
        if not isinstance(params.model, ModelSizes):
            model = sources.fetch(params.model)
            if problems := [
                problem for problem in sources.model_problems(params, layout) if not problem.is_harmless
            ]:
                raise InputError(*problems)
            fingerprint["the model"] = sources.fingerprint(model)
        if params.vocab_file:
            fingerprint["the vocabulary"] = digest(Path(params.vocab_file))
        tokens = cache / f"tokens-{stable_hash([fingerprint, params.lowercase, params.max_length])}"
        if not tokens.exists():
            _tokenise(examples, params, model, tokens)
        inputs = _summary(tokens) | {
            "tokens": str(tokens),
            "model": model and str(model),
            "labels": examples.labels,
            "positive": _positive(params, examples),
            "predictions": f"{Path(data).name.lower() if isinstance(data, str) else 'test'}_predict.json",
        }
        return Prepared(inputs, fingerprint)

    def train(self, trial: Trial, inputs: dict[str, Any]) -> None:
        from .workload import train

        train(trial, PairParams.model_validate(trial.params), inputs)


def _positive(params: PairParams, examples: Examples) -> int:
    if params.positive_label is None:
        return len(examples.labels) - 1
    wanted, labels = (
        label_text(params.positive_label).casefold(),
        [label.casefold() for label in examples.labels],
    )
    if wanted not in labels:
        cause = f"params.positive_label is `{params.positive_label}`, which is no label of the data"
        raise InputError(Problem(cause, suggest(wanted, examples.labels), ("params", "positive_label")))
    return labels.index(wanted)


@functools.cache
def _summary(tokens: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads((tokens / "summary.json").read_bytes())
    return summary


def _tokenise(examples: Examples, params: PairParams, model: Path | None, folder: Path) -> None:
    if model and not params.vocab_file:
        tokenizer, pad_id = tokenising.pretrained(model, params.lowercase)
    else:
        lowercase = params.lowercase is not False
        texts = (text for example in examples.splits["train"].texts for text in example)
        vocabulary = (
            tokenising.read_vocabulary(Path(params.vocab_file))
            if params.vocab_file
            else tokenising.make_vocabulary(texts, lowercase)
        )
        tokenizer, pad_id = tokenising.wordpiece(vocabulary, lowercase), vocabulary.index("[PAD]")
    vocab_size = max(tokenizer.get_vocab().values()) + 1
    config = sources.read_config(model) if model else {"type_vocab_size": 2}
    if vocab_size > config.get("vocab_size", vocab_size):
        cause = (
            f"the vocabulary has {vocab_size} tokens, but the model has embeddings for {config['vocab_size']}"
        )
        raise InputError(Problem(cause, "Use the model's own vocabulary.", ("params", "vocab_file")))
    tokenizer.enable_truncation(params.max_length)
    classes = {label: index for index, label in enumerate(examples.labels)}
    with building(folder) as draft:
        for name, split in examples.splits.items():
            encoded = tokenizer.encode_batch([texts if len(texts) > 1 else texts[0] for texts in split.texts])
            fields = {"tokens": [one.ids for one in encoded], "segments": [one.type_ids for one in encoded]}
            write_sequences(draft / name, fields)
            rows = split.ids if name == "test" else [classes[label] for label in split.labels]
            (draft / name / "rows.json").write_text(json.dumps(rows))
        tokenizer.save(str(draft / "tokenizer.json"))
        summary = {
            "vocab_size": vocab_size,
            "pad_id": pad_id,
            "has_segments": config.get("type_vocab_size", 0) > 1,
        }
        (draft / "summary.json").write_text(json.dumps(summary))
