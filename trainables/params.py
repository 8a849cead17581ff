"""The parameters that every task has."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PlainValidator

from sweeps.core.errors import Problem, suggest
from sweeps.core.task import MOST_FOLDS
from sweeps.core.validation import Count, Natural, Section, Seed, short_or_section
from sweeps.own.search_spaces import Layout, divisors

from .data.dividing import RowsUsed

TRAINING_METRICS = (
    "loss",
    "learning_rate",
    "grad_norm",
    "samples_per_second",
    "tokens_per_second",
    "train_seconds",
    "peak_memory_mb",
    "epoch",
)

LLAMA_LIKE = ("llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3_text")
"""The model types with RoPE, RMS norms, grouped queries and a gated feed-forward layer."""

ALL_LINEAR = "all-linear"

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]
_Family = Literal["bert", "megatron-bert", "gpt2", "llama", "qwen2", "qwen3", "mistral", "gemma"]


class ModelSizes(Section):
    layers: Count
    """Transformer layers."""
    hidden: Count
    """The width of the model."""
    heads: Count
    """Attention heads."""
    ffn: Count | None = None
    """The width of the feed-forward layers. By default 4 times `hidden`."""
    family: _Family | None = None
    """By default `bert` for a classifier, and else `gpt2`. `megatron-bert` normalises before each block."""
    kv_heads: Count | None = None
    """The key-value heads of a Llama or its like. By default as many as `heads`."""
    vocab: Count | None = None
    """Token embeddings. By default as many as the tokenizer needs."""
    positions: Count | None = None
    """Position embeddings. By default `max_length`."""
    tied: bool | None = None
    """Whether the output layer is the token table. By default for GPT-2 and Gemma."""


def _targets(value: Any) -> Any:
    """In one spelling, so that a trial's id does not depend on it."""
    names = value.replace(",", " ").split() if isinstance(value, str) else value
    if not (isinstance(names, list) and names and all(isinstance(name, str) and name for name in names)):
        raise ValueError("it should be `all-linear`, or names of layers such as [q_proj, v_proj]")
    return ALL_LINEAR if ALL_LINEAR in names else sorted(set(names))


class Lora(Section):
    rank: Count = 16
    """Of each adapter's two matrices."""
    alpha: Positive | None = None
    """An adapter's output is scaled by alpha / rank. By default twice the rank."""
    dropout: Share = 0.0
    """On an adapter's input."""
    targets: Annotated[Any, PlainValidator(_targets, json_schema_input_type=str | list[str])] = ALL_LINEAR
    """`all-linear`, or the ends of the names of linear layers, such as `[q_proj, v_proj]`."""

    def is_target(self, layer: str) -> bool:
        return self.targets == ALL_LINEAR or any(_names_layer(target, layer) for target in self.targets)

    def unknown_targets(self, layers: Collection[str]) -> Iterator[Problem]:
        """A problem for each target that is none of the `layers`. PEFT is silent if another one fits."""
        for target in () if self.targets == ALL_LINEAR else self.targets:
            if not any(_names_layer(target, layer) or _names_layer(layer, target) for layer in layers):
                cause = f"params.lora.targets has `{target}`, which is no linear layer of the model's blocks"
                known = dict.fromkeys(layer.rpartition(".")[2] for layer in layers)
                yield Problem(cause, suggest(target, known), ("params", "lora", "targets"))


def _names_layer(target: str, layer: str) -> bool:
    """As PEFT matches a list of targets."""
    return f".{layer}".endswith(f".{target}")


def _encoding(name: str) -> str:
    try:
        b"x   ".decode(name, "replace")
    except LookupError:
        raise ValueError("there is no such encoding") from None
    return name


def _function(written: str) -> str:
    file, _, name = written.rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError("it should be a file and a function in it, such as score.py:score")
    return written


def _file_or_mapping(value: Any) -> Any:
    if not isinstance(value, str | dict | None):
        raise ValueError("it should be a JSON file or a mapping")
    return value


