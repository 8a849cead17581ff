"""Turns a point of the space into a trial: its parameters, its layout and its id."""

import dataclasses
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..core.errors import InputError, Key, Problem, dotted
from ..core.hardware import Hardware, Placement
from ..core.scoring.objective import Objective
from ..core.secrets.redaction import redacted
from ..core.task import Target, misfit_problem
from ..core.validation import validate
from ..file.document import Document
from ..file.settings import Parallel, Settings, UpTo
from ..kinds.base import Trainable
from ..own.search_spaces import Layout, NoSuchElement, Point, assign, own_misfits, stable_hash

MAX_CPU_RANKS = 256
MAX_MISSES = 1000
"""Sampling gives up after this many points in a row that are excluded or were drawn before."""


@dataclass(frozen=True)
class PlannedTrial:
    """A point of the space, with the id, the parameters and the layout that it resolves to."""

    id: str
    point: Point
    params: dict[str, Any]
    """What the trainable gets: the fixed parameters and the point, with paths made absolute."""
    layout: Layout

    @property
    def ranks(self) -> int:
        return self.layout.ranks

    def listing(self, layout: Layout | None = None) -> dict[str, Any]:
        """As a sweep folder stores it. It may have run in another `layout`."""
        sizes = dataclasses.asdict(layout or self.layout)
        return redacted({"id": self.id, "point": self.point, "params": self.params, "layout": sizes})


