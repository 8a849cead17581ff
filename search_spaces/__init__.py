"""What a sweep may try: axes, constraints, parallel layouts and trial identity. All of it is pure."""

from . import axes, wandb_distributions
from .axes import AXIS_KEYS, Axis, AxisError, Choice, Integers, Interval, parse_axis
from .dotted import NoSuchElement, assign, at_every_depth, flatten, parents_of
from .expressions import MAX_LENGTH, Expression, ExpressionError
from .identity import canonical, point_name, show, stable_hash
from .layouts import (
    Layout,
    Misfit,
    ModelShape,
    batch_misfits,
    divisors,
    model_misfits,
    own_misfits,
    shown_params,
)
from .space import Point, Space
from .wandb_distributions import axis_of

__all__ = [
    "AXIS_KEYS",
    "MAX_LENGTH",
    "Axis",
    "AxisError",
    "Choice",
    "Expression",
    "ExpressionError",
    "Integers",
    "Interval",
    "Layout",
    "Misfit",
    "ModelShape",
    "NoSuchElement",
    "Point",
    "Space",
    "assign",
    "at_every_depth",
    "axes",
    "axis_of",
    "batch_misfits",
    "canonical",
    "divisors",
    "flatten",
    "model_misfits",
    "own_misfits",
    "parents_of",
    "parse_axis",
    "point_name",
    "show",
    "shown_params",
    "stable_hash",
    "wandb_distributions",
]
