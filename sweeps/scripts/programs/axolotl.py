"""`axolotl train config.yaml --launcher NAME -- FLAGS`. The launcher is accelerate by default."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..launchers import LAUNCHERS
from ..launchers.base import NodePlacement
from .base import Program, SelfLaunch, launcher_flags, runs_alone


class Axolotl(Program):
    names = ("axolotl",)
    commands = ("train",)

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        end = words.index("--") if "--" in words else len(words)
        own = [part for word in words[start:end] for part in word.split("=", 1)]
        launcher = own[own.index("--launcher") + 1] if "--launcher" in own[:-1] else "accelerate"
        if launcher not in ("accelerate", "torchrun"):
            return None
        return SelfLaunch.cut(words, launcher, min(end + 1, len(words)), ends_at_program=False)

    def _placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        if launch.launcher is LAUNCHERS["accelerate"] and runs_alone(launch, placement, env, cwd):
            return launch.words, {}
        flags, variables = launcher_flags(launch, placement, env, cwd)
        return [*launch.head, *["--"] * ("--" not in launch.head), *flags], variables
