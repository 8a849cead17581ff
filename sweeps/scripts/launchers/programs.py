"""The programs that start their own ranks, such as `accelerate launch` and `tune run`."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from . import LAUNCHERS
from .accelerate import Accelerate, named_config, read_config
from .base import Launcher, NodePlacement, flag_name


@dataclass
class SelfLaunch:
    """A command line, cut around the stretch whose flags go to the launcher inside the program."""

    head: list[str]
    launcher: Launcher | None = None
    """None where variables tell the program its ranks."""
    options: list[str] = field(default_factory=list)
    """The words of that stretch that stay."""
    owned: dict[str, str] = field(default_factory=dict)
    """Its flags that sweep sets, with their values."""
    tail: list[str] = field(default_factory=list)

    @classmethod
    def cut(cls, words: Sequence[str], launcher: str, start: int, ends_at_program: bool) -> "SelfLaunch":
        """Cuts out the stretch from `start` to the first word that is no flag's, or else to the end."""
        kind, rest = LAUNCHERS[launcher], list(words[start:])
        launch = cls(list(words[:start]), kind)
        while rest and (rest[0].startswith("-") or not ends_at_program):
            taken = [rest.pop(0)]
            flag, has_value, value = taken[0].partition("=")
            name = flag_name(flag) if flag.startswith("-") else ""
            takes_value = name not in kind.switches and (ends_at_program or name in kind.owned)
            if takes_value and not has_value and rest:
                taken.append(value := rest.pop(0))
            if name in kind.owned:
                launch.owned[name] = value
            else:
                launch.options += taken
        launch.tail = rest
        return launch

    @property
    def words(self) -> list[str]:
        """The command line without the flags that sweep sets."""
        return [*self.head, *self.options, *self.tail]

    def written_ranks(self, env: Mapping[str, str]) -> int | None:
        """The ranks that its flags or variables ask for."""
        flags = self.owned if self.launcher else {name.lower(): value for name, value in env.items()}
        launcher = self.launcher or LAUNCHERS["torchrun"]
        return launcher.ranks(flags, None) if flags.keys() & launcher.rank_counts else None

    def ranks(self, env: Mapping[str, str], cwd: Path) -> int | None:
        """The written ranks, or else those of an accelerate config file that it names."""
        config = read_config(self.options, env, cwd) if named_config(self.options) else None
        count = (config or {}).get("num_processes")
        return self.written_ranks(env) or (count if isinstance(count, int) and count > 0 else None)


class Program:
    """A command that starts its ranks through a launcher inside it, and passes some of its flags to that."""

    names: tuple[str, ...]
    commands: tuple[str, ...]
    """Those of its subcommands that train."""

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        """Finds the launcher's flags. `start` is the place after the subcommand. None if no ranks start."""
        return SelfLaunch.cut(words, "accelerate", start, ends_at_program=True)

    def placed(
        self, launch: SelfLaunch, placement: NodePlacement, env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        """The command line and the further variables with which it runs on this node of its gang.

        One that asks for fewer ranks than its node has keeps them: it may use the other devices itself.
        """
        asked = launch.written_ranks(env) if placement.nodes == 1 else None
        placement = dataclasses.replace(placement, ranks=min(placement.ranks, asked or placement.ranks))
        is_alone = placement.nodes * placement.ranks == 1
        if launch.launcher is None:  # every command has the variables for the nodes and the port
            forced = {} if is_alone else {"FORCE_TORCHRUN": "1"}
            return launch.words, {"NPROC_PER_NODE": str(placement.ranks), **forced}
        has_config = isinstance(launch.launcher, Accelerate) and read_config(launch.options, env, cwd) != {}
        if is_alone and self._needs_no_flags(launch) and not (launch.owned or has_config):
            return launch.words, {}
        options, variables = launch.launcher.adjustments(placement, launch.options, env, cwd)
        flags = self._stretch(launch, [*options, *launch.launcher.arguments(placement)[2:]], placement)
        return [*launch.head, *flags, *launch.tail], variables

    def _needs_no_flags(self, launch: SelfLaunch) -> bool:
        """Whether it is one process with no port as it stands. Older versions may not take further flags."""
        return False

    def _stretch(self, launch: SelfLaunch, flags: list[str], placement: NodePlacement) -> list[str]:
        """The launcher's flags, as this program must be given them."""
        return flags


class AccelerateLaunch(Program):
    names = ("accelerate",)
    commands = ("launch",)


class Trl(Program):
    names = ("trl",)
    commands = ("sft", "dpo", "grpo", "kto", "reward", "rloo")

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch.cut(words, "accelerate", start, ends_at_program=False)

    def _needs_no_flags(self, launch: SelfLaunch) -> bool:
        return not any(word.partition("=")[0] == "--config" for word in launch.options)  # it may set ranks


class Torchtune(Program):
    names = ("tune",)
    commands = ("run",)

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch.cut(words, "torchrun", start, ends_at_program=True)

    def _needs_no_flags(self, launch: SelfLaunch) -> bool:
        return not launch.options

    def _stretch(self, launch: SelfLaunch, flags: list[str], placement: NodePlacement) -> list[str]:
        return [*flags, f"--rdzv_endpoint={placement.master}:{placement.port}"]  # or else it runs standalone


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

    def _needs_no_flags(self, launch: SelfLaunch) -> bool:
        return isinstance(launch.launcher, Accelerate)

    def _stretch(self, launch: SelfLaunch, flags: list[str], placement: NodePlacement) -> list[str]:
        return flags if "--" in launch.head else ["--", *flags]


class ByVariables(Program):
    """LLaMA-Factory and ms-swift, which learn their ranks from variables."""

    names = ("llamafactory-cli", "lmf", "swift")
    commands = ("train", "sft", "pt", "rlhf")

    def cut(self, words: Sequence[str], start: int) -> SelfLaunch | None:
        return SelfLaunch(list(words))


PROGRAMS: dict[str, Program] = {
    name: kind() for kind in (AccelerateLaunch, Trl, Torchtune, Axolotl, ByVariables) for name in kind.names
}


def find_program(words: Sequence[str]) -> tuple[Program, SelfLaunch] | None:
    """The program that a command line starts and that line cut for it, if it starts its own ranks.

    >>> launch = find_program("tune run --nproc_per_node 4 recipe.py --master_port 1".split())[1]
    >>> launch.words, launch.written_ranks({})
    (['tune', 'run', 'recipe.py', '--master_port', '1'], 4)
    """
    program, start = PROGRAMS.get(PurePosixPath(words[0]).name if words else ""), 2
    if program is None and len(words) > 2 and words[1] == "-m" and words[2] in Accelerate.modules:
        program, start = PROGRAMS["accelerate"], 3
    elif program is None or len(words) < 2 or words[1] not in program.commands:
        return None
    launch = program.cut(words, start)
    return (program, launch) if launch else None
