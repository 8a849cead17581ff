"""How a trial is split over ranks, and whether a model and a batch can be split that way."""

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Layout:
    """The ranks of a gang: `data` replicas of the model, each sharded over `tensor` ranks."""

    tensor: int = 1
    data: int = 1
    zero: int = 0

    @property
    def ranks(self) -> int:
        return self.tensor * self.data


@dataclass(frozen=True)
class ModelShape:
    """The sizes that a layout has to divide."""

    heads: int
    ffn: int


@dataclass(frozen=True)
class Misfit:
    """Why a layout does not fit. `key` is the field of the layout that is at fault."""

    key: str
    cause: str
    fix: str


def divisors(number: int) -> list[int]:
    return [n for n in range(1, min(number, 1024) + 1) if number % n == 0]


def model_misfits(layout: Layout, shape: ModelShape) -> Iterator[Misfit]:
    """The reason, if there is one, why the model cannot be sharded evenly."""
    fitting = ", ".join(str(n) for n in divisors(shape.heads) if shape.ffn % n == 0)
    for size, what in ((shape.heads, "attention heads"), (shape.ffn, "feed-forward units")):
        if size % layout.tensor:
            cause = f"is {layout.tensor}, but the model has {size} {what} and {size} % {layout.tensor} != 0"
            yield Misfit("tensor", cause, f"Use one of {fitting}.")
            return


def batch_misfits(layout: Layout, batch_size: int) -> Iterator[Misfit]:
    """The reason, if there is one, why the global batch cannot be shared evenly between replicas."""
    if batch_size % layout.data:
        yield Misfit(
            "data",
            f"is {layout.data}, but batch_size is {batch_size} and {batch_size} % {layout.data} != 0",
            f"Use one of {', '.join(map(str, divisors(batch_size)))}, or change batch_size.",
        )
