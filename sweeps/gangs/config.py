"""What a gang is told once, before its first trial of a sweep."""

from collections.abc import Collection
from dataclasses import dataclass, field

from ..core.messages import Entry
from ..scripts.job import Job
from ..store.checkpoints import Store


@dataclass(frozen=True, repr=False)
class GangConfig:
    """What all gangs of a sweep share. It may hold secrets, so it has no repr for Tune to log."""

    entry: Entry | Job
    device: str
    cwd: str
    env: dict[str, str | None]
    """Changes to the environment that the coordinator inherited. None removes a variable."""
    silence: float
    grace: float
    checkpoint_every: float
    keeps_final: bool
    waits_at_rungs: bool
    store: Store
    is_folder_shared: bool = True
    """If not, each node works in a folder of its own, and its files travel through the store."""
    code: dict[str, bytes] = field(default_factory=dict)
    """The user's files by absolute path, for nodes that do not have them."""
    forkserver: str | None = None
    """The socket of the process that ranks are forked from."""
    reuse_ranks: bool = False
    """Whether a function's process serves trial after trial, as a built-in task's does."""
    secrets: Collection[str] = ()
    """To be hidden in errors and in our files, besides the values of secret variables."""
