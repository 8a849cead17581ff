"""The Ray actors of a gang: Tune's, which holds its coordinator, and a deputy on each further node."""

import time
from typing import Any

import ray
from ray import tune
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from ..core.messages import Assignment, Ended, Order
from ..gangs.config import GangConfig
from ..gangs.coordinator import Coordinator
from ..gangs.environment import LOOPBACK
from ..gangs.node import GangNode, NodeShare
from ..gangs.rank_messages import GangFailure

_BATCH_SECONDS = 0.5
_IDLE_SECONDS = 0.1


def _host(gang_config: GangConfig, config: dict[str, Any], node: int) -> GangNode:
    nodes = config["nodes"]
    address = LOOPBACK if nodes == 1 else ray.util.get_node_ip_address()
    return GangNode(
        gang_config, NodeShare(config["ranks"] // nodes, config["resources"]["CPU"], node, nodes, address)
    )


class GangActor(tune.Trainable):
    """Lives as long as its gang, and takes one trial after another."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config["resources"]] * config["nodes"], strategy="STRICT_SPREAD")

    def setup(self, config: dict[str, Any]) -> None:
        self._config = config
        self._coordinator: Coordinator | None = None
        self._is_busy = self._has_stepped = False

    def assign(self, assignment: Assignment, gang_config: GangConfig | None) -> None:
        """The GangConfig comes with the first trial. Tune would write its secrets to disk."""
        self._is_busy = True
        if gang_config:
            deputies: list[Any] = [
                _Remote(gang_config, self._config, n) for n in range(1, self._config["nodes"])
            ]
            self._coordinator = Coordinator(gang_config, [_host(gang_config, self._config, 0), *deputies])
        assert self._coordinator
        self._coordinator.start(assignment)

    def order(self, order: Order) -> None:
        if self._coordinator:
            self._coordinator.order(order)

    def step(self) -> dict[str, Any]:
        if not self._is_busy:
            time.sleep(_IDLE_SECONDS * self._has_stepped)
            self._has_stepped = True
            return {"events": []}
        assert self._coordinator, "the gang could not be set up"
        events = self._coordinator.events(_BATCH_SECONDS)
        self._is_busy = not (events and isinstance(events[-1], Ended))
        return {"events": events}

    def cleanup(self) -> None:
        if self._coordinator:
            self._coordinator.close()


class _NodeActor:
    def __init__(self, gang_config: GangConfig, config: dict[str, Any], node: int) -> None:
        self._host = _host(gang_config, config, node)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._host, method)(*arguments)


class _Remote:
    """Stands in for the GangNode of another node."""

    def __init__(self, gang_config: GangConfig, config: dict[str, Any], node: int) -> None:
        resources = dict(config["resources"])
        strategy = PlacementGroupSchedulingStrategy(ray.util.get_current_placement_group(), node)
        options = {
            "num_cpus": resources.pop("CPU"),
            "num_gpus": resources.pop("GPU", 0),
            "resources": resources,
        }
        self._actor = (
            ray.remote(_NodeActor)
            .options(scheduling_strategy=strategy, **options)
            .remote(gang_config, config, node)
        )
        self._node = node

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return ray.get(self._actor.call.remote(method, *arguments))
            except ray.exceptions.RayTaskError as error:
                raise GangFailure(f"node {self._node} of the gang raised {error.cause!r}") from None
            except ray.exceptions.RayError:
                raise GangFailure(f"node {self._node} of the gang was lost", fault="node") from None

        return call
