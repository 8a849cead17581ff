"""Tells jobs that are points of one search from those that are stages of a pipeline, or separate cases."""

import re
from collections.abc import Sequence

from ..scripts.outputs import outputs_of
from ..scripts.recognition import recognise
from .calls import Call

_STAGE = re.compile(r"(?i)-*(?:do[_-]\w+|(?:only[_-])?(?:eval|evaluate|test|predict)(?:[_-]only)?|resume\w*)")
_STAGE_SETTING = re.compile(r"(?i)\b(?:mode|stage|phase)[= ](\S+)")
_MAX_OTHER_FLAGS = 2


def program_of(call: Call) -> tuple[str, ...]:
    """Its launcher and its words up to the script or the subcommand."""
    launch = recognise(call.texts)
    words = launch.words
    end = next((place + 1 for place, word in enumerate(words) if word.endswith((".py", ".sh"))), None)
    return launch.launcher, *words[: end or (words.index("-m") + 2 if "-m" in words[:3] else 2)]


def are_repeats(calls: Sequence[Call]) -> bool:
    """Whether they run one program with much the same flags, and none reads what another has written."""
    lines = [recognise(call.texts).words for call in calls]
    flags = [
        {word.partition("=")[0] for word in line if re.match(r"--?[A-Za-z]|[\w.+]+=", word)} for line in lines
    ]
    varying = set.union(*flags) - set.intersection(*flags)
    stages = {tuple(_STAGE_SETTING.findall(" ".join(line))) for line in lines}
    written = {output.path.removeprefix("./").rstrip("/") for line in lines for output in outputs_of(line)}
    return (
        len({(program_of(call), call.function) for call in calls}) == 1
        and len(varying) <= _MAX_OTHER_FLAGS
        and len(stages) == 1
        and not any(map(_STAGE.fullmatch, varying))
        and not any(_reads_another(line, written - {"$"}) for line in lines)
    )


def _reads_another(line: list[str], written: set[str]) -> bool:
    own = list(outputs_of(line))
    places, others = (
        {one.place for one in own},
        written - {one.path.removeprefix("./").rstrip("/") for one in own},
    )
    paths = (
        word.split("=", 1)[-1].removeprefix("./") for place, word in enumerate(line) if place not in places
    )
    parts = [path.split("/") for path in paths]
    return any("/".join(path[:end]) in others for path in parts for end in range(1, len(path) + 1))
