"""LLaMA-Factory and ms-swift start torchrun from `NPROC_PER_NODE`, `NNODES`, `NODE_RANK` and `MASTER_*`."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..launchers.base import NodePlacement
from .base import Program, SelfLaunch


class ByVariables(Program):
    """Every command has the last three."""

    names = ("llamafactory-cli", "lmf", "swift")
    commands = ("train", "sft", "pt", "rlhf")

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch(list(words))

    def _placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        forced = {"FORCE_TORCHRUN": "1"} if placement.nodes * placement.ranks > 1 else {}
        return launch.words, {"NPROC_PER_NODE": str(placement.ranks), **forced}
