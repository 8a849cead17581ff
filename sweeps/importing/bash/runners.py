"""The tools by which a script starts many jobs at once: Slurm's arrays, GNU parallel, Hydra's multirun."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ...file.settings import MAX_TRIALS
from ..calls import Call, is_job
from ..shell import Piece, Shell, Word, plain, quoted, text_of, texts_of

_SLOT = re.compile(r"(\{\d*\})")
_UNKNOWN_WAYS = re.compile(r"::::\+?|:::\+|--(?:link|xapply|header|colsep|arg-file|pipe).*|-[aCnNXmI].*")
_OTHER_SLOTS = re.compile(r"\{\d*[./#%=][^{}]*\}")
_OVERRIDE = re.compile(r"([+~]{0,2}[\w./@-]+=)(.*)", re.DOTALL)
_OF_THE_MULTIRUN = re.compile(r"\+*hydra[./](?:sweep|launcher|mode)")
_ITEM = re.compile(r"""(?:\\.|'[^']*'|"[^"]*"|\[[^\]]*\]|\{[^}]*\}|[^,])+""")
_SHORT = {"N": "nodes", "n": "ntasks", "a": "array", "G": "gpus"}


@dataclass(frozen=True)
class Allocation:
    """What a script's `#SBATCH` lines ask for."""

    devices: int | None
    tasks: int | None
    array: list[str]
    variables: dict[str, str]
    """Those that Slurm would set."""
    index: str
    """The variable that has a job's place in the array. LSF and PBS have their own."""


def read_allocation(text: str) -> Allocation:
    """Reads the `#SBATCH` lines of a script's text.

    >>> asked = read_allocation("#SBATCH -N 2 --gres=gpu:a100:4\\n#SBATCH --array=0-4:2,9%2")
    >>> asked.devices, asked.array
    (8, ['0', '2', '4', '9'])
    """
    lines = " ".join(line.partition(" #")[0] for line in re.findall(r"(?m)^#SBATCH\s(.*)", text))
    flags = {
        long or _SHORT.get(short, short): value
        for long, short, value in re.findall(r"(?<!\S)(?:--([\w-]+)[= ]+|-(\w) *)([^-\s]\S*)", lines)
    }

    def count(name: str) -> int | None:
        match = re.search(r"(?:^|:)(\d+)(?:-\d+)?$", flags.get(name, ""))
        return int(match[1]) if match else None

    nodes = count("nodes") or 1
    tasks = (
        count("ntasks") or (count("ntasks-per-node") or 0) * nodes or (nodes if "nodes" in flags else None)
    )
    gpus = count("gpus") or (count("gpus-per-task") or 0) * (tasks or 1)
    each = count("gpus-per-node") or count("gres") or gpus // nodes
    others = "".join(*re.findall(r"(?m)^#BSUB +-J +\S*\[(.*?)\]|^#PBS +-[Jt] +(\S+)", text)[:1] or [""])
    ranges = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", (flags.get("array") or others).partition("%")[0])
    array = [
        str(index)
        for first, last, step in ranges
        for index in range(int(first), int(last or first) + 1, int(step or 1) or 1)[: MAX_TRIALS + 1]
    ]
    known = {"NNODES": nodes, "JOB_NUM_NODES": nodes, "NTASKS": tasks}
    known |= {"GPUS_ON_NODE": each, "GPUS_PER_NODE": each}
    variables = {f"SLURM_{name}": str(value) for name, value in known.items() if value and lines}
    index = re.search(r"LSB_JOBINDEX|PBS_ARRAY(?:_INDEX|ID)", text) if others else None
    return Allocation(
        each * nodes or None, tasks, array, variables, index[0] if index else "SLURM_ARRAY_TASK_ID"
    )


def read_parallel(words: list[Word]) -> tuple[list[Word], dict[str, list[Word]]] | None:
    """Reads `parallel -j 2 COMMAND {1} {2} ::: a b ::: c d` as loops around a command.

    Returns the command as the words for `eval`, and the values of each variable in it. None for other uses.
    """
    texts = texts_of(words)
    marks = [place for place, text in enumerate(texts) if text == ":::"]
    end = marks[0] if marks else 0
    start = next((n for n in range(1, end) if is_job(" ".join(texts[n:end]).split() or [""])), None)
    own = texts[1:start] + [text for text in texts if text.startswith(":::")]
    if start is None or any(map(_UNKNOWN_WAYS.fullmatch, own)):
        return None
    line = " ".join(texts[start:end])
    if _OTHER_SLOTS.search(line):
        return None
    names = [_slot_name(line, number, len(marks)) for number in range(1, len(marks) + 1)]
    names = names if len(set(names)) == len(names) else [f"value_{n}" for n in range(1, len(marks) + 1)]
    slots = {f"{{{number}}}": f'"${{{name}}}"' for number, name in enumerate(names, 1)}
    slots["{}"] = " ".join(slots.values())
    command = [tuple(_filled(word, slots)) for word in words[start:end]]
    lists = [words[first + 1 : last] for first, last in itertools.pairwise([*marks, len(words)])]
    return command + [(Piece(slots["{}"]),)] * (not _SLOT.search(line)), dict(zip(names, lists, strict=True))


def _slot_name(line: str, number: int, count: int) -> str:
    """After the flag that takes it."""
    flag = re.search(rf"([A-Za-z][\w-]*)[= ]\{{{number}{'?' * (count == 1)}\}}", line)
    return flag[1].replace("-", "_") if flag and flag[1] != "py" else f"value_{number}"


def _filled(word: Word, slots: dict[str, str]) -> Iterator[Piece]:
    for is_literal, pieces in itertools.groupby(word, lambda one: one.text is not None and not one.hole):
        if is_literal:
            yield Piece(_SLOT.sub(lambda slot: slots.get(slot[0], slot[0]), text_of(tuple(pieces)) or ""))
        else:
            yield from pieces


def single_runs(call: Call, shell: Shell) -> list[Call]:
    """The jobs that Hydra's `--multirun` would start one by one, or the call itself if it is no multirun."""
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
    values = _hydra_values(match[2], shell) if match else []
    if not match or values in ([], [match[2]]):
        return [({}, word)]
    axis = shell.axis(re.sub(r"\W+", "_", match[1]).strip("_"))
    return [
        ({axis: value}, (*plain(match[1]), shell.value_of(axis, value, frozenset({(axis, value)}))))
        for value in values
    ]


def _hydra_values(text: str, shell: Shell) -> list[str]:
    """
    >>> [_hydra_values(text, Shell("")) for text in ("1,2", "[1,2],[3]", "choice(a, b)", "range(1,6,2)")]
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
