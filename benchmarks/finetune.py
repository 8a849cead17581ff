"""A grid on a real pretrained classifier, side by side with other ways to run it over a Trainer script."""

import csv
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from huggingface_hub import snapshot_download

from . import measurements
from .race import Race, run

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_MODEL_FILES = ["config.json", "model.safetensors", "tokenizer*", "vocab.txt", "special_tokens_map.json"]
_ROWS_OF_A_CLASS, _DEV_ROWS = 8, 640
"""With these, the shell loop takes about 17 minutes on 2 cores."""


def _first_of_each_class(rows: list[list[str]]) -> Iterator[list[str]]:
    seen = Counter[str]()
    for text, label in rows:
        seen[label] += 1
        if seen[label] <= _ROWS_OF_A_CLASS:
            yield [text, label]


def _write_part(file: Path, choose: Callable[[list[list[str]]], Iterable[list[str]]]) -> None:
    """The chosen rows of Banking77's file of that name."""
    with (measurements.data / "banking77" / file.name).open(encoding="utf-8", newline="") as whole:
        header, *rows = csv.reader(whole, delimiter="\t")
    with file.open("w", encoding="utf-8", newline="") as part:
        csv.writer(part, delimiter="\t", lineterminator="\n").writerows([header, *choose(rows)])


def _write_data(folder: Path) -> None:
    _write_part(folder / "train.tsv", _first_of_each_class)
    _write_part(folder / "dev.tsv", lambda rows: random.Random(0).sample(rows, _DEV_ROWS))


def race() -> Race:
    return Race(
        name="finetune",
        task="pair_classification",
        params={
            "model": snapshot_download(_MODEL, allow_patterns=_MODEL_FILES),
            "max_length": 64,
            "eval_batch_size": 64,
            "weight_decay": 0.01,
        },
        space={"lr": [1e-4, 3e-4, 6e-4], "batch_size": [32, 16], "epochs": [3, 5, 8]},
        metric="accuracy",
        mode="max",
        write_data=_write_data,
        script="classifier_script",
        variants={"sweep without CPU kernels": {"env": {"SWEEP_CPU_KERNELS": "0"}}},
        sweeps_script=True,
    )


def main() -> None:
    if measurements.has_data("banking77"):
        run(race())
