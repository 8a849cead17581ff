"""One job as a sweep file gives it: its words as templates, its variables, and its number of ranks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..core.secrets.names import SECRET_NAME
from ..core.variables import RESERVED, VISIBLE_DEVICES
from ..scripts.launchers import OWNED_VARIABLES
from ..scripts.launchers.accelerate import named_config
from ..scripts.launchers.programs import find_program
from ..scripts.outputs import moved_into_trial, outputs_of
from ..scripts.recognition import Launch, recognise
from .calls import Call
from .shell import PLACEHOLDER, Piece, Shell, Word, quoted, text_of

_FOLDER_FLAG = re.compile(r"(?i)dir|path|out|save|log|ckpt|res")
_NAME_FLAG = re.compile(r"(?i)^-*[\w.-]*(?:name|version|revision|tag|suffix|prefix|dir|path|_id)$")
_COUNT = re.compile(r"(?:--num[_-]processes|-np)[= ](\d+)")
_DEVICES = re.compile(
    r"(?:^| )[-+\w.]*?\b(?:(?:n|num)[_-]?gpus?(?:[_-]per[_-]node)?|gpus|devices)[= ](\d+(?:,\d+)*)(?= |$)"
)
_NODES = re.compile(r"\b(?:nnodes|num[_-]nodes)[= ](\d+)")
_SLURM_ONLY = re.compile(r"SLURM_|NODE_RANK$|NNODES$")


@dataclass
class Step:
    """One command of one trial."""

    launch: Launch
    """Its words are templates."""
    texts: list[str | None]
    """What those words come to in this turn of the loops, where that is known."""
    env: dict[str, tuple[str, str | None]]
    folder: str


def template(word: Word, call: Call, shell: Shell, flag: str = "") -> str:
    """The word as a template. A number that is part of a name, or is one, keeps its spelling."""
    own = "".join(piece.text or "" if not piece.hole else "\0" for piece in word)
    key = re.fullmatch(r"(?:([-+\w./]+)=)?\0", own)
    is_name = not key or bool(_NAME_FLAG.search(key[1] or flag))

    def spelt(piece: Piece) -> str:
        if piece.is_stamp:
            return "${trial_id}"
        if piece.hole and all(call.loops.get(name) == value for name, value in piece.loops):
            return f"${{{shell.as_spelt(piece.hole) if is_name else piece.hole}}}"
        return (piece.text or "").replace("$", "$$")

    return "".join(map(spelt, word))


def _argument(word: Word, flag: str, call: Call, shell: Shell) -> str:
    """A time-stamped folder becomes the trial's, and a placeholder a parameter."""
    text = template(word, call, shell, flag)
    key = re.match(r"[-\w.]+=", text)
    start, value = (key[0], text[key.end() :]) if key else ("", text)
    if any(piece.is_stamp for piece in word) and ("/" in value or _FOLDER_FLAG.search(start or flag)):
        folder, _, rest = value.rpartition("${trial_id}")
        name, slash, inner = rest.partition("/")
        if not slash and (re.search(r"\.[A-Za-z]{2,11}$", name) or re.search(r"file=?$", start or flag)):
            return f"{start}${{trial_dir}}/{folder.rpartition('/')[2]}${{trial_id}}{name}"
        return f"{start}${{trial_dir}}{slash}{inner}"
    if PLACEHOLDER.fullmatch(value) and text_of(word):
        shell.line = call.line
        return f"{start}${{{shell.unknown(value, 'the argument is the placeholder', start or flag).hole}}}"
    return text


def step_of(call: Call, shell: Shell) -> Step:
    """Turns a job into a command of a trial, and remarks on what it drops."""
    texts = call.texts
    words = [_argument(word, flag, call, shell) for word, flag in zip(call.words, ["", *texts], strict=False)]
    launch = recognise([texts[0] if "${" in words[0] and texts[0] != "$" else words[0], *words[1:]])
    _set_ranks(launch, call, shell)
    _remark_on(launch, call, shell)
    known = {
        word: None if "${trial_" in word else text_of(own)
        for word, own in zip(words, call.words, strict=True)
    }
    own = [known.get(word, word) for word in launch.words]
    return Step(launch, own, _env(call, shell), template(call.folder, call, shell, "dir"))


