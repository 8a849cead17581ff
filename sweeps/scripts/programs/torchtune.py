"""torchtune's `tune run FLAGS recipe`. Any flag there makes it start torchrun."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..launchers.base import NodePlacement
from .base import Program, SelfLaunch, launcher_flags, runs_alone


class Torchtune(Program):
    names = ("tune",)
    commands = ("run",)

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch.cut(words, "torchrun", start, ends_at_program=True)

    def _placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        if not launch.options and runs_alone(launch, placement, env, cwd):
            return launch.words, {}
        flags, variables = launcher_flags(launch, placement, env, cwd)
        endpoint = f"--rdzv_endpoint={placement.master}:{placement.port}"  # or else it runs standalone
        return [*launch.head, *flags, endpoint, *launch.tail], variables
