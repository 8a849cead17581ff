"""What all tasks do alike on the driver: checking and fetching the model, and keeping the token cache."""

import functools
import json
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar

from sweeps.core.errors import InputError, Problem
from sweeps.core.task import Prepared, SchedulePrefix, Target, Task, misfit_problem
from sweeps.core.trial import Trial
from sweeps.own.search_spaces import batch_misfits, flatten, model_misfits, stable_hash

from ..backends import BACKENDS
from ..backends.deepspeed.config import own_config
from ..backends.megatron.support import checkpoint_folder
from ..data.cache import building, is_built
from ..data.files import digest, times_of_sampled
from ..data.sequences import Sequences
from ..data.splits import DATA_PATHS
from ..models import memory, sources
from ..models.architecture import Architecture, fresh_config
from ..params import TRAINING_METRICS, ModelSizes, TrainingParams
from ..schedule import Schedule

P = TypeVar("P", bound=TrainingParams)

_OWN_SCRIPT = (
    "Or sweep a training script for this model as it is, such as one of transformers' examples: "
    "`command: train.py --learning_rate ${lr}` in place of `trainable`."
)

UNKNOWN = "?"
"""Stands in for a required parameter that is missing or wrong."""

GENERATED = "generated"

FEW_ROWS = 8
"""`sweep plan` tries the user's metric on about so many."""


