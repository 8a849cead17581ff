"""`process_reward` as the driver sees it: checks and tokenising."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import Target

from ...data import tokenising
from ...data.batches import IGNORED
from ...data.files import digest
from ...data.sequences import Labelled, write_labelled
from ...data.tables import Row
from ...user_metric import write_rows
from ..base import FEW_ROWS, GENERATED, UNKNOWN, TrainingTask
from ..language import GENERATED_NOTE, dev_for_metric, split_fingerprint
from .solutions import RewardParams, Solution, read_splits


class ProcessReward(TrainingTask[RewardParams]):
    name = "process_reward"
    params = RewardParams
    is_classifier = False
    token_settings = {"split", "encoding", "eval_examples", "placeholder", "reward_tokens", "metrics"}

    def prediction_metrics(self, params: RewardParams) -> tuple[str, ...]:
        return ("accuracy", "mcc")

    def data_problems(self, params: RewardParams, target: Target) -> Iterator[Problem]:
        if params.data == GENERATED:
            yield GENERATED_NOTE
        if params.data != UNKNOWN:
            yield from params.split_notes(read_splits(params))

    def example_predictions(self, params: RewardParams) -> tuple[list[Any], list[Row]]:
        dev = dev_for_metric(read_splits(params))
        predictions = [
            [params.reward_tokens[verdict - place % 2] for verdict in verdicts]
            for place, (_, verdicts) in enumerate(dev.documents[:FEW_ROWS])
        ]
        return predictions, list(dev.rows[:FEW_ROWS])

    def read(self, params: RewardParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        files = params.data_files()
        fingerprint = {f"the {key}": digest(Path(path)) for key, path in files.items() if path != GENERATED}
        return fingerprint | split_fingerprint(read_splits(params)), {}

    def tokenise(
        self, params: RewardParams, cache: Path, tokenizer_folder: Path | None, into: Path
    ) -> dict[str, Any]:
        tokenizer = tokenising.for_language_model(tokenizer_folder, params.lowercase).tokenizer
        tokenizer.save(str(into / "tokenizer.json"))
        rewards = [tokenizer.encode(reward, add_special_tokens=False).ids for reward in params.reward_tokens]
        if any(len(ids) != 1 for ids in rewards) or len({ids[0] for ids in rewards}) < len(rewards):
            cause = f"the reward tokens must be single and distinct, but they have the ids {rewards}"
            raise InputError(Problem(cause, "Choose others.", ("params", "reward_tokens")))
        for name, corpus in read_splits(params).items():
            examples = [_labelled(tokenizer, solution, params) for solution in corpus.documents]
            kept = [index for index, (_, labels) in enumerate(examples) if max(labels) != IGNORED]
            if not kept:
                cause = (
                    f"no step of the {name} split ends within params.max_length, {params.max_length} tokens"
                )
                raise InputError(Problem(cause, "Raise it.", ("params", "max_length")))
            kept = kept[: params.eval_examples] if name == "dev" else kept
            write_labelled(into / name, [examples[index] for index in kept])
            if name == "dev" and params.metrics:
                write_rows(into, (corpus.rows[index] for index in kept))
        return {"vocab_size": tokenising.vocab_size(tokenizer), "rewards": [ids[0] for ids in rewards]}


def _labelled(tokenizer: Tokenizer, solution: Solution, params: RewardParams) -> Labelled:
    """Each verdict stands at its placeholder, unshifted; at the last token, if that has several."""
    text, verdicts = solution
    encoded = tokenizer.encode(text)
    ending_at = {
        end: index
        for index, (start, stop) in enumerate(encoded.offsets)
        for end in range(start + 1, stop + 1)
    }
    labels = [IGNORED] * len(encoded.ids)
    for match, verdict in zip(re.finditer(re.escape(params.placeholder), text), verdicts, strict=True):
        labels[ending_at[match.start() + len(match[0].rstrip() or match[0])]] = verdict
    return encoded.ids[: params.max_length], labels[: params.max_length]
