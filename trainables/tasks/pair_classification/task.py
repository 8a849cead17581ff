"""`pair_classification` as the driver sees it: parameters, checks, downloads and tokenising."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from sweeps.core.errors import InputError, Problem, suggest
from sweeps.core.task import Target

from ...data import tokenising
from ...data.cache import is_built
from ...data.dividing import UNUSED_WEIGHTS, Weights, folds_notice
from ...data.downloads import AFQMC
from ...data.sequences import write_sequences
from ...data.splits import Data, DataFiles, find_files
from ...data.tables import Row
from ...params import TrainingParams
from ...user_metric import write_rows
from ..base import FEW_ROWS, GENERATED, UNKNOWN, TrainingTask
from .examples import Columns, Examples, Reading, read_examples
from .generated import generated_rows, write_generated
from .labels import ProblemType, label_text

_GENERATED = Problem(
    "This sweep runs on generated data, not on AFQMC, so its scores say nothing about the real task",
    "For the real thing: `sweep run afqmc.yaml --profile gpu`, or `--profile cpu` without a GPU.",
    kind="note",
)


_METRICS = {
    "single_label": ("accuracy", "f1", "auc", "mcc", "predicted_classes"),
    "multi_label": ("accuracy", "f1", "micro_f1", "macro_f1"),
    "regression": ("pearson", "spearman", "mse"),
}


class PairParams(TrainingParams):
    data: Data
    """A file to split, `{train: FILE, dev: FILE}`, a folder with such files, `afqmc` or `generated`."""
    split: Weights = [8, 2, 0]
    """The weights of train, dev and test, which are drawn from one file with its labels in proportion."""
    problem: ProblemType = "single_label"
    """Whether a row has one class, a list of them, or a score."""
    columns: Columns = Columns()
    """Which columns of the files to read."""
    positive_label: Annotated[str, BeforeValidator(str)] | None = None
    """Of two labels, the one that F1 is about. By default the later in sorted order."""

    @property
    def reading(self) -> Reading:
        problem = self.problem if "problem" in self.model_fields_set else None
        return Reading(self.columns, self.encoding, problem, tuple(self.split), self.evaluate_on)

    def examples_in(self, data: str | DataFiles) -> Examples:
        """Raises InputError."""
        return read_examples(find_files(data, self.rows_used.needs_dev), self.reading, self.rows_used)


class PairClassification(TrainingTask[PairParams]):
    name = "pair_classification"
    params = PairParams
    is_classifier = True
    token_settings = {"problem"}
    metric_fixes = {
        name: f"Set `problem: {problem}` under `params`."
        for problem, names in reversed(_METRICS.items())
        for name in names
    }

    def prediction_metrics(self, params: PairParams) -> tuple[str, ...]:
        return _METRICS[params.problem]

    def data_problems(self, params: PairParams, target: Target) -> Iterator[Problem]:
        if not params.split[1] and params.rows_used.needs_dev:
            yield Problem("params.split gives dev no weight", "Give it some, as in 8,2.", ("params", "split"))
        elif params.data == GENERATED:
            yield _GENERATED
        elif params.data == "afqmc":
            if not AFQMC.is_present():
                yield Problem(f"AFQMC (1.2 MB) will be downloaded into {AFQMC.folder}", kind="notice")
        elif params.data != UNKNOWN:
            examples = params.examples_in(params.data)
            _positive(params, examples)
            if params.folds:
                yield folds_notice(
                    params.folds, sum(len(examples.splits[one].texts) for one in ("train", "dev"))
                )
            elif isinstance(params.data, str) and Path(params.data).is_file():
                sizes = " and ".join(f"{len(one.texts)} for {name}" for name, one in examples.splits.items())
                yield Problem(f"Of the data's rows, there are {sizes}", kind="notice")
            elif "split" in params.model_fields_set:
                yield UNUSED_WEIGHTS
            yield from examples.notes

    def example_predictions(self, params: PairParams) -> tuple[list[Any], list[Row]]:
        if params.data in (GENERATED, "afqmc"):  # they have one form
            rows = generated_rows(params.problem)["dev"][:FEW_ROWS]
        else:
            examples = params.examples_in(params.data)
            rows = examples.dev_rows[:FEW_ROWS]
            rows += [row for row in examples.varied_dev_rows if row not in rows]
        return [rows[place - place % 2]["label"] for place in range(len(rows))], rows

    def read(self, params: PairParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        examples = _examples(params, cache)
        is_folder = isinstance(params.data, str) and not Path(params.data).is_file()
        inputs = {
            "labels": examples.labels.names,
            "problem": params.problem,
            "positive": _positive(params, examples),
            "predictions": f"{Path(str(params.data)).name.lower() if is_folder else 'test'}_predict.json",
        }
        fingerprint = {f"the {split} data": hashed for split, hashed in examples.digests.items()}
        if params.metrics:
            fingerprint["the rows for params.metrics"] = examples.dev_rows_digest
            inputs["label_values"] = examples.labels.values
        return fingerprint, inputs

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
        for name, split in examples.splits.items():
            encoded = tokenizer.encode_batch(
                [(one[0], gap + one[1]) if len(one) > 1 else one[0] for one in split.texts]
            )
            fields = {"tokens": [one.ids for one in encoded], "segments": [one.type_ids for one in encoded]}
            write_sequences(into / name, fields)
            rows = examples.labels.targets(split.labels) or split.ids
            (into / name / "rows.json").write_text(json.dumps(rows))
        tokenizer.save(str(into / "tokenizer.json"))
        if params.metrics:
            write_rows(into, examples.dev_rows)
        summary: dict[str, Any] = {"vocab_size": tokenising.vocab_size(tokenizer), "pad_id": pad_id}
        if params.problem == "single_label":
            dev = examples.splits["dev"].labels
            summary["majority"] = max(Counter(dev).values()) / len(dev)
        return summary


def _examples(params: PairParams, cache: Path) -> Examples:
    data = params.data
    if data == "afqmc":
        AFQMC.fetch()
        data = str(AFQMC.folder)
    elif data == GENERATED:
        data = str(cache / f"{GENERATED}-{params.problem}")
        if not is_built(Path(data)):
            write_generated(Path(data), params.problem)
    return params.examples_in(data)


def _positive(params: PairParams, examples: Examples) -> int:
    names = examples.labels.names
    if params.positive_label is None:
        return len(names) - 1
    wanted, key = label_text(params.positive_label).casefold(), ("params", "positive_label")
    labels = [label.casefold() for label in names]
    if params.problem != "single_label":
        raise InputError(Problem(f"params.positive_label has no use in {params.problem}", "Remove it.", key))
    if wanted not in labels:
        cause = f"params.positive_label is `{params.positive_label}`, which is no label of the data"
        raise InputError(Problem(cause, suggest(wanted, names), key))
    return labels.index(wanted)
