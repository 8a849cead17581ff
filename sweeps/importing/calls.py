"""A command that starts a job, and what tells jobs, trainings and repeats of one from other commands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from ..scripts.launchers import LAUNCHERS
from ..scripts.launchers.programs import PROGRAMS
from ..scripts.outputs import outputs_of
from ..scripts.recognition import is_python, recognise
from .shell import Word, text_of, texts_of

_WRAPPERS = ("nohup", "time", "exec", "srun", "stdbuf", "nice", "timeout", "env", "command", "setsid")
_ENVIRONMENT_RUNNERS = ("uv", "poetry", "pdm", "pipenv", "pixi", "conda", "mamba", "micromamba")
_CONTAINERS = ("apptainer", "singularity", "docker", "podman")
_OTHER_LAUNCHERS = (*PROGRAMS, "mpirun", "horovodrun", "xtuner")
_FLAG = re.compile(r"--?[A-Za-z]|[\w.+]+=")
_STAGE = re.compile(r"(?i)-*(?:do[_-]\w+|(?:only[_-])?(?:eval|evaluate|test|predict)(?:[_-]only)?|resume\w*)")
_STAGE_SETTING = re.compile(r"(?i)\b(?:mode|stage|phase)[= ](\S+)")
_MAX_OTHER_FLAGS = 2
_TRAINS = re.compile(r"train|tun(?:e|ing)|sft|main|(?:^|/)run")

Environment = dict[str, tuple[int, Word]]
"""Variables, with the line that set each."""


@dataclass(frozen=True)
class Call:
    """One start of a job, with what the shell knew at that moment."""

    line: int
    source: str
    words: list[Word]
    env: Environment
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
        """The words as text, where one that is not known is `$`."""
        return ["$" if (text := text_of(word)) is None else text for word in self.words]


def is_wrapper(program: str) -> bool:
    return PurePosixPath(program).name in (*_WRAPPERS, *_ENVIRONMENT_RUNNERS, *_CONTAINERS)


def chooses_environment(wrappers: list[Word]) -> bool:
    return any(
        PurePosixPath(text).name in (*_ENVIRONMENT_RUNNERS, *_CONTAINERS) for text in texts_of(wrappers)
    )


def without_wrappers(words: list[Word]) -> tuple[list[Word], list[Word]]:
    """The command, and what stood before it, such as `nohup` or `srun -N 2`."""
    texts = ["".join(piece.text or "" for piece in word) for word in words[:1]] + texts_of(words[1:])
    if not (texts and is_wrapper(texts[0])) or (texts[0] in _ENVIRONMENT_RUNNERS and "run" not in texts[1:3]):
        return words, []
    start = next((n for n in range(1, len(texts)) if is_job(texts[n:]) or texts[n] in ("bash", "sh")), 0)
    return words[start:], words[:start]


def is_job(texts: list[str]) -> bool:
    """Whether these words start a program that may train."""
    name, rest = PurePosixPath(texts[0]).name, [text for text in texts[1:] if text != "-u"]
    if is_python(name):
        installs = rest[:1] == ["setup.py"] or rest[:2] in (["-m", "pip"], ["-m", "venv"])
        return bool(rest) and rest[0] not in ("-c", "-", "-V", "--version") and not installs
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
    """Whether the job seems to train, as against preparing data or summing results up."""
    texts = call.texts
    program = next((text for text in texts if text.endswith((".py", ".sh"))), " ".join(texts[:3]))
    has_rate = any(re.match(r"--(?:lr|learning[-_]rate)\b", text) for text in texts)
    is_named_so = texts[0] in _OTHER_LAUNCHERS or bool(_TRAINS.search(PurePosixPath(program).name))
    return is_launched(call) or has_rate or is_named_so


def program_of(call: Call) -> tuple[str, ...]:
    """The job's launcher, and its words up to the script or the subcommand."""
    launch = recognise(call.texts)
    words = launch.words
    end = next((place + 1 for place, word in enumerate(words) if word.endswith((".py", ".sh"))), None)
    return launch.launcher, *words[: end or (words.index("-m") + 2 if "-m" in words[:3] else 2)]


def are_repeats(calls: Sequence[Call]) -> bool:
    """Whether jobs are points of one search, and not the stages of a pipeline or separate cases.

    They must run one program with much the same flags, and none may read what another has written.
    """
    lines = [recognise(call.texts).words for call in calls]
    flags = [{word.partition("=")[0] for word in line if _FLAG.match(word)} for line in lines]
    varying = set.union(*flags) - set.intersection(*flags)
    stages = {tuple(_STAGE_SETTING.findall(" ".join(line))) for line in lines}
    written = {output.bare_path for line in lines for output in outputs_of(line)}
    return (
        len({(program_of(call), call.function) for call in calls}) == 1
        and len(varying) <= _MAX_OTHER_FLAGS
        and len(stages) == 1
        and not any(map(_STAGE.fullmatch, varying))
        and not any(_reads_another(line, written - {"$"}) for line in lines)
    )


def _reads_another(line: list[str], written: set[str]) -> bool:
    own = list(outputs_of(line))
    places = {one.place for one in own}
    others = written - {one.bare_path for one in own}
    paths = (word.split("=", 1)[-1].removeprefix("./") for at, word in enumerate(line) if at not in places)
    parts = [path.split("/") for path in paths]
    return any("/".join(path[:end]) in others for path in parts for end in range(1, len(path) + 1))
