"""Counts the gangs that Tune holds, to tell whether there is a gang, or room for one, for a further trial.

A trial is named only then. So it is chosen by the latest results, and never waits behind another.
"""

import time
from collections import Counter
from typing import Any, TypeAlias

import ray
from ray.tune import PlacementGroupFactory

from ..core.hardware import Hardware
from . import cluster
from .ray_internals import ActorCache

Gang: TypeAlias = PlacementGroupFactory
"""A gang, known by what it reserves."""

_LINGER_SECONDS = 20
"""How long a gang stays warm with nothing in sight for it, while it is in nobody's way."""
_REFRESH_SECONDS = 1


class GangPool:
    """The busy and the idle gangs of a run, and the room that is left for more."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware, self._refreshed_at = hardware, 0.0
        self._cache: ActorCache | None = None
        self._busy: Counter[Gang] = Counter()
        self._used_at: dict[Gang, float] = {}
        self._fitting: dict[frozenset[tuple[Gang, int]], bool] = {}
        self._scale_up: Any = None

    def attach(self, tune_controller: Any) -> None:
        self._cache = self._cache or ActorCache(tune_controller)

    def idle(self) -> Counter[Gang]:
        return self._cache.idle() if self._cache else Counter()

    def _fit(self, gangs: Counter[Gang]) -> bool:
        if (key := frozenset(gangs.items())) not in self._fitting:
            self._fitting[key] = self._hardware.holds(gang.bundles for gang in gangs.elements())
        return self._fitting[key]

    def has_room(self, gang: Gang) -> bool:
        """Whether such a gang is idle, or would fit. Idle gangs of other shapes count as room."""
        return gang in self.idle() or self._fit(self._busy + Counter([gang]))

    def take(self, gang: Gang) -> None:
        """Counts a gang as busy, for a trial that is about to be staged.

        Releases the idle ones in its way.
        """
        if gang not in self.idle():
            for other in list(self.idle().elements()):
                if not self._fit(self._busy + self.idle() + Counter([gang])):
                    self.release(other)
        self._busy[gang] += 1

    def give_back(self, gang: Gang) -> None:
        """Counts a gang as idle. Call it before Tune pauses or stops the trial."""
        self._busy[gang] -= 1
        self._used_at[gang] = time.monotonic()
        if self._cache:
            self._cache.keep(gang)

    def release(self, gang: Gang) -> None:
        assert self._cache
        self._cache.release(gang)

    def update(self, wanted: list[Gang]) -> None:
        """Releases the gangs that have long been idle, and follows the nodes that join and leave."""
        now = time.monotonic()
        for gang in list(self.idle().elements()):
            if gang not in wanted and now - self._used_at.get(gang, now) > _LINGER_SECONDS:
                self.release(gang)
        if cluster.is_embedded() or now - self._refreshed_at < _REFRESH_SECONDS:
            return
        self._refreshed_at = now
        if (hardware := cluster.find_hardware()) != self._hardware:
            self._hardware, self._fitting = hardware, {}
            self.close()
        self._ask_autoscaler(next((gang for gang in wanted if not self.has_room(gang)), None))

    def _ask_autoscaler(self, gang: Gang | None) -> None:
        """An autoscaler adds nodes for placement groups that wait. Once this one has room, it makes way."""
        if self._scale_up and (
            gang is None or ray.util.placement_group_table(self._scale_up)["state"] != "PENDING"
        ):
            self.close()
        elif gang and not self._scale_up:
            self._scale_up = ray.util.placement_group(gang.bundles, gang.strategy)

    def close(self) -> None:
        """Withdraws the request for more nodes."""
        if self._scale_up:
            ray.util.remove_placement_group(self._scale_up)
        self._scale_up = None
