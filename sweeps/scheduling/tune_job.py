"""What Ray Tune is given to run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..core.hardware import Placement, Shape
from ..driver.trial_source import TrialSource
from ..gangs.config import GangConfig

if TYPE_CHECKING:
    from .actor import GangSpec


@dataclass(eq=False)
class TuneJob:
    """The trials of one sweep or probe, with what their gangs are told and what those reserve."""

    source: TrialSource
    gang_config: GangConfig
    placement: Placement
    _gangs: dict[Shape, Any] = field(default_factory=dict)
    _stored_config: Any = None

    def unless_done(self) -> list["TuneJob"]:
        """The open jobs of a run that has only this one."""
        return [] if self.source.is_done else [self]

    def gang(self, shape: Shape) -> Any:
        """The placement group factory of a gang: a bundle on each of its nodes."""
        from ray.tune import PlacementGroupFactory

        if shape not in self._gangs:
            bundles = [self.placement.resources(shape)] * shape.nodes
            self._gangs[shape] = PlacementGroupFactory(bundles, strategy="STRICT_SPREAD")
        return self._gangs[shape]

    def gang_spec(self, shape: Shape) -> "GangSpec":
        import ray

        from .actor import GangSpec

        self._stored_config = self._stored_config or ray.put(self.gang_config)
        return GangSpec(self._stored_config, shape, self.placement.resources(shape))
