"""`accelerate launch FLAGS script.py`, written into a command."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..launchers.base import NodePlacement
from .base import Program, SelfLaunch, launcher_flags


class AccelerateLaunch(Program):
    names = ("accelerate",)
    commands = ("launch",)

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch.cut(words, "accelerate", start, ends_at_program=True)

    def _placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        flags, variables = launcher_flags(launch, placement, env, cwd)
        return [*launch.head, *flags, *launch.tail], variables
