"""`process_reward` as the driver sees it: checks and tokenising."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from sweeps.core.errors import InputError, Problem

from ...data import tokenising
from ...data.batches import IGNORED
from ...data.files import digest
from ...data.sequences import Labelled, write_labelled
from ...params import TRAINING_METRICS
from ..base import GENERATED, UNKNOWN, TrainingTask
from ..language import GENERATED_NOTE
from .solutions import RewardParams, Solution, read_splits, unread_columns


class ProcessReward(TrainingTask[RewardParams]):
    name = "process_reward"
    params = RewardParams
    metrics = ("accuracy", "eval_loss", *TRAINING_METRICS)
    is_classifier = False
    token_settings = {"split", "encoding", "eval_examples", "placeholder", "reward_tokens"}

    def data_problems(self, params: RewardParams) -> Iterator[Problem]:
        if params.data == GENERATED:
            yield GENERATED_NOTE
        if params.data != UNKNOWN:
            read_splits(params)
            yield from params.split_notices()
            yield from unread_columns(params)

    def read(self, params: RewardParams, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        files = params.data_files()
        return {f"the {key}": digest(Path(path)) for key, path in files.items() if path != GENERATED}, {}

    def tokenise(
        self, params: RewardParams, cache: Path, tokenizer_folder: Path | None, into: Path
    ) -> dict[str, Any]:
        tokenizer = tokenising.for_language_model(tokenizer_folder, params.lowercase).tokenizer
        tokenizer.save(str(into / "tokenizer.json"))
        rewards = [tokenizer.encode(reward, add_special_tokens=False).ids for reward in params.reward_tokens]
        if any(len(ids) != 1 for ids in rewards) or len({ids[0] for ids in rewards}) < len(rewards):
            cause = f"the reward tokens must be single and distinct, but they have the ids {rewards}"
            raise InputError(Problem(cause, "Choose others.", ("params", "reward_tokens")))
        for name, solutions in read_splits(params).items():
            examples = [_labelled(tokenizer, solution, params) for solution in solutions]
            examples = [example for example in examples if max(example[1]) != IGNORED]
            if not examples:
                cause = (
                    f"no step of the {name} split ends within params.max_length, {params.max_length} tokens"
                )
                raise InputError(Problem(cause, "Raise it.", ("params", "max_length")))
            write_labelled(into / name, examples[: params.eval_examples] if name == "dev" else examples)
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
