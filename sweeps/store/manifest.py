"""The manifest, `sweep.json`: what a sweep is as of its last run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ..core.scoring.objective import Objective
from ..core.scoring.repeats import Dropped
from ..file.settings import Settings
from .provenance import Provenance

FORMAT = 3
"""The format of the sweep folder. `migrations.py` upgrades the earlier ones."""


@dataclass(frozen=True)
class Source:
    """Where a sweep came from: what it takes, besides its settings, to run its trials again."""

    file: str | None = None
    """The sweep file, if there is one."""
    folder: str = ""
    """The project's."""
    is_bundled: bool = False
    is_function: bool = False
    """Its trainable was a function object, which the sweep folder does not have."""
    origin: dict[str, Any] | None = None
    """`Trainable.origin`, if that is known."""
    checkpoints: str | None = None
    """`storage.checkpoints`, as an absolute path or a URI without credentials."""
    device: str = "cpu"
    devices: int = 0
    dir: str | None = None
    """Where the sweep folder was, if that is known."""


@dataclass
class Manifest:
    """A sweep's settings and its list of trials, with no secret in them."""

    name: str
    profile: str | None
    objective: Objective
    trials: list[dict[str, Any]]
    """The `id`, `point`, `params` and `layout` of each trial that belongs to it."""
    to_sample: int
    notes: list[str]
    """What a reader of the results must know, such as that the data is generated."""
    settings: Settings
    format: int = FORMAT
    uid: str = ""
    """Tells its runs from those of other sweeps on a shared MLflow server or database."""
    source: Source = Source()
    baselines: dict[str, float] = field(default_factory=dict)
    """By metric, what always answering with the majority class would score."""
    policy: str | None = None
    """Describes how trials are pruned, so that a change inside a pruner object is noticed too."""
    scored_on: dict[str, list[str]] = field(default_factory=dict)
    """For a built-in task: the hashes, over all trials, of each thing that the objective was measured on."""
    ended: str | None = None
    """Why no further trial is started, though more were asked for."""
    added: dict[str, str | None] = field(default_factory=dict)
    """For each file of `sweep add` that the run has read: its trial's id, or None if it cannot run."""
    dropped: dict[str, Dropped] = field(default_factory=dict)
    """The settings that the race has dropped, each under the id of one of its trials."""
    has_single_draws: bool = False
    """Its random search has drawn seeds and folds like other axes, so it has trials that no plan lists."""
    runs: list[Provenance] = field(default_factory=list)
    """Those that had trials to train, oldest first."""

    @property
    def is_built_in(self) -> bool:
        """Whether the sweep runs a built-in task."""
        return not (self.settings.command or self.source.is_function or ":" in self.settings.trainable)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "objective": self.objective.to_json(),
            "settings": self.settings.to_json(),
            "source": vars(self.source),
            "runs": list(map(vars, self.runs)),
            "dropped": {trial: vars(why) for trial, why in self.dropped.items()},
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        typed = {
            "objective": Objective.from_json(stored["objective"]),
            "settings": Settings.from_json(stored["settings"]),
            "source": Source(**stored["source"]),
            "runs": [Provenance(**one) for one in stored.get("runs", ())],
            "dropped": {trial: Dropped(**why) for trial, why in stored.get("dropped", {}).items()},
        }
        return cls(**{**stored, **typed})
