"""`pair_classification` as the driver sees it: parameters, checks, downloads and tokenising."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from sweeps.core.errors import InputError, Problem, suggest

from ...data import tokenising
from ...data.cache import is_built
from ...data.downloads import AFQMC
from ...data.sequences import write_sequences
from ...data.splits import Data, find_files
from ...params import TRAINING_METRICS, TrainingParams
from ..base import GENERATED, UNKNOWN, TrainingTask
from .examples import Columns, Examples, label_text, read_examples
from .generated import write_generated

_GENERATED = Problem(
    "This sweep runs on generated data, not on AFQMC, so its scores say nothing about the real task",
    "For the real thing: `sweep run afqmc.yaml --profile gpu`, or `--profile cpu` without a GPU.",
    kind="note",
)


class PairParams(TrainingParams):
    data: Data
    """`afqmc`, `generated`, a folder with train, dev and test files, or `{train: FILE, dev: FILE}`."""
    columns: Columns = Columns()
    """Which columns of the files to read."""
    positive_label: Annotated[str, BeforeValidator(str)] | None = None
    """Of two labels, the one that F1 is about. By default the later in sorted order."""


class PairClassification(TrainingTask[PairParams]):
    name = "pair_classification"
    params = PairParams
    metrics = ("accuracy", "f1", "auc", "eval_loss", "predicted_classes", *TRAINING_METRICS)
    is_classifier = True

    def data_problems(self, params: PairParams) -> Iterator[Problem]:
        if params.data == GENERATED:
            yield _GENERATED
        elif params.data == "afqmc":
            if not AFQMC.is_present():
                yield Problem(f"AFQMC (1.2 MB) will be downloaded into {AFQMC.folder}", kind="notice")
        elif params.data != UNKNOWN:
            examples = read_examples(find_files(params.data), params.columns, params.encoding)
            _positive(params, examples)
            yield from examples.notes

    def read(self, params: PairParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        examples = _examples(params, cache)
        name = Path(params.data).name.lower() if isinstance(params.data, str) else "test"
        inputs = {
            "labels": examples.labels,
            "positive": _positive(params, examples),
            "predictions": f"{name}_predict.json",
        }
        return {f"the {split} data": hashed for split, hashed in examples.digests.items()}, inputs

    def tokenise(
        self, params: PairParams, cache: Path, tokenizer_folder: Path | None, into: Path
    ) -> dict[str, Any]:
        examples = _examples(params, cache)
        if tokenizer_folder and not params.vocab_file:
            loaded = tokenising.pretrained(tokenizer_folder, params.lowercase)
            tokenizer, pad_id = loaded.tokenizer, loaded.end_of_text if loaded.pad is None else loaded.pad
        else:
            lowercase = params.lowercase is not False
            texts = (text for example in examples.splits["train"].texts for text in example)
            vocabulary = (
                tokenising.read_vocabulary(Path(params.vocab_file))
                if params.vocab_file
                else tokenising.make_vocabulary(texts, lowercase)
            )
            tokenizer, pad_id = tokenising.wordpiece(vocabulary, lowercase), vocabulary.index("[PAD]")
        tokenizer.enable_truncation(params.max_length)
        # A language model's tokenizer puts nothing between two sentences, so a line break goes there.
        gap = "" if tokenizer.num_special_tokens_to_add(True) else "\n"
        classes = {label: index for index, label in enumerate(examples.labels)}
        for name, split in examples.splits.items():
            encoded = tokenizer.encode_batch(
                [(one[0], gap + one[1]) if len(one) > 1 else one[0] for one in split.texts]
            )
            fields = {"tokens": [one.ids for one in encoded], "segments": [one.type_ids for one in encoded]}
            write_sequences(into / name, fields)
            rows = [classes[label] for label in split.labels] or split.ids
            (into / name / "rows.json").write_text(json.dumps(rows))
        tokenizer.save(str(into / "tokenizer.json"))
        dev = examples.splits["dev"].labels
        majority = max(Counter(dev).values()) / len(dev)
        return {"vocab_size": tokenising.vocab_size(tokenizer), "pad_id": pad_id, "majority": majority}


def _examples(params: PairParams, cache: Path) -> Examples:
    data = params.data
    if data == "afqmc":
        AFQMC.fetch()
        data = str(AFQMC.folder)
    elif data == GENERATED:
        data = str(cache / GENERATED)
        if not is_built(Path(data)):
            write_generated(Path(data))
    return read_examples(find_files(data), params.columns, params.encoding)


def _positive(params: PairParams, examples: Examples) -> int:
    if params.positive_label is None:
        return len(examples.labels) - 1
    wanted = label_text(params.positive_label).casefold()
    labels = [label.casefold() for label in examples.labels]
    if wanted not in labels:
        cause = f"params.positive_label is `{params.positive_label}`, which is no label of the data"
        raise InputError(Problem(cause, suggest(wanted, examples.labels), ("params", "positive_label")))
    return labels.index(wanted)
