"""What a command line may not have: a shell's syntax, and ways around the devices that it was given."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from ..core.errors import Key, Problem, dotted
from ..core.variables import RESERVED

_OPERATOR = re.compile(r"\|\|?|&&?|;|\|&|[12&]?>>?(?:&[12])?|<")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=")
_SHELLS = ("sh", "bash", "zsh", "dash")
_OWN_DEVICES = "Remove it. A trial sees only the devices of its gang, numbered from 0."


def line_problems(words: list[str], key: Key) -> Iterator[Problem]:
    """The problems of one command line, which the sweep file has under `key`."""
    where = dotted(key)
    if not words or any("\0" in word for word in words):
        yield Problem(f"{where} is empty, or has a null character", "Give the script and its arguments.", key)
        return
    program = PurePosixPath(words[0]).name
    for word in filter(_OPERATOR.fullmatch, words):
        fix = "Output is kept in the trial's logs, and further commands go under `before` or `after`."
        yield Problem(f"{where} has `{word}`, but no shell runs it", fix, key)
    if match := _ASSIGNMENT.match(words[0]):
        fix = _OWN_DEVICES if match[1] in RESERVED else "Put it under `env`."
        yield Problem(f"{where} starts by setting {match[1]}, but no shell runs it", fix, key)
    elif program in ("env", *_SHELLS):
        for name in RESERVED & {name for word in words for name in _ASSIGNMENT.findall(word)}:
            yield Problem(f"{where} sets {name}, which would escape its gang", _OWN_DEVICES, key)
    if program == "accelerate" and any(word.startswith(("--gpu_ids", "--gpu-ids")) for word in words):
        yield Problem(f"{where} has --gpu_ids, which would escape its gang", _OWN_DEVICES, key)
    if program in _SHELLS and "-c" in words[:-1] and "${" in words[words.index("-c") + 1].replace("$$", ""):
        fix = "Pass it as an argument, as in `bash -c 'run \"$1\"' bash ${name}`."
        yield Problem(f"{where} puts a value into the text of a shell command, which could run it", fix, key)
