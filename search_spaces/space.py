"""A search space: axes, the conditions between them, and constraints on whole points."""

import graphlib
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from .axes import Axis, Interval
from .dotted import flatten, parents_of
from .expressions import Expression, ExpressionError

Point = dict[str, Any]


class Space:
    """The points that a sweep may try.

    `fixed` holds the values that do not vary, by dotted name; expressions may use them. The `undrawn` axes
    keep their first value wherever points are drawn or `listed`.
    Raises graphlib.CycleError when conditions depend on each other.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        where: Sequence[Expression] = (),
        fixed: Mapping[str, Any] | None = None,
        undrawn: Collection[str] = (),
    ) -> None:
        self.axes, self.undrawn = _conditions_last(axes), undrawn
        self._where = where
        self._fixed = dict(fixed or {})

    def grid(self) -> Iterator[Point]:
        """Every point, the last axis varying fastest. Constraints are not applied."""
        branches: list[Iterator[Point]] = [iter([{}])]
        while branches:
            point = next(branches[-1], None)
            if point is None:
                branches.pop()
            elif len(branches) > len(self.axes):
                yield point
            else:
                branches.append(self._extensions(point, self.axes[len(branches) - 1]))

    def listed(self, most: int) -> Iterator[Point]:
        """The first points of the grid, and none if the space has no grid."""
        has_grid = not any(isinstance(axis.domain, Interval) for axis in self.axes)
        return itertools.islice(self.grid(), most * has_grid)

    def _extensions(self, point: Point, axis: Axis) -> Iterator[Point]:
        if isinstance(axis.domain, Interval):
            raise ValueError(f"{axis.name} is continuous, so it has no grid")
        if not self.is_active(axis, point):
            return iter([point])
        values = axis.domain.values[: 1 if axis.name in self.undrawn else None]
        return ({**point, axis.name: value} for value in values)

    def draw(self, pick: Callable[[Axis], Any]) -> Point:
        """One point, with `pick` giving the value of each axis that is active in it."""
        point: Point = {}
        for axis in self.axes:
            if self.is_active(axis, point):
                point[axis.name] = pick(axis)
        return point

    def corners(self) -> Iterator[Point]:
        """A few points that between them have every choice and both ends of every range."""
        yield self._corner({})
        for axis in self.axes:
            for value in axis.domain.extremes:
                yield self._corner({axis.name: value})

    def _corner(self, chosen: Point) -> Point:
        return self.draw(lambda axis: chosen.get(axis.name, axis.domain.extremes[0]))

    def __contains__(self, point: Point) -> bool:
        try:
            active = [axis for axis in self.axes if self.is_active(axis, point)]
        except ExpressionError:
            return False
        return {axis.name for axis in active} == set(point) and all(
            point[axis.name] in axis.domain for axis in active
        )

    def broken_constraint(self, point: Point) -> Expression | None:
        """The first constraint that `point` breaks. One that names an inactive axis does not apply."""
        values = self._values(point)
        applicable = (rule for rule in self._where if rule.names <= values.keys())
        return next((rule for rule in applicable if not rule.holds(values)), None)

    def is_active(self, axis: Axis, point: Point) -> bool:
        """Whether the axis exists at this point: its condition holds, and no axis above it is null."""
        if any(point.get(parent, "") is None for parent in parents_of(axis.name)):
            return False
        if axis.when is None:
            return True
        values = self._values(point)
        return axis.when.names <= values.keys() and axis.when.holds(values)

    def _values(self, point: Point) -> dict[str, Any]:
        return self._fixed | point | flatten(point)


def _conditions_last(axes: Sequence[Axis]) -> list[Axis]:
    """The axes in their written order, except that each follows its parents and those in its condition."""
    by_name = {axis.name: axis for axis in axes}

    def needed_by(axis: Axis) -> list[str]:
        named = {*parents_of(axis.name)}
        named.update(
            one for name in (axis.when.names if axis.when else ()) for one in (name, *parents_of(name))
        )
        return [name for name in by_name if name in named]

    needs = {axis.name: needed_by(axis) for axis in axes}
    graphlib.TopologicalSorter(needs).prepare()
    ordered: dict[str, Axis] = {}

    def place(name: str) -> None:
        if name not in ordered:
            for needed in needs.get(name, ()):
                place(needed)
            ordered[name] = by_name[name]

    for name in by_name:
        place(name)
    return list(ordered.values())
