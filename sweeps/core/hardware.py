"""The resources that a sweep may use, and what a gang takes of them."""

import math
import os
import shutil
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..own.search_spaces import Layout

Resources = dict[str, float]
"""Amounts under Ray's names: `CPU`, `GPU` and `NPU`."""


class Shape(NamedTuple):
    """A gang's ranks, and the nodes that share them evenly."""

    ranks: int
    nodes: int = 1


@dataclass(frozen=True)
class Hardware:
    """The nodes of a cluster, each with its CPUs and accelerators."""

    nodes: tuple[Resources, ...]

    def counts(self) -> dict[str, int]:
        """The totals that a profile's `when` may use."""
        return {
            f"{device}s": int(sum(node.get(device.upper(), 0) for node in self.nodes))
            for device in ("gpu", "npu", "cpu")
        }

    def device(self, declared: str) -> str:
        """What ranks run on, with `auto` decided."""
        if declared != "auto":
            return declared
        return next((device for device in ("gpu", "npu") if self.per_node(device)), "cpu")

    def per_node(self, device: str) -> int:
        """The most devices of this kind that one node has."""
        return int(max((node.get(device.upper(), 0) for node in self.nodes), default=0))

    def holds(self, gangs: Iterable[Sequence[Resources]]) -> bool:
        """Whether these gangs fit together. Each is given as what it reserves on each of its nodes."""
        free = [dict(node) for node in self.nodes]
        for gang in sorted(gangs, key=lambda one: -sum(one[0].values())):
            able = [
                node for node in free if all(node.get(name, 0) >= n - 1e-9 for name, n in gang[0].items())
            ]
            if len(able) < len(gang):
                return False
            # One that spans nodes takes the emptiest, so that the next still finds several with room.
            able.sort(key=lambda node: sum(node.get(name, 0) for name in gang[0]), reverse=len(gang) > 1)
            for node in able[: len(gang)]:
                node.update({name: node.get(name, 0) - amount for name, amount in gang[0].items()})
        return True


def _reservable(cores: float) -> float:
    """Ray takes whole numbers above 1. Rounding down keeps the cores from limiting the gangs."""
    return math.floor(cores) if cores >= 1 else math.floor(cores * 1000) / 1000


@dataclass(frozen=True)
class Placement:
    """How a sweep's layouts become gangs on the hardware."""

    hardware: Hardware
    device: str
    cpus_per_rank: float
    devices_per_rank: float = 1

    @property
    def devices(self) -> int:
        return self.hardware.counts()[f"{self.device}s"]

    def share(self, ranks: int) -> float:
        """How much of an accelerator each rank of such a gang has.

        Several ranks get whole ones, since NCCL refuses two on one. A share that leaves a useless rest, such
        as 0.4, grows to fill it. Ray counts in ten-thousandths.
        """
        if ranks > 1 or self.device == "cpu":
            return 1
        return 10_000 // int(1 / self.devices_per_rank + 1e-9) / 10_000

    def device_count(self, ranks: int) -> float:
        """What a gang counts for in device-hours."""
        return ranks * self.share(ranks)

    def fits(self, layout: Layout) -> bool:
        return self.device == "cpu" or self._fewest_nodes(layout) is not None

    def shape(self, layout: Layout) -> Shape:
        """The gang for a layout, on as few nodes as hold it. Where it does not fit, on one."""
        return Shape(layout.ranks, self._fewest_nodes(layout) or 1)

    def _fewest_nodes(self, layout: Layout) -> int | None:
        """Each tensor group is inside one."""
        each = self.cpus_per_rank if self.device == "cpu" else 1
        for nodes in range(1, len(self.hardware.nodes) + 1):
            ranks, rest = divmod(layout.ranks, nodes)
            able = sum(node.get(self.device.upper(), 0) >= ranks * each for node in self.hardware.nodes)
            if not rest and not ranks % layout.tensor and able >= nodes:
                return nodes
        return None

    def resources(self, shape: Shape) -> Resources:
        """What a gang reserves on each of its nodes. CPU ranks may share cores."""
        name, count = self.device.upper(), self.device_count(shape.ranks) / shape.nodes
        if self.device == "cpu":
            most = max(self.hardware.per_node("cpu"), 1)
            return {"CPU": _reservable(min(count * self.cpus_per_rank, most))}
        cores = min(node.get("CPU", 0) * count / node[name] for node in self.hardware.nodes if node.get(name))
        return {name: count, "CPU": _reservable(cores)}

    def gangs_that_fit(self, layout: Layout) -> int:
        shape = self.shape(layout)
        gang = self.resources(shape)
        places = sum(
            min(int(node.get(name, 0) / amount + 1e-9) for name, amount in gang.items() if amount)
            for node in self.hardware.nodes
        )
        return places // shape.nodes


def c_compiler() -> str | None:
    """The C compiler that Triton would use, or None if that or Python's headers are missing."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return next(filter(None, map(shutil.which, names)), None) if has_headers else None
