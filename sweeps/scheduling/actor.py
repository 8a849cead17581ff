"""The Tune actor that holds a gang's resources and its leader."""

from typing import Any

from ray import tune

from ..gangs.leader import Leader
from ..gangs.messages import Assignment, Order

_BATCH_SECONDS = 0.5


class GangActor(tune.Trainable):
    """Tune reuses the actor from one ticket to the next, which is what keeps the ranks warm."""

    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> Any:
        return tune.PlacementGroupFactory([config["resources"]])

    def setup(self, config: dict[str, Any]) -> None:
        self._leader = Leader(config["charter"], config["ranks"], config["resources"]["CPU"])
        self._size = config["ranks"]
        self._is_assigned = False

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        if new_config["ranks"] != self._size:  # CPU gangs of different sizes may reserve the same cores
            self._leader.close()
            self.setup(new_config)
        self._is_assigned = False
        return True

    def assign(self, assignment: Assignment) -> None:
        self._is_assigned = True
        self._leader.start(assignment)

    def order(self, order: Order) -> None:
        self._leader.order(order)

    def step(self) -> dict[str, Any]:
        """The first result of a ticket has no events: it says that the gang is free."""
        return {"events": self._leader.events(_BATCH_SECONDS) if self._is_assigned else []}

    def cleanup(self) -> None:
        self._leader.close()
