"""Works out how many ranks an imported job has, and says so where that cannot be known."""

import re
from pathlib import Path, PurePosixPath

from ..core.variables import VISIBLE_DEVICES
from ..scripts.launchers.accelerate import named_config
from ..scripts.launchers.programs import find_program
from ..scripts.recognition import Launch, recognise
from .calls import Call
from .shell import Shell, quoted, text_of

_COUNT = re.compile(r"(?:--num[_-]processes|-np)[= ](\d+)")
_DEVICES = re.compile(
    r"(?:^| )[-+\w.]*?\b(?:(?:n|num)[_-]?gpus?(?:[_-]per[_-]node)?|gpus|devices)[= ](\d+(?:,\d+)*)(?= |$)"
)
_NODES = re.compile(r"\b(?:nnodes|num[_-]nodes)[= ](\d+)")


def set_ranks(launch: Launch, call: Call, shell: Shell) -> None:
    """Also takes the flags that sweep sets out of a program that starts its own ranks."""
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
        shell.remarks.add(call.line, cause)
    elif launch.launcher == "none":
        _from_arguments(launch, call, shell)
    is_script = any(PurePosixPath(text).suffix == ".sh" for text in call.texts[:2])
    if own and not asked and launch.ranks and (config := named_config(own[1].options)):
        shell.remarks.add(call.line, f"cannot read the number of ranks in {quoted(config)}: check `ranks`")
    if launch.ranks is None and (own or is_script or launch.launcher != "none"):
        shell.remarks.add(call.line, "cannot know the number of ranks: set `ranks`")


def _from_arguments(launch: Launch, call: Call, shell: Shell) -> None:
    line = " ".join(call.texts)
    if asked := _COUNT.search(line):
        launch.ranks = int(asked[1])
    elif devices := _DEVICES.search(line):
        if "," in devices[1]:
            cause = "names devices, and a trial sees its own from 0 on: change it, and set `ranks`"
            shell.remarks.add(call.line, f"`{devices[0].strip()}` {cause}")
        elif int(devices[1]) > 1:
            launch.ranks = int(devices[1]) * int(nodes[1] if (nodes := _NODES.search(line)) else 1)
            shell.remarks.add(call.line, f"took the number of ranks from `{devices[0].strip()}`")
