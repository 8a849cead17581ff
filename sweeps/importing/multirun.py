"""Hydra's `--multirun` as the jobs that it would start one by one."""

import dataclasses
import itertools
import math
import re

from ..file.settings import MAX_TRIALS
from .calls import Call
from .shell import Piece, Shell, Word, plain, quoted, text_of

_OVERRIDE = re.compile(r"([+~]{0,2}[\w./@-]+=)(.*)", re.DOTALL)
_OF_THE_MULTIRUN = re.compile(r"\+*hydra[./](?:sweep|launcher|mode)")
_ITEM = re.compile(r"""(?:\\.|'[^']*'|"[^"]*"|\[[^\]]*\]|\{[^}]*\}|[^,])+""")


def single_runs(call: Call, shell: Shell) -> list[Call]:
    """The call itself if it is no multirun."""
    texts = call.texts
    script = next((place for place, text in enumerate(texts) if place and not text.startswith("-")), 0)
    script = next((place for place, text in enumerate(texts) if text.endswith(".py")), script)
    switches = [
        place
        for place, text in enumerate(texts)
        if text in ("--multirun", "hydra.mode=MULTIRUN")
        or (text == "-m" and place > script and all("=" in one for one in texts[place + 1 : place + 2]))
    ]
    if not switches or not any(map(_OVERRIDE.fullmatch, texts[script + 1 :])):
        return [call]
    shell.line, choices = call.line, list[list[tuple[dict[str, str], Word]]]()
    for place, word in enumerate(call.words):
        if _OF_THE_MULTIRUN.match(texts[place]):
            shell.remark(f"dropped {quoted(texts[place])}, since sweep runs the jobs")
        elif place not in switches:
            choices.append(_choices(word, shell) if place > script else [({}, word)])
    if math.prod(map(len, choices)) > MAX_TRIALS:
        raise shell.refusal(f"the multirun has more than {MAX_TRIALS:,} jobs", "Give fewer values.")
    shell.remark("each job of the multirun is a trial: add any axes that Hydra's config files have")
    has_folder = any(text.lstrip("+").startswith("hydra.run.dir=") for text in texts)
    folder = [] if has_folder else [(Piece("hydra.run.dir="), Piece(None, "trial_dir"))]
    return [
        dataclasses.replace(
            call,
            words=[word for _, word in chosen] + folder,
            loops=call.loops | {name: value for loops, _ in chosen for name, value in loops.items()},
        )
        for chosen in itertools.product(*choices)
    ]


def _choices(word: Word, shell: Shell) -> list[tuple[dict[str, str], Word]]:
    match = _OVERRIDE.fullmatch(text_of(word) or "")
    values = _values(match[2], shell) if match else []
    if not match or values in ([], [match[2]]):
        return [({}, word)]
    axis = shell.axis(re.sub(r"\W+", "_", match[1]).strip("_"))
    return [
        ({axis: value}, (*plain(match[1]), shell.value_of(axis, value, frozenset({(axis, value)}))))
        for value in values
    ]


def _values(text: str, shell: Shell) -> list[str]:
    """
    >>> [_values(text, Shell("")) for text in ("1,2", "[1,2],[3]", "choice(a, b)", "range(1,6,2)")]
    [['1', '2'], ['[1,2]', '[3]'], ['a', 'b'], ['1', '3', '5']]
    """
    function = re.fullmatch(r"(\w+)\((.*)\)", text)
    items = [item.strip() for item in _ITEM.findall(function[2] if function else text)]
    if not function or function[1] == "choice":
        return items
    if function[1] == "range" and 0 < len(items) < 4 and all(re.fullmatch(r"-?\d+", one) for one in items):
        numbers = list(map(int, items))
        if numbers[2:] != [0]:
            return list(map(str, range(*numbers)[: MAX_TRIALS + 1]))
    fix = "List the values with commas, and change the axis in the sweep file afterwards."
    raise shell.refusal(f"the values of Hydra's {quoted(text)} cannot be listed", fix)
