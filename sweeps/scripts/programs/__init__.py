"""The programs that start their own ranks. A new one is a file here, and an entry below."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from ..launchers.accelerate import Accelerate
from .accelerate import AccelerateLaunch
from .axolotl import Axolotl
from .base import Program, SelfLaunch
from .by_variables import ByVariables
from .torchtune import Torchtune
from .trl import Trl

PROGRAMS: dict[str, Program] = {
    name: kind() for kind in (AccelerateLaunch, Trl, Torchtune, Axolotl, ByVariables) for name in kind.names
}


def find_program(words: Sequence[str]) -> tuple[Program, SelfLaunch] | None:
    """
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