class TrainingTask(Task[P]):
    """The base of the built-in tasks. A subclass checks, reads and tokenises its own data."""

    name: str
    """Also that of its package, whose `workload` module has its `WORKLOAD`."""
    revision = "1"
    """Raise it when a change to the code changes results, so that finished trials are not reused unasked."""
    is_classifier: bool
    paths: tuple[str, ...] = DATA_PATHS
    """The task's own parameters that name files."""
    token_settings: set[str] = set()
    """The task's own parameters that `tokenise` depends on."""
    placeholders = {"model": UNKNOWN, "data": UNKNOWN}
    cosmetic = frozenset({"log_interval", "eval_batch_size", "shuffle"})

    @abstractmethod
    def data_problems(self, params: P, target: Target) -> Iterator[Problem]:
        """What is wrong with the data, or worth a note. May also raise InputError."""

    @abstractmethod
    def read(self, params: P, cache: Path) -> tuple[dict[str, str], dict[str, Any]]:
        """Fetches the data. Returns its fingerprint, and the task's own inputs for the ranks."""

    @abstractmethod
    def tokenise(self, params: P, cache: Path, tokenizer_folder: Path | None, into: Path) -> dict[str, Any]:
        """Writes the examples and `tokenizer.json`. Returns more inputs, with `vocab_size` among them."""

    def measured_metrics(self, params: P) -> tuple[str, ...]:
        return ("eval_loss", *TRAINING_METRICS)

    def count_examples(self, params: P, inputs: dict[str, Any]) -> int:
        """The number of training examples."""
        return _count(Path(inputs["tokens"], "train"))

    def smaller_passes(self, params: P, target: Target) -> Iterator[dict[str, Any]]:
        size = params.pass_size(target.layout)
        while size > 1:
            size = (size + 1) // 2
            yield {"micro_batch_size": size}

    def prefix(self, params: P) -> tuple[SchedulePrefix, bool]:
        length = params.epochs if params.steps is None else params.steps
        family = stable_hash(params.model_dump(exclude={"epochs", "steps"}) | {"steps": params.steps is None})
        decay = 0 if params.schedule == "constant" else params.decay_fraction
        has_fixed_warmup = params.warmup_steps is not None or not params.warmup_fraction
        is_shared = has_fixed_warmup and params.schedule in ("constant", "wsd")
        return SchedulePrefix(family, length * (1 - decay), length), is_shared

    def _prefix_in_steps(self, params: P, inputs: dict[str, Any]) -> SchedulePrefix | None:
        """A trial takes its last step itself, since that writes its outputs."""
        prefix, is_shared = self.prefix(params)
        if not is_shared:
            return None
        schedule = Schedule.of(params, self.count_examples(params, inputs))
        return SchedulePrefix(prefix.group, schedule.total - max(1, schedule.decay), schedule.total)

    def is_path(self, name: str, value: str, folder: Path) -> bool:
        if name in ("model", "tokenizer"):
            return sources.is_folder(value, folder)
        if value in (GENERATED, "afqmc"):
            return any((folder / value).glob("train.*"))
        return name in ("vocab_file", "checkpoint", "deepspeed", "metrics", *self.paths)

    def environment(self, target: Target) -> dict[str, str]:
        if target.device != "gpu":
            return {}
        # cuDNN's attention builds a plan for each new shape, and batches of like length have many.
        variables = {"TORCH_CUDNN_SDPA_DEPRIORITIZED": "1"}
        # Megatron overlaps a layer's collectives with its products only if they are queued in order.
        return variables | ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"} if target.backend == "megatron" else {})

    def _architecture(self, params: P, vocab: int = 0) -> Architecture | None:
        if isinstance(params.model, ModelSizes):
            return Architecture.of(fresh_config(params, "bert" if self.is_classifier else "gpt2", vocab))
        config = None if params.model == UNKNOWN else sources.known_config(params.model)
        return None if config is None else Architecture.of(config)

    def check(self, params: P, target: Target) -> Iterator[Problem]:
        yield from map(misfit_problem, batch_misfits(target.layout, params.batch_size))
        yield from params.problems(target.device)
        for find in (
            lambda: self._model_problems(params, target),
            lambda: self.data_problems(params, target),
        ):
            try:
                yield from find()
            except InputError as error:
                yield from error.problems

    def _model_problems(self, params: P, target: Target) -> Iterator[Problem]:
        if params.model != UNKNOWN:
            yield from sources.presence_problems(params)
        model = self._architecture(params)
        if model and (lack := model.unfit_for(self.is_classifier)):
            fix = f"Use {'a BERT' if self.is_classifier else 'a GPT-2'} or a Llama. {_OWN_SCRIPT}"
            yield Problem(
                f"{self.name} cannot train a `{model.family}` model: {lack}", fix, ("params", "model")
            )
            return
        yield from BACKENDS[target.backend].problems(params, target, model, self.is_classifier)
        if model is None:
            return
        yield from map(misfit_problem, model_misfits(target.layout, model.shape))
        if params.lora and (layers := model.linear_layers):
            yield from params.lora.unknown_targets(layers)
        # RoBERTa and its kin count positions from the padding id.
        positions = model.positions - 2 * model.family.endswith(("roberta", "camembert"))
        if params.max_length > positions and not model.is_llama_like:
            cause = f"params.max_length is {params.max_length}, but the model has {positions} positions"
            yield Problem(cause, f"Use at most {positions}.", ("params", "max_length"))

    def memory(self, params: P, target: Target) -> dict[str, int] | None:
        try:
            model = self._architecture(params)
        except InputError:
            return None
        return memory.estimate(model, params, target, not self.is_classifier) if model else None

    def prepare(self, params: P, target: Target, cache: Path) -> Prepared:
        """With `evaluate_on`, it tokenises once more, with those rows in the place of the dev split."""
        prepared = self._prepare(params.model_copy(update={"evaluate_on": None}), target, cache)
        if not params.evaluate_on:
            return prepared
        held_out = self._prepare(params.held_out(), target, cache).inputs
        return replace(
            prepared, inputs=prepared.inputs | {"held_out": held_out, "held_out_tokens": held_out["tokens"]}
        )

    def _prepare(self, params: P, target: Target, cache: Path) -> Prepared:
        fingerprint, inputs = self.read(params, cache)
        data = dict(fingerprint)
        if isinstance(params.model, str):
            sources.fetch(params.model, with_weights=False)  # its configuration may spare the rest
        if problems := [one for one in self._model_problems(params, target) if not one.is_harmless]:
            raise InputError(*problems)
        folder = sources.fetch(params.model) if isinstance(params.model, str) else None
        fingerprint[f"the code of {self.name}"] = self.revision
        if folder:
            fingerprint["the model"] = sources.fingerprint(folder)
        if params.vocab_file:
            fingerprint["the vocabulary"] = digest(Path(params.vocab_file))
        tokenizer = sources.fetch_tokenizer(params)
        if tokenizer and params.tokenizer:
            fingerprint["the tokenizer"] = sources.tokenizer_fingerprint(tokenizer)
        tokens = cache / f"tokens-{self._token_key(params, fingerprint)}"
        if not is_built(tokens):
            with building(tokens) as draft:
                summary = self.tokenise(params, cache, tokenizer, draft)
                (draft / "summary.json").write_text(json.dumps(summary))
        if params.checkpoint and (stored := checkpoint_folder(Path(params.checkpoint))):
            files = sorted(file for file in stored.rglob("*") if file.is_file())
            fingerprint["the checkpoint"] = stable_hash(list(map(digest, files)))
        if isinstance(params.deepspeed, str):
            fingerprint["the DeepSpeed configuration"] = stable_hash(own_config(params))
        inputs |= _summary(tokens)
        model = self._architecture(params, inputs["vocab_size"])
        assert model
        if 0 < model.vocab < inputs["vocab_size"]:
            cause = f"the data needs {inputs['vocab_size']} token embeddings, but the model has {model.vocab}"
            raise InputError(Problem(cause, "Use the model's own vocabulary.", ("params", "model")))
        inputs |= {"tokens": str(tokens), "model": folder and str(folder), "config": model.config}
        inputs |= {"tokenizer": tokenizer and str(tokenizer), "backend": target.backend}
        baselines = {"accuracy": inputs["majority"]} if "majority" in inputs else {}
        prefix = self._prefix_in_steps(params, inputs)
        scored_on = self.scored_on(params, target.metrics[0], data, tokens) if target.metrics else {}
        return Prepared(inputs, fingerprint, prefix, baselines, scored_on=scored_on)

    def _token_key(self, params: P, fingerprint: dict[str, str]) -> str:
        own = [params.model_dump(include=self.token_settings)] if self.token_settings else []
        given = (value for name, value in flatten(params.model_dump()).items() if name in self.paths)
        times = times_of_sampled(Path(one) for one in given if isinstance(one, str) and one.startswith("/"))
        return stable_hash(
            [fingerprint, params.lowercase, params.max_length, *own, *times, *_rows_used(params)]
        )

    def scored_on(self, params: P, metric: str, data: dict[str, str], tokens: Path) -> dict[str, str]:
        """The value of `Prepared.scored_on`. `data` is from `read`, and its names tell the splits."""
        own = [hashed for name, hashed in data.items() if re.search(r"\bdev\b", name)]
        whole = [hashed for name, hashed in data.items() if name.endswith("data")]
        settings = params.model_dump(include={"eval_examples"} if own else {"eval_examples", "split"})
        dev = stable_hash(
            [own or whole or params.model_dump(include={"data"}), settings, *_rows_used(params)]
        )
        return {} if metric in TRAINING_METRICS else {"task": self.name, "dev data": dev}

    def preload(self, backend: str) -> None:
        for module in ("..loop", f"..backends.{backend}.engine", f".{self.name}.workload"):
            import_module(module, __package__)
        import_module("transformers.modeling_utils")
        import_module("transformers.models.auto.modeling_auto")

    def train(self, trial: Trial, inputs: dict[str, Any]) -> None:
        from ..loop import train

        workload = import_module(f".{self.name}.workload", __package__).WORKLOAD
        train(trial, self.params.model_validate(trial.params), inputs, workload)


def _rows_used(params: TrainingParams) -> list[Any]:
    """What a hash needs besides the data's, which for the usual rows is nothing."""
    return (
        []
        if params.rows_used.needs_dev and not params.evaluate_on
        else [params.rows_used, params.evaluate_on]
    )


@functools.cache
def _summary(tokens: Path) -> dict[str, Any]:
    summary: dict[str, Any] = json.loads((tokens / "summary.json").read_bytes())
    return summary


@functools.cache
def _count(examples: Path) -> int:
    return len(Sequences(examples))
