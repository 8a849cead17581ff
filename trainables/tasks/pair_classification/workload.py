"""`pair_classification` on a rank: its batches, loss, evaluation and predictions."""

import contextlib
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from search_spaces.layouts import Layout
from sweeps.trial import Trial

from ...backends.deepspeed_engine import DeepSpeedEngine
from ...backends.engine import Engine, MicroBatch
from ...data.batches import Share, evaluation_shares
from ...data.sequences import Array, Sequences
from ...loop import Loop, Workload
from ...models.classifiers import build_classifier
from .metrics import classification_metrics
from .params import PairParams


def train(trial: Trial, params: PairParams, inputs: dict[str, Any]) -> None:
    engine = DeepSpeedEngine(build_classifier(params, inputs), params, Layout(**trial.layout))
    with contextlib.closing(engine):
        Loop(trial, params, engine, PairWorkload(trial, params, inputs, engine)).run()


@functools.lru_cache(maxsize=6)
def _split(folder: Path) -> tuple[Sequences, list[Any]]:
    """The examples, and their classes or, in the test split, their ids."""
    return Sequences(folder), json.loads((folder / "rows.json").read_bytes())


class PairWorkload(Workload):
    def __init__(self, trial: Trial, params: PairParams, inputs: dict[str, Any], engine: Engine) -> None:
        self._trial, self._params, self._inputs, self._engine = trial, params, inputs, engine
        self._folder = Path(inputs["tokens"])
        self._train, classes = _split(self._folder / "train")
        self._classes = np.array(classes)
        self.lengths = self._train.lengths

    def passes(self, own: Sequence[Share], batch: Array) -> list[MicroBatch]:
        def micro_batch(share: Share) -> MicroBatch:
            classes = self._tensor(self._classes[share.indices])
            weight = 0.0 if share.is_filler else 1 / len(batch)
            return MicroBatch(
                self._model_inputs(self._train, share.indices),
                lambda logits: (
                    torch.nn.functional.cross_entropy(logits.float(), classes, reduction="sum") * weight
                ),
            )

        return [micro_batch(share) for share in own]

    def evaluate(self) -> dict[str, float]:
        sequences, classes = _split(self._folder / "dev")
        return classification_metrics(self._logits(sequences), np.array(classes), self._inputs["positive"])

    def write_outputs(self, folder: Path) -> None:
        """The test predictions, in CLUE's submission form."""
        if not (self._folder / "test").exists():
            return
        sequences, ids = _split(self._folder / "test")
        labels = [self._inputs["labels"][index] for index in self._logits(sequences).argmax(axis=1)]
        if self._trial.rank == 0:
            rows = ({"id": row_id, "label": label} for row_id, label in zip(ids, labels, strict=True))
            draft = folder / ".predictions.new"
            draft.write_text(
                "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), encoding="utf-8"
            )
            draft.replace(folder / self._inputs["predictions"])

    def _logits(self, sequences: Sequences) -> Array:
        """For every example, in order, on every rank."""
        engine, size = self._engine, self._params.eval_batch_size
        own = []
        for share in evaluation_shares(sequences.lengths, size, engine.replica, self._trial.layout["data"]):
            logits = engine.logits(self._model_inputs(sequences, share.indices))
            if not share.is_filler:
                own.append((share.indices, logits.float().cpu().numpy()))
        indices, parts = zip(*(part for replica in engine.gather(own) for part in replica), strict=True)
        ordered: Array = np.concatenate(parts)[np.argsort(np.concatenate(indices))]
        return ordered

    def _model_inputs(self, sequences: Sequences, indices: Array) -> dict[str, torch.Tensor]:
        arrays = {
            "input_ids": sequences.padded("tokens", indices, self._inputs["pad_id"]),
            "attention_mask": sequences.mask(indices).astype(np.int64),
        }
        if self._inputs["has_segments"]:
            arrays["token_type_ids"] = sequences.padded("segments", indices, 0)
        return {name: self._tensor(array) for name, array in arrays.items()}

    def _tensor(self, array: Array) -> torch.Tensor:
        return torch.from_numpy(array).to(self._engine.device)
