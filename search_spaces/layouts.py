"""How a trial is split over ranks, and whether a model and a batch can be split that way."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Layout:
    """How a model is split over a gang's ranks. The sweep file's `Parallel` explains each field."""

    tensor: int = 1
    data: int = 1
    zero: int = 0
    pipeline: int = 1
    virtual_pipeline: int = 1
    context: int = 1
    sequence: bool = False

    @property
    def ranks(self) -> int:
        return self.tensor * self.pipeline * self.context * self.data


@dataclass(frozen=True)
class ModelShape:
    """A model's sizes that a layout has to divide. The vocabulary is not among them, since it is padded."""

    layers: int
    heads: int
    kv_heads: int
    ffn: int


@dataclass(frozen=True)
class Misfit:
    """Why a layout does not fit. `key` is the field of the layout that is at fault."""

    key: str
    cause: str
    fix: str


def divisors(number: int) -> list[int]:
    return [n for n in range(1, min(number, 1024) + 1) if number % n == 0]


def _one_of(numbers: list[int]) -> str:
    return f"Use one of {', '.join(map(str, numbers))}."


def own_misfits(layout: Layout) -> Iterator[Misfit]:
    """The fields that make no sense without another."""
    if layout.virtual_pipeline > 1 and layout.pipeline == 1:
        cause = f"is {layout.virtual_pipeline}, but there is no pipeline to interleave"
        yield Misfit("virtual_pipeline", cause, "Set parallel.pipeline to 2 or more.")
    if layout.sequence and layout.tensor == 1:
        yield Misfit("sequence", "is on, but there are no tensor ranks to split it", "Raise parallel.tensor.")


def model_misfits(layout: Layout, shape: ModelShape) -> Iterator[Misfit]:
    """The reasons why the model cannot be split evenly."""
    tensor, context = layout.tensor, layout.context
    sizes = {
        "attention heads": shape.heads,
        "key-value heads": shape.kv_heads,
        "feed-forward units": shape.ffn,
    }
    uneven = next(((what, size) for what, size in sizes.items() if size % tensor), None)
    if uneven:
        what, size = uneven
        fitting = [n for n in divisors(shape.kv_heads) if shape.ffn % n == 0]
        cause = f"is {tensor}, but the model has {size} {what} and {size} % {tensor} != 0"
        yield Misfit("tensor", cause, _one_of(fitting))
    elif (own := shape.heads // tensor) % context:
        cause = f"is {context}, but each tensor rank has {own} attention heads and {own} % {context} != 0"
        yield Misfit("context", cause, _one_of(divisors(own)))
    if shape.layers % layout.pipeline:
        cause = f"is {layout.pipeline}, but the model has {shape.layers} layers and "
        yield Misfit(
            "pipeline", f"{cause}{shape.layers} % {layout.pipeline} != 0", _one_of(divisors(shape.layers))
        )
    elif (own := shape.layers // layout.pipeline) % (virtual := layout.virtual_pipeline):
        cause = f"is {virtual}, but each stage has {own} layers and {own} % {virtual} != 0"
        yield Misfit("virtual_pipeline", cause, _one_of(divisors(own)))


def batch_misfits(layout: Layout, batch_size: int) -> Iterator[Misfit]:
    """The reason, if there is one, why the global batch cannot be shared evenly between replicas."""
    if batch_size % layout.data:
        cause = f"is {layout.data}, but batch_size is {batch_size} and {batch_size} % {layout.data} != 0"
        yield Misfit("data", cause, f"{_one_of(divisors(batch_size))} Or change batch_size.")


def shown_params(params: dict[str, Any], point: dict[str, Any]) -> dict[str, Any]:
    """A trial's parameters, together with the parts of its layout that were searched."""
    return params | {name: value for name, value in point.items() if name.startswith("parallel.")}