Model = Annotated[str | ModelSizes, short_or_section(Annotated[str, Field(min_length=1)], ModelSizes)]


class TrainingParams(Section):
    """The parameters of every task. A default must never change: trial ids leave defaults out."""

    model: Model
    """A Hugging Face name or folder, or the sizes of a fresh model: `{layers: 2, hidden: 64, heads: 4}`."""
    checkpoint: str | None = None
    """A Megatron checkpoint with the weights to start from. `model` gives its sizes."""
    lora: Lora | None = None
    """Freezes the model, and trains LoRA adapters and any classifier's head."""
    tokenizer: str | None = None
    """A Hugging Face name or folder. By default the model's."""
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    """Of data files that are not UTF-8 and have no byte order mark, such as `gb18030`."""
    vocab_file: str | None = None
    """A WordPiece vocabulary, a token a line. By default the model's own, or one made from the data."""
    lowercase: bool | None = None
    """Whether text is lowercased. By default as the model's tokenizer does, and else true."""
    max_length: Annotated[Count, Field(ge=5)] = 128
    """Longer examples are cut to this many tokens."""
    seed: Seed = 1234
    """Seeds the weights, the order of the data and dropout."""
    lr: Positive = 2e-5
    """The peak learning rate of AdamW."""
    min_lr: Annotated[float, Field(ge=0)] = 0.0
    """The rate that the schedule decays to."""
    schedule: Literal["linear", "cosine", "constant", "wsd"] = "linear"
    """How the rate goes on after the warm-up. `wsd` stays at the peak, and then decays linearly."""
    decay_fraction: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The share of the steps over which `wsd` decays."""
    warmup_steps: Natural | None = None
    """In place of `warmup_fraction`."""
    betas: Annotated[list[Share], Field(min_length=2, max_length=2)] = [0.9, 0.999]
    """AdamW's betas."""
    warmup_fraction: Share = 0.0
    """The share of the steps over which the rate rises to its peak."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    """AdamW's decay, on all but biases and norms."""
    clip_norm: Annotated[float, Field(ge=0)] = 1.0
    """Gradients are clipped to this norm. 0 is no clipping."""
    dropout: Share | None = None
    """Hidden and attention dropout. By default the model's own, which is 0.1 for a fresh one."""
    batch_size: Count = 32
    """Examples in one optimiser step, over all ranks."""
    micro_batch_size: Count | None = None
    """The most examples in one forward pass of one replica. A larger share is accumulated."""
    eval_batch_size: Count | None = None
    """Examples in one forward pass of one replica in evaluation. By default 4 times those in training."""
    epochs: Positive = 3
    """Passes over the training data."""
    steps: Natural | None = None
    """In place of `epochs`. 0 only evaluates."""
    recompute: bool = False
    """Computes each layer again in the backward pass, to save memory."""
    deepspeed: Annotated[
        Any, PlainValidator(_file_or_mapping, json_schema_input_type=str | dict[str, Any])
    ] = None
    """A DeepSpeed configuration to merge in: a JSON file, or a mapping."""
    save_model: bool = False
    """Writes the weights that give the score as a Hugging Face folder, `model/` in the trial's folder."""
    metrics: Annotated[str, AfterValidator(_function)] | None = None
    """`score.py:score`, a function of the dev predictions and rows that returns your own metrics by name."""
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto"
    """`auto` is fp32 on CPUs, and on accelerators bf16 where they have it and else fp16 (Gemma 3: fp32)."""
    log_interval: Count = 10
    """Steps between reports of the training metrics."""
    eval_interval: Count | None = None
    """Steps between evaluations, on top of those at the rungs."""
    folds: Annotated[int, Field(ge=2, le=MOST_FOLDS)] | None = None
    """Divides the training data into so many folds, and adds the axis `fold`."""
    fold: Natural | None = None
    """The one that takes the place of the dev data, counted from 0."""
    refit: Annotated[float, Field(gt=0, le=1)] | None = None
    """Trains on the dev rows too, for this share of the schedule. `sweep export --refit` sets it."""
    evaluate_on: str | None = None
    """`test` or a file, which is scored apart from all reports. `sweep evaluate` sets it."""

    @property
    def rows_used(self) -> RowsUsed:
        return RowsUsed(self.folds, self.fold or 0, bool(self.refit))

    def held_out(self) -> Self:
        """The parameters of the workload that has the rows of `evaluate_on` as its dev rows."""
        return self

    def pass_size(self, layout: Layout) -> int:
        """The most examples in one training pass. By default a pipeline gets a pass for each stage."""
        share = self.batch_size // layout.data
        return max(1, min(share, self.micro_batch_size or share // layout.pipeline))

    def eval_size(self, layout: Layout) -> int:
        return self.eval_batch_size or 4 * self.pass_size(layout)

    def precision_on(self, device: str, has_bf16: bool, family: str) -> str:
        """The precision, with `auto` resolved for the model's type. Gemma 3 overflows fp16."""
        if self.precision != "auto":
            return self.precision
        if device == "cpu":
            return "fp32"
        return "bf16" if has_bf16 else "fp32" if family.startswith("gemma3") else "fp16"

    def zero_stage(self, layout: Layout, is_mixed: bool) -> int:
        """The ZeRO stage that DeepSpeed gets: 1 in place of 0, where that would be wrong or slow.

        Stage 0 leaves other ranks' parts out of the gradient norm, in mixed precision and in a pipeline. On
        one rank in mixed precision, it waits for the device at each parameter.
        """
        return layout.zero or int(is_mixed or layout.pipeline > 1)

    def _fold_problems(self) -> Iterator[Problem]:
        key = ("params", "fold")
        if self.folds and self.fold is None:
            cause = "params.folds has no fold to evaluate on, as when it is an axis"
            yield Problem(cause, "Give it one value under `params`.", ("params", "folds"))
        elif self.fold is not None and not self.folds:
            yield Problem(
                "params.fold needs params.folds", "Say how many there are, such as `folds: 5`.", key
            )
        if self.refit and self.folds:
            yield Problem(
                "params.refit trains on all folds", "Remove `folds` and `fold`.", ("params", "refit")
            )
        if self.refit:
            yield Problem(
                "With params.refit the dev rows are learnt, so their score says nothing", kind="note"
            )

    def problems(self, device: str) -> Iterator[Problem]:
        """What is wrong between parameters that are each valid alone."""
        if self.precision == "fp16" and device == "cpu":
            cause = "params.precision is fp16, which CPU ranks do not have"
            yield Problem(cause, "Use bf16, fp32 or auto.", ("params", "precision"))
        yield from self._fold_problems()
        if self.min_lr > self.lr:
            yield Problem(f"params.min_lr is above the rate {self.lr:g}", "Lower it.", ("params", "min_lr"))
        if self.vocab_file and not Path(self.vocab_file).is_file():
            cause = f"the vocabulary file {self.vocab_file} does not exist"
            yield Problem(
                cause, "Correct the path, or leave it out.", ("params", "vocab_file"), kind="absent"
            )
        if isinstance(sizes := self.model, ModelSizes):
            key = ("params", "model")
            if sizes.hidden % sizes.heads:
                cause = f"the model's width and heads do not divide: {sizes.hidden} % {sizes.heads} != 0"
                yield Problem(cause, f"Use one of {', '.join(map(str, divisors(sizes.hidden)))} heads.", key)
            elif sizes.family in LLAMA_LIKE and sizes.hidden // sizes.heads % 2:
                yield Problem("RoPE needs heads of an even size", "Change `hidden` or `heads`.", key)
            if sizes.kv_heads and (sizes.family not in LLAMA_LIKE or sizes.heads % sizes.kv_heads):
                cause = "kv_heads needs a Llama or its like, whose heads it divides"
                yield Problem(cause, "Change it, or leave it out.", key)
