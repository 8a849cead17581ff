"""The parameters that every task has."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import Field

from sweeps.validation import Count, Section, Seed, short_or_section

TRAINING_METRICS = ("loss", "learning_rate", "grad_norm", "samples_per_second", "peak_memory_mb", "epoch")

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class ModelSizes(Section):
    layers: Count
    """Transformer layers."""
    hidden: Count
    """The width of the model."""
    heads: Count
    """Attention heads."""
    ffn: Count | None = None
    """The width of the feed-forward layers. By default 4 times `hidden`."""


if TYPE_CHECKING:
    Model = str | ModelSizes
else:
    Model = short_or_section(Annotated[str, Field(min_length=1)], ModelSizes)


class TrainingParams(Section):
    """A default must never change: trial ids leave defaults out."""

    model: Model
    """A Hugging Face name or folder, or the sizes of a fresh BERT: `{layers: 2, hidden: 64, heads: 4}`."""
    vocab_file: str | None = None
    """A WordPiece vocabulary, a token a line. By default the model's own, or one made from the data."""
    lowercase: bool | None = None
    """Whether text is lowercased. By default as the model's tokenizer does, and else true."""
    max_length: Annotated[Count, Field(ge=5)] = 128
    """Longer examples are cut to this many tokens."""
    seed: Seed = 1234
    """Seeds the weights, the order of the data and dropout."""
    lr: Positive = 2e-5
    """The peak learning rate of AdamW. It decays linearly to 0."""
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
    eval_batch_size: Count = 128
    """Examples in one forward pass of one replica in evaluation."""
    epochs: Positive = 3
    """Passes over the training data."""
    max_steps: Count | None = None
    """Shortens the schedule to this many steps."""
    precision: Literal["auto", "fp32", "fp16", "bf16"] = "auto"
    """`auto` is fp32 on CPUs, and on accelerators bf16 where they have it and else fp16."""
    log_interval: Count = 10
    """Steps between reports of the training metrics."""
    eval_interval: Count | None = None
    """Steps between evaluations, on top of those at each tenth of the schedule."""
