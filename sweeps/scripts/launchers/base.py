"""What a launcher is."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class NodePlacement:
    """One node's part in a launch."""

    node: int
    nodes: int
    ranks: int
    """On each node."""
    address: str
    master: str
    port: int
    devices: list[str]
    """The physical ids of its accelerators. CPU ranks have none."""
    scratch: Path
    """For the launcher's own files, which may hold the whole environment. It is removed afterwards."""
    free_port: int = 0
    """Another of the first node's ports, for the script's own use."""


class Launcher(ABC):
    name: str
    modules: tuple[str, ...]
    """What may follow `python -m` to start it."""
    rank_variable = "RANK"
    switches: frozenset[str] = frozenset()
    """Its flags that take no value. All flags are written here with `_`, and without the leading dashes."""
    owned: frozenset[str] = frozenset()
    """The flags that choose ports, devices, nodes or log folders, or that would restart workers."""
    node_counts: tuple[str, ...] = ("nnodes",)
    rank_counts: tuple[str, ...] = ("nproc_per_node",)
    device_lists: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    """The starts of the names of variables that would override its flags."""

    @abstractmethod
    def arguments(self, placement: NodePlacement) -> list[str]:
        """What goes between the interpreter and the script."""

    def adjustments(
        self, placement: NodePlacement, options: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        """The user's options as they are passed on, and the variables that they call for."""
        return list(options), {}

    def gives_ranks(self, placement: NodePlacement) -> bool:
        """Whether its workers find their rank in `rank_variable`."""
        return True

    def ranks(self, flags: dict[str, str], visible: int | None) -> int | None:
        """The ranks that a script's flags ask for, if they say. `visible` counts the devices it exposes."""
        nodes = next((flags[name] for name in self.node_counts if name in flags), "1").partition(":")[0]
        count = next((flags[name] for name in self.rank_counts if name in flags), "")
        listed = next((flags[name] for name in self.device_lists if name in flags), "")
        if count.isdecimal():
            each: int | None = int(count)
        else:
            each = (
                None
                if "$" in listed + count
                else len(listed.replace("@", ",").split(","))
                if listed
                else visible
            )
        return each * int(nodes) if each and nodes.isdecimal() else None
