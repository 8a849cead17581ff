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
    """Starts the ranks of one node. It knows its own flags, so that sweep can replace the user's."""

    name: str
    modules: tuple[str, ...]
    """What may follow `python -m` to start it."""
    rank_variable = "RANK"
    switches: frozenset[str] = frozenset()
    """Its flags that take no value. All flags are written here as `flag_name` gives them."""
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
        each = len(listed.replace("@", ",").split(",")) if listed else visible
        if count.isdecimal():
            each = int(count)
        elif "$" in listed + count:
            each = None
        return each * int(nodes) if each and nodes.isdecimal() else None


def module_line(module: str, flags: Mapping[str, object]) -> list[str]:
    """The arguments with which an interpreter runs the module with these flags."""
    return ["-m", module, *(f"--{name}={value}" for name, value in flags.items())]


def flag_name(word: str) -> str:
    """A flag as a `Launcher` lists it: with `_`, and without its leading dashes."""
    return word.lstrip("-").replace("-", "_")
