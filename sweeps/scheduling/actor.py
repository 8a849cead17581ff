"""The Ray actors of a gang: Tune's, which holds the gang's coordinator, and one on each further node."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune import result as keys
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from ..core.hardware import Resources, Shape
from ..core.messages import Answer, Assignment, Ended
from ..core.scoring.curve import Report
from ..gangs.coordinator import Coordinator
from ..gangs.environment import LOOPBACK
from ..gangs.node import GangNode, NodeShare
from ..gangs.rank_messages import GangFailure
from .ray_internals import MEMORY_MONITOR

EVENTS = "_sweep_events"
"""Carries a gang's events to the scheduler. Callbacks do not see it."""

_BATCH_SECONDS = 0.5
_TUNES_OWN = {
    *keys.AUTO_RESULT_KEYS,
    *(
        keys.DONE,
        keys.SHOULD_CHECKPOINT,
        keys.RESULT_DUPLICATE,
        keys.TIMESTEPS_THIS_ITER,
        keys.EPISODES_THIS_ITER,
    ),
    *("config", "experiment_tag", EVENTS),
}


def as_result(metrics: Mapping[str, float]) -> dict[str, float]:
    """Metrics as a Tune result.

    They keep their names, except where Tune would act on one, as it stops a trial for `done`.
    """
    return {f"metrics/{name}" if name in _TUNES_OWN else name: value for name, value in metrics.items()}


@dataclass(frozen=True)
class GangSpec:
    """What a gang is started with. Trials with equal specs can follow each other on the same ranks."""

    config: Any
    """A reference to the GangConfig in Ray's object store. Tune would write a trial's config to disk."""
    shape: Shape
    resources: Resources
    """On each node."""


def _gang_node(spec: GangSpec, node: int) -> GangNode:
    ranks, nodes = spec.shape
    address = LOOPBACK if nodes == 1 else ray.util.get_node_ip_address()
    config = ray.get(spec.config)
    # Ray's own variable has them in the order of a set, or is not set at all.
    ids = ray.get_runtime_context().get_accelerator_ids().get(config.device.upper(), [])
    devices = tuple(sorted(ids, key=lambda one: (len(one), one)))
    return GangNode(config, NodeShare(ranks // nodes, spec.resources["CPU"], node, nodes, address, devices))


class GangActor(tune.Trainable):
    """The Tune trainable that holds a gang.

    Tune reuses it, and its ranks stay up from one trial to the next.
    """

    def setup(self, config: dict[str, Any]) -> None:
        self._spec: GangSpec | None = None
        self._coordinator: Coordinator | None = None
        self._remote_nodes: list[Any] = []
        self._is_busy = False
        self._metrics: dict[str, float] = {}
        self._fatal: str | None = None

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, assignment: Assignment, spec: GangSpec) -> None:
        """Starts an attempt. Nobody waits for this call, so an error is left for the next `step` to raise."""
        try:
            if not (self._coordinator and spec == self._spec):
                self.cleanup()
                self._remote_nodes = [_RemoteNode(spec, node) for node in range(1, spec.shape.nodes)]
                nodes = [_gang_node(spec, 0), *self._remote_nodes]
                self._spec, self._coordinator = spec, Coordinator(ray.get(spec.config), nodes)
            self._is_busy, self._metrics = True, as_result(assignment.curve.latest)
            self._coordinator.start(assignment)
        except Exception as error:
            self._fatal = f"the gang could not be set up: {error!r}"

    def order(self, order: Answer) -> None:
        if self._coordinator:
            self._coordinator.order(order)

    def step(self) -> dict[str, Any]:
        """The latest value of each metric, and what has happened since the last step."""
        if self._fatal:
            raise RuntimeError(self._fatal)
        if not (self._coordinator and self._is_busy):
            return {EVENTS: []}
        events = self._coordinator.events(_BATCH_SECONDS)
        for event in events:
            if isinstance(event, Report):
                self._metrics |= as_result(event.metrics)
        if events and isinstance(ended := events[-1], Ended):
            self._is_busy = False
            # Tune gives up an actor and its placement group only on an error.
            if ended.fault in ("node", "memory_monitor"):
                self._fatal, events = ended.error, events[:-1]
        return {**self._metrics, EVENTS: events}

    def cleanup(self) -> None:
        if self._coordinator:
            self._coordinator.close()
        for node in self._remote_nodes:  # they hold the resources that their successors need
            node.kill()
        self._coordinator, self._remote_nodes = None, []


class _NodeActor:
    def __init__(self, spec: GangSpec, node: int) -> None:
        self._node = _gang_node(spec, node)

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._node, method)(*arguments)


class _RemoteNode:
    """Has the methods of a GangNode, and runs them on another node."""

    def __init__(self, spec: GangSpec, node: int) -> None:
        resources = dict(spec.resources)
        strategy = PlacementGroupSchedulingStrategy(ray.util.get_current_placement_group(), node)
        options = {
            "num_cpus": resources.pop("CPU"),
            "num_gpus": resources.pop("GPU", 0),
            "resources": resources,
        }
        self._actor = (
            ray.remote(_NodeActor).options(scheduling_strategy=strategy, **options).remote(spec, node)
        )
        self._node = node

    def kill(self) -> None:
        ray.kill(self._actor)

    def __getattr__(self, method: str) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return ray.get(self._actor.call.remote(method, *arguments))
            except ray.exceptions.RayTaskError as error:
                raise GangFailure(f"node {self._node} of the gang raised {error.cause!r}") from None
            except ray.exceptions.OutOfMemoryError:
                raise GangFailure(MEMORY_MONITOR, fault="memory_monitor") from None
            except ray.exceptions.RayError:
                raise GangFailure(f"node {self._node} of the gang was lost", fault="node") from None

        return call
