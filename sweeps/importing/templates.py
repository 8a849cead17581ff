"""One job as the keys of a sweep file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.secrets.names import SECRET_NAME
from ..core.variables import RESERVED
from ..scripts.launchers import OWNED_VARIABLES
from ..scripts.launchers.programs import find_program
from ..scripts.outputs import moved_into_trial, outputs_of
from ..scripts.recognition import Launch, recognise
from .calls import Call
from .ranks import set_ranks
from .shell import Piece, Shell, Word, quoted, text_of
from .variables import PLACEHOLDER

_FOLDER_FLAG = re.compile(r"(?i)dir|path|out|save|log|ckpt|res")
_NAME_FLAG = re.compile(r"(?i)^-*[\w.-]*(?:name|version|revision|tag|suffix|prefix|dir|path|_id)$")
_SLURM_ONLY = re.compile(r"SLURM_|NODE_RANK$|NNODES$")


@dataclass
class Step:
    launch: Launch
    """Its words are templates."""
    texts: list[str | None]
    """What those words come to in this turn of the loops, where that is known."""
    env: dict[str, tuple[str, str | None]]
    folder: str


def template(word: Word, call: Call, shell: Shell, flag: str = "") -> str:
    """A number that is part of a name, or is one, keeps its spelling."""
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
        is_file = not slash and (
            re.search(r"\.[A-Za-z]{2,11}$", name) or re.search(r"file=?$", start or flag)
        )
        return f"{start}${{trial_dir}}" + (
            f"/{folder.rpartition('/')[2]}${{trial_id}}{name}" if is_file else slash + inner
        )
    if PLACEHOLDER.fullmatch(value) and text_of(word):
        shell.line = call.line
        return f"{start}${{{shell.unknown(value, 'the argument is the placeholder', start or flag).hole}}}"
    return text


def step_of(call: Call, shell: Shell) -> Step:
    texts = call.texts
    words = [
        _argument(word, texts[place - 1] if place else "", call, shell)
        for place, word in enumerate(call.words)
    ]
    launch = recognise(
        [
            known if "${" in word and place == 0 and known != "$" else word
            for place, (word, known) in enumerate(zip(words, texts, strict=True))
        ]
    )
    set_ranks(launch, call, shell)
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
    for output in fixed:
        outcome = (
            "is now inside each trial's folder" if moved else "stays, since the job may also read from there"
        )
        shell.remarks.add(call.line, f"the path of {output.name} {outcome}")


def _remark_on(launch: Launch, call: Call, shell: Shell) -> None:
    if re.fullmatch(r"python\d\.\d+", python := call.texts[0]):
        shell.remarks.add(
            call.line, f"{python} becomes the interpreter that runs sweep, unless you set `python`"
        )
    if launch.owned:
        shell.remarks.add(
            call.line,
            f"dropped the launcher's {', '.join(f'--{flag}' for flag in launch.owned)}, which sweep sets",
        )
    if launch.had_local_rank:
        fix = "add `--local_rank=${local_rank}` if the program needs it"
        shell.remarks.add(
            call.line, f"torchrun takes the place of torch.distributed.launch, and sets LOCAL_RANK: {fix}"
        )


def _env(call: Call, shell: Shell) -> dict[str, tuple[str, str | None]]:
    env = {}
    for name, (line, word) in call.env.items():
        text = template(word, call, shell, name)
        is_count = name == "NPROC_PER_NODE" and find_program(call.texts)
        if name in RESERVED or name.startswith(OWNED_VARIABLES) or _SLURM_ONLY.match(name) or is_count:
            shell.remarks.add(line, f"dropped the variable {name}, which sweep sets")
        elif SECRET_NAME.search(name):
            shell.remarks.add(
                line, f"dropped the variable {name}, which looks secret: export it in your shell"
            )
        elif len(word) == 1 and word[0].text is None and shell.params.get(word[0].hole or ""):
            shell.remarks.add(line, f"dropped the variable {quoted(name)}, whose value cannot be known")
        else:
            env[name] = text if "${" in text else text_of(word) or "", text_of(word)
    return env