def move_outputs(steps: Sequence[Step], main: int, call: Call, shell: Shell) -> None:
    """Has one trial's commands write into its own folder."""
    lines = [step.launch.words for step in steps]
    fixed = [one for one in outputs_of(lines[main]) if "${trial_" not in one.path]
    moved = moved_into_trial(lines, main, fixed)
    for step, words in zip(steps, moved, strict=True) if moved else ():
        changes = zip(words, step.launch.words, step.texts, strict=True)
        step.launch.words, step.texts = words, [text if new == old else None for new, old, text in changes]
    fate = "is now inside each trial's folder" if moved else "stays, since the job may also read from there"
    for output in fixed:
        shell.remark(f"the path of {output.name} {fate}", call.line)


def _remark_on(launch: Launch, call: Call, shell: Shell) -> None:
    if re.fullmatch(r"python\d\.\d+", python := call.texts[0]):
        shell.remark(f"{python} becomes the interpreter that runs sweep, unless you set `python`", call.line)
    if flags := ", ".join(f"--{flag}" for flag in launch.owned):
        shell.remark(f"dropped the launcher's {flags}, which sweep sets", call.line)
    if launch.had_local_rank:
        cause = "torchrun takes the place of torch.distributed.launch, and sets LOCAL_RANK"
        shell.remark(f"{cause}: add `--local_rank=${{local_rank}}` if the program needs it", call.line)


def _env(call: Call, shell: Shell) -> dict[str, tuple[str, str | None]]:
    env = {}
    for name, (line, word) in call.env.items():
        text = template(word, call, shell, name)
        is_count = name == "NPROC_PER_NODE" and find_program(call.texts)
        if name in RESERVED or name.startswith(OWNED_VARIABLES) or _SLURM_ONLY.match(name) or is_count:
            shell.remark(f"dropped the variable {name}, which sweep sets", line)
        elif SECRET_NAME.search(name):
            shell.remark(f"dropped the variable {name}, which looks secret: export it in your shell", line)
        elif len(word) == 1 and word[0].text is None and shell.params.get(word[0].hole or ""):
            shell.remark(f"dropped the variable {quoted(name)}, whose value cannot be known", line)
        else:
            env[name] = text if "${" in text else text_of(word) or "", text_of(word)
    return env


def _set_ranks(launch: Launch, call: Call, shell: Shell) -> None:
    """Works out the job's ranks, and takes the flags that sweep sets out of a program that starts them."""
    env = {name: text for name, (_, word) in call.env.items() if (text := text_of(word)) is not None}
    listed = next((env[name] for name in VISIBLE_DEVICES.values() if env.get(name)), None)
    visible = len(listed.split(",")) if listed else None
    own = find_program(call.texts) if launch.launcher == "none" else None
    asked = own[1].ranks(env, Path(shell.source).parent / (text_of(call.folder) or "")) if own else None
    launch.ranks = asked or recognise(call.texts, visible).ranks or call.allocated or visible
    if own and (templates := find_program(launch.words)):
        launch.words, launch.owned = templates[1].words, templates[1].owned
    elif launch.launcher == "none" and (call.task_count or 1) > 1:
        launch.launcher, launch.ranks = "torchrun", call.task_count
        cause = "torchrun takes the place of srun: the program must read RANK and WORLD_SIZE"
        shell.remark(cause, call.line)
    elif launch.launcher == "none":
        _ranks_from_arguments(launch, call, shell)
    is_script = any(PurePosixPath(text).suffix == ".sh" for text in call.texts[:2])
    if own and not asked and launch.ranks and (config := named_config(own[1].options)):
        shell.remark(f"cannot read the number of ranks in {quoted(config)}: check `ranks`", call.line)
    if launch.ranks is None and (own or is_script or launch.launcher != "none"):
        shell.remark("cannot know the number of ranks: set `ranks`", call.line)


def _ranks_from_arguments(launch: Launch, call: Call, shell: Shell) -> None:
    line = " ".join(call.texts)
    if asked := _COUNT.search(line):
        launch.ranks = int(asked[1])
    elif devices := _DEVICES.search(line):
        if "," in devices[1]:
            cause = "names devices, and a trial sees its own from 0 on: change it, and set `ranks`"
            shell.remark(f"`{devices[0].strip()}` {cause}", call.line)
        elif int(devices[1]) > 1:
            launch.ranks = int(devices[1]) * int(nodes[1] if (nodes := _NODES.search(line)) else 1)
            shell.remark(f"took the number of ranks from `{devices[0].strip()}`", call.line)
