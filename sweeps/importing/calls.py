"""A command that starts a job, and how one is told from the others."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..scripts.launchers import LAUNCHERS
from ..scripts.launchers.programs import PROGRAMS
from ..scripts.recognition import is_python, recognise
from .shell import Word, text_of

_WRAPPERS = ("nohup", "time", "exec", "srun", "stdbuf", "nice", "timeout", "env", "command", "setsid")
_ENVIRONMENT_RUNNERS = ("uv", "poetry", "pdm", "pipenv", "pixi", "conda", "mamba", "micromamba")
_OTHER_LAUNCHERS = (*PROGRAMS, "mpirun", "horovodrun", "xtuner")
_TRAINS = re.compile(r"train|tun(?:e|ing)|sft|main|(?:^|/)run")


@dataclass(frozen=True)
class Call:
    line: int
    source: str
    words: list[Word]
    env: dict[str, tuple[int, Word]]
    """With the line that set each."""
    folder: Word
    loops: dict[str, str]
    """The loop variables around it, outermost first."""
    section: object
    """The outermost loop around it, or else the call of the function that it is in."""
    label: str
    function: str
    """The one that it is in, if any."""
    task_count: int | None = None
    """The copies that `srun` would start."""
    allocated: int | None = None
    """The devices that `#SBATCH` asks for."""
    files: dict[str, str] = field(default_factory=dict)
    """By path, the texts that the script has written before it."""

    @property
    def texts(self) -> list[str]:
        """What is not known is `$`."""
        return ["$" if (text := text_of(word)) is None else text for word in self.words]


def is_wrapper(program: str) -> bool:
    return PurePosixPath(program).name in (*_WRAPPERS, *_ENVIRONMENT_RUNNERS)


def chooses_environment(wrappers: list[Word]) -> bool:
    return any(text_of(word) in _ENVIRONMENT_RUNNERS for word in wrappers)


def without_wrappers(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """The command, and what stood before it, such as `nohup` or `srun -N 2`."""
    texts = [text_of(word) or "" for word in words]
    if not texts or not (
        is_wrapper(texts[0]) and (texts[0] not in _ENVIRONMENT_RUNNERS or "run" in texts[1:3])
    ):
        return words, []
    start = next((n for n in range(1, len(texts)) if is_job(texts[n:]) or texts[n] in ("bash", "sh")), 0)
    return words[start:], words[:start]


def is_job(texts: list[str]) -> bool:
    name, rest = PurePosixPath(texts[0]).name, [text for text in texts[1:] if text != "-u"]
    if is_python(name):
        return (
            bool(rest)
            and rest[0] not in ("-c", "-", "-V", "--version", "setup.py")
            and rest[:2] not in (["-m", "pip"], ["-m", "venv"])
        )
    if name in ("bash", "sh"):
        return bool(rest) and rest[0].endswith(".sh")
    if name in PROGRAMS:  # its subcommand may be a variable's
        return bool(rest) and (rest[0] in PROGRAMS[name].commands or not re.fullmatch(r"[\w-]+", rest[0]))
    if name in LAUNCHERS:  # and not as a value, as in `--launcher torchrun -- --nnodes=1`
        return bool(rest) and rest[0] != "--"
    return name in _OTHER_LAUNCHERS or name.endswith(".py") or ("/" in texts[0] and name.endswith(".sh"))


def is_launched(call: Call) -> bool:
    return recognise(call.texts).launcher != "none"


def trains(call: Call) -> bool:
    """As against preparing data, or summing results up."""
    texts = call.texts
    program = next((text for text in texts if text.endswith((".py", ".sh"))), " ".join(texts[:3]))
    has_rate = any(re.match(r"--(?:lr|learning[-_]rate)\b", text) for text in texts)
    return (
        is_launched(call)
        or has_rate
        or texts[0] in _OTHER_LAUNCHERS
        or bool(_TRAINS.search(PurePosixPath(program).name))
    )
