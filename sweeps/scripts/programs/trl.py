"""TRL's command, which hands the flags that it does not know to accelerate."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..launchers.base import NodePlacement
from .base import Program, SelfLaunch, launcher_flags, runs_alone


class Trl(Program):
    names = ("trl",)
    commands = ("sft", "dpo", "grpo", "kto", "reward", "rloo")

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch.cut(words, "accelerate", start, ends_at_program=False)

    def _placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        has_config = any(word.partition("=")[0] == "--config" for word in launch.options)  # it may set ranks
        if runs_alone(launch, placement, env, cwd) and not has_config:
            return launch.words, {}
        flags, variables = launcher_flags(launch, placement, env, cwd)
        return [*launch.head, *flags], variables
