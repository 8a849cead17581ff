"""A command that starts a job, and how one is told from the others."""

import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..scripts.launchers import LAUNCHERS
from ..scripts.recognition import is_python
from .shell import Word, text_of

_WRAPPERS = ("nohup", "time", "exec", "srun", "stdbuf", "nice", "timeout", "env", "command", "setsid")
_OTHER_LAUNCHERS = ("accelerate", "mpirun", "horovodrun", "llamafactory-cli", "swift", "tune", "xtuner")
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
    task_count: int | None = None
    """The copies that `srun` would start."""
    allocated: int | None = None
    """The devices that `#SBATCH` asks for."""

    @property
    def texts(self) -> list[str]:
        """What is not known is `$`."""
        return ["$" if (text := text_of(word)) is None else text for word in self.words]


def without_wrappers(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """The command, and what stood before it, such as `nohup` or `srun -N 2`."""
    texts = [text_of(word) or "" for word in words]
    if not texts or PurePosixPath(texts[0]).name not in _WRAPPERS:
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
    return name in (*LAUNCHERS, *_OTHER_LAUNCHERS) or ("/" in texts[0] and name.endswith((".py", ".sh")))


def trains(call: Call, has_launcher: bool) -> bool:
    """As against preparing data, or summing results up."""
    texts = call.texts
    program = next((text for text in texts if text.endswith((".py", ".sh"))), " ".join(texts[:3]))
    has_rate = any(re.match(r"--(?:lr|learning[-_]rate)\b", text) for text in texts)
    return (
        has_launcher
        or has_rate
        or texts[0] in _OTHER_LAUNCHERS
        or bool(_TRAINS.search(PurePosixPath(program).name))
    )
