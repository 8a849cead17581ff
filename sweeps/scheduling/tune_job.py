"""What Ray Tune is given to run."""

from dataclasses import dataclass

from ..core.hardware import Placement
from ..driver.trial_source import TrialSource
from ..gangs.config import GangConfig


@dataclass(frozen=True, eq=False)
class TuneJob:
    """The trials of one sweep or probe, with what their gangs are told and what those reserve."""

    source: TrialSource
    gang_config: GangConfig
    placement: Placement