class Resolver:
    """Turns the points of one sweep into trials."""

    def __init__(
        self, document: Document, settings: Settings, trainable: Trainable, hardware: Hardware
    ) -> None:
        self._document = document
        self._settings = settings
        self._trainable = trainable
        self._hardware = hardware
        resources = settings.resources
        self.device = hardware.device(resources.device)
        self.placement = Placement(hardware, self.device, resources.cpus_per_rank, resources.devices_per_rank)
        self._metrics = Objective.from_json(settings.objective.model_dump()).metrics
        self.searches_layouts = any(axis.startswith("parallel.") for axis in settings.space)
        self._default_lists = {
            name: own for name, own in trainable.defaults().items() if isinstance(own, list)
        }
        self.fixed = {
            name: self._anchored(name, value, ("params", name)) for name, value in settings.params.items()
        }

    def params(self, point: Point) -> dict[str, Any]:
        searched = {
            name: self._anchored(name, value, ("space", name))
            for name, value in point.items()
            if not name.startswith("parallel.")
        }
        parents = {name.partition(".")[0] for name in searched if "." in name}
        lists = {name: own for name, own in self._default_lists.items() if name in parents}
        try:
            return assign(lists | self.fixed, searched)
        except NoSuchElement as error:
            problem = Problem(str(error), "Elements are counted from 0.", ("space", error.name))
            raise InputError(*self._document.placed([problem])) from None

    def target(self, layout: Layout) -> Target:
        return Target(self._settings.backend, layout, self.device, self._metrics)

    def resolve(self, point: Point) -> tuple[PlannedTrial, list[Problem]]:
        """The trial at `point`, and what stands in its way. Each problem names the key to mend."""
        params = self.params(point)
        declared, layout, problems = self._layout(point)
        identity, found = self._trainable.check(params, self.target(layout))
        hashed = {"trainable": self._trainable.name, "params": self._portable(identity), "layout": declared}
        problems = [*problems, *found, *self._lacking_hardware(layout)]
        trial = PlannedTrial(stable_hash(hashed), point, params, layout)
        return trial, [self._blamed(problem, point) for problem in problems]

    def _anchored(self, name: str, value: Any, key: Key) -> Any:
        if isinstance(value, dict):
            return {
                part: self._anchored(f"{name}.{part}", item, (*key, part)) for part, item in value.items()
            }
        folder = self._document.origin(key).folder
        elsewhere = folder != self._document.folder
        if isinstance(value, str) and value and self._trainable.is_path(name, value, folder, elsewhere):
            return os.path.realpath(folder / os.path.expanduser(value))  # noqa: PTH111 - never raises
        return value

    def _portable(self, value: Any) -> Any:
        """Paths inside the sweep file's folder are hashed relative to it, so that the project can move."""
        if self._document.is_bundled:
            return value
        if isinstance(value, dict):
            return {name: self._portable(item) for name, item in value.items()}
        folder = self._document.folder
        if isinstance(value, str) and value.startswith("/") and Path(value).is_relative_to(folder):
            return f"./{Path(value).relative_to(folder)}"
        return value

    def _layout(self, point: Point) -> tuple[Any, Layout, list[Problem]]:
        """The layout as it is declared, less its defaults; the layout that is used; and its problems."""
        searched = assign({}, point).get("parallel", {})
        parallel, problems = self._settings.declared_layout, list[Problem]()
        if searched:
            parallel, problems = validate(Parallel, parallel.model_dump() | searched, {}, ("parallel",))
        tensor = parallel.tensor
        if isinstance(tensor, UpTo):
            available = 0 if self.device == "cpu" else self._hardware.per_node(self.device)
            tensor = min(tensor.up_to, available or tensor.up_to)
        ranks = self._settings.ranks or self._trainable.ranks
        sizes: dict[str, Any] = parallel.model_dump() | {"tensor": tensor, "data": 1}
        replica = Layout(**sizes)
        layout = dataclasses.replace(replica, data=parallel.data or max(1, (ranks or 1) // replica.ranks))
        problems += map(misfit_problem, own_misfits(layout))
        if ranks and ranks != layout.ranks:
            cause = f"ranks is {ranks}, but {layout.data} x a replica of {replica.ranks} is {layout.ranks}"
            problems.append(
                Problem(cause, "Leave `ranks` out, or make them agree.", ("ranks",), kind="misfit")
            )
        if self._settings.parallel == "auto":
            return "auto", layout, problems
        declared = parallel.model_dump(exclude_defaults=True, exclude={"data"})
        has_data = layout.data > 1 and self._trainable.has_ranks_in_id
        return declared | ({"data": layout.data} if has_data else {}), layout, problems

    def _lacking_hardware(self, layout: Layout) -> list[Problem]:
        size = max(("tensor", "pipeline", "context", "data"), key=lambda name: getattr(layout, name))
        key = ("ranks",) if self._settings.ranks else ("parallel", size)
        if self.device == "cpu":
            if layout.ranks <= MAX_CPU_RANKS:
                return []
            cause = f"a trial needs {layout.ranks} CPU ranks, and the limit is {MAX_CPU_RANKS}"
            return [Problem(cause, "Use fewer ranks.", key)]
        name, available = f"{self.device.upper()}s", self._hardware.per_node(self.device)
        if self.placement.fits(layout):
            return []
        on_cpu = "run on CPU ranks with `--set resources.device=cpu`"
        if not available:
            cause = f"trials run on {name}, and there are none"
            fix = f"Use a machine that has {name}, choose another profile, or {on_cpu}."
            return [Problem(cause, fix, ("resources", "device"), kind="absent")]
        cause = f"a trial needs {layout.ranks} {name} on one node, and the largest node has {available}"
        if len(self._hardware.nodes) > 1:
            cause += "; nor can they be spread evenly over the nodes, with each tensor group inside one"
        fix = f"Use at most {available} ranks, or {on_cpu}."
        return [Problem(cause, fix, key, kind="misfit" if self.searches_layouts else "absent")]

    @staticmethod
    def _blamed(problem: Problem, point: Point) -> Problem:
        """Points a problem with a searched value at its axis."""
        written = dotted(problem.key)
        name = written.removeprefix("params.")
        for axis in point:
            if f"{name}.".startswith(f"{axis}.") or (axis.startswith(f"{name}.") and problem.kind == "error"):
                cause = problem.cause.replace(written, f"space.{name}", 1)
                return dataclasses.replace(problem, cause=cause, key=("space", axis))
        return problem
