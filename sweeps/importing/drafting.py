"""From a script's jobs to the keys of a sweep file: one grid, or named cases."""

import copy
import dataclasses
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from ..own.search_spaces import canonical
from ..scripts.launchers import LAUNCHERS
from ..scripts.outputs import outputs_of
from ..scripts.recognition import recognise
from .axes import Axes, Irregular
from .calls import Call, are_repeats, is_launched, program_of, trains
from .shell import Shell, quoted
from .templates import Step, move_outputs, step_of

_EVALUATES = re.compile(r"(?i)--do_eval(?![= ](?:false|0))|--eval(?:uation)?_strategy[= ](?:steps|epoch)")
_SCORES = re.compile(r"(?i)eval|test|predict|infer|scor|plot|generat|decod|convert|export|merge|collect")
"""In the name of a program that comes after a training, and is not what that has prepared for."""

Keys = dict[str, Any]
_Section = list[list[Call]]
"""The calls of each trial."""


def draft(calls: list[Call], shell: Shell) -> tuple[Keys, str]:
    """The keys of the sweep file for these jobs, and what it comes to in a few words."""
    sections = _sections(calls)
    is_job = _are_jobs(sections)
    if joined := _joined(sections, is_job, shell):
        sections, is_job = joined
    setup, grids = [], list[tuple[str, Keys, int]]()
    for wanted, section in zip(is_job, sections, strict=True):
        if wanted:
            grids += _grids(section, shell, is_alone=sum(is_job) == 1)
            continue
        for call in (call for trial in section for call in trial):
            if grids:
                shell.remark(f"dropped {quoted(call.source)}, which is no trial", call.line)
            else:
                setup.append(step_of(dataclasses.replace(call, loops={}), shell).launch.words)
    keys: Keys = {"setup": setup}
    if len(grids) == 1:
        _, own, count = grids[0]
        ranks = f" of {own['ranks']} ranks" if "ranks" in own else ""
        keys, summary = keys | own, f"{count} trial{'s' * (count > 1)}{ranks}"
    else:
        keys, summary = keys | _as_cases(grids), f"{len(grids)} cases, for `sweep check`"
    named = set(re.findall(r"\w+", " ".join(re.findall(r"\$\{([^}]*)\}", repr(keys)))))
    keys["params"] = {name: value for name, value in shell.params.items() if name in named}
    return keys | {"objective": _objective([call for call in calls if trains(call)] or calls)}, summary


def _are_jobs(sections: list[_Section]) -> list[bool]:
    """For each section, whether it has the trials, as against preparing for them or summing them up."""
    firsts = [section[0][0] for section in sections]
    is_job = [any(map(trains, one[0])) or bool(one[0][0].label and not one[0][0].loops) for one in sections]
    if not any(is_job):
        is_looped = [bool(call.loops) for call in firsts]
        is_job = is_looped if any(is_looped) else [*is_job[1:], True]
    if not any(call.loops for call in itertools.compress(firsts, is_job)):
        later = range(is_job.index(True), len(sections))
        grids = [
            n for n in later if len(sections[n]) > 1 and not _SCORES.search(" ".join(program_of(firsts[n])))
        ]
        is_prepared_for = grids and not any(map(is_launched, itertools.compress(firsts, is_job)))
        return [n in grids for n in range(len(sections))] if is_prepared_for else is_job
    return [one and (bool(call.loops) or is_launched(call)) for one, call in zip(is_job, firsts, strict=True)]


def _joined(
    sections: list[_Section], is_job: list[bool], shell: Shell
) -> tuple[list[_Section], list[bool]] | None:
    """With the repeated commands and the loops over the job's program as one section, if they are a grid."""
    program = _programs(sections[is_job.index(True)])
    belongs = [_programs(section) == program for section in sections]
    if sum(belongs) < 2 or any(wanted and not own for wanted, own in zip(is_job, belongs, strict=True)):
        return None
    trials = [
        [dataclasses.replace(call, loops={}, label="") for call in trial]
        for section in itertools.compress(sections, belongs)
        for trial in section
    ]
    try:
        _grid(trials, copy.deepcopy(shell), True)
    except Irregular:
        return None
    if not all(map(are_repeats, zip(*trials, strict=True))):
        return None
    first = belongs.index(True)
    others = [section for section, own in zip(sections, belongs, strict=True) if not own]
    return [*others[:first], trials, *others[first:]], [place == first for place in range(len(others) + 1)]


def _programs(section: _Section) -> list[tuple[str, ...]]:
    return list(map(program_of, section[0]))


def _sections(calls: list[Call]) -> list[_Section]:
    found: defaultdict[object, defaultdict[object, list[Call]]] = defaultdict(lambda: defaultdict(list))
    for call in calls:
        found[call.section, tuple(call.loops)][tuple(call.loops.values())].append(call)
    return [[own for trial in trials.values() for own in _apart(trial)] for trials in found.values()]


def _apart(calls: list[Call]) -> list[list[Call]]:
    """One turn of a loop may start the same program twice, and that is two trials."""
    programs = [recognise(call.texts).words[:2] for call in calls]
    is_repeated = calls[0].loops and all(map(trains, calls)) and all(one == programs[0] for one in programs)
    return [[call] for call in calls] if is_repeated else [calls]


def _grids(section: _Section, shell: Shell, is_alone: bool) -> list[tuple[str, Keys, int]]:
    """One for the whole section if it can be, and else one for each trial.

    Unless it `is_alone`, another may read what it writes, and so its output folders stay.
    """
    first = section[0][0]
    label = first.label if first.label and not first.loops else f"line_{first.line}"
    try:
        return [(label, *_grid(section, shell, is_alone))]
    except Irregular:
        shell.remark("the turns of this loop are too unlike to be a grid, so each is a case", first.line)
    names = ["_".join(f"{name}_{value}" for name, value in trial[0].loops.items()) for trial in section]
    alone = [[[dataclasses.replace(call, loops={}) for call in trial]] for trial in section]
    return [(name, *_grid(one, shell, False)) for name, one in zip(names, alone, strict=True)]


def _grid(section: _Section, shell: Shell, moves_outputs: bool) -> tuple[Keys, int]:
    if len({len(trial) for trial in section}) > 1:
        raise Irregular
    axes = Axes([trial[0].loops for trial in section], shell.params)
    columns = [[step_of(call, shell) for call in calls] for calls in zip(*section, strict=True)]
    main = next((place for place, call in enumerate(section[0]) if trains(call)), len(columns) - 1)
    for trial, calls in zip(zip(*columns, strict=True), section, strict=True) if moves_outputs else ():
        move_outputs(trial, main, calls[main], shell)
    steps, line = columns[main], section[0][main].line
    launch = steps[0].launch
    if len({(one.launch.launcher, one.folder, frozenset(one.env)) for one in steps}) > 1:
        raise Irregular
    config = _take_config(steps, [trial[main] for trial in section], axes, shell)
    lines = [
        axes.words([list(zip(one.launch.words, one.texts, strict=True)) for one in column])
        for column in columns
    ]
    others = [_with_launcher(column[0], words) for column, words in zip(columns, lines, strict=True)]
    counts = [max(step.launch.ranks or 1 for step in trial) for trial in zip(*columns, strict=True)]
    if len(set(counts)) > 1:
        axes.vary_ranks(counts)
    options = [axes.word([(option, None)], "") for option in launch.options]
    keys = {
        "before": others[:main],
        "command": lines[main] if (launch.ranks or 1) == counts[0] else others[main],
        "after": others[main + 1 :],
        "python": launch.python,
        "config": config,
        "env": {name: axes.word([one.env[name] for one in steps], name.lower()) for name in steps[0].env},
    }
    if launch.launcher != "none" and (launch.ranks or 1) == counts[0]:
        keys["launcher"] = {"name": launch.launcher, "options": options} if options else launch.launcher
    if set(counts) == {launch.ranks}:
        keys["ranks"] = counts[0]
    if "${" in steps[0].folder:
        shell.remark("cannot know the folder that this runs in: set `workdir`", line)
    elif steps[0].folder != ".":
        keys["workdir"] = steps[0].folder
    keys["space"], keys["where"], count = axes.space()
    if count < len(section):
        shell.remark(f"{len(section)} runs of the job have only {count} different commands", line)
    for output in outputs_of(lines[main]) if keys["space"] else ():
        if output.is_shared(keys["space"]):
            shell.remark(f"trials would share {quoted(output.path)}, so a run gives each its own", line)
    return {key: value for key, value in keys.items() if value}, count


def _with_launcher(step: Step, words: list[str]) -> list[str]:
    launch = step.launch
    if launch.launcher == "none":
        return words
    launcher = LAUNCHERS[launch.launcher]
    count = [f"--{launcher.rank_counts[0]}={launch.ranks}"] * bool(launch.ranks)
    return [launch.python or "python", "-m", launcher.modules[0], *count, *launch.options, *words]


def _as_cases(grids: list[tuple[str, Keys, int]]) -> Keys:
    """What all of them have alike stands once."""
    cases: dict[str, Keys] = {}
    for label, keys, _ in grids:
        stem = re.sub(r"[^\w.=+-]+", "_", label).strip("._")[:100] or "case"
        cases[stem if stem not in cases else f"{stem}_{len(cases) + 1}"] = keys
    env = _common([keys.get("env", {}) for keys in cases.values()])
    alike = _common(list(cases.values()))
    shared = {key: alike[key] for key in ("launcher", "ranks", "python", "workdir") if key in alike}
    for name, keys in cases.items():
        own = keys | {"env": {key: value for key, value in keys.get("env", {}).items() if key not in env}}
        cases[name] = {key: value for key, value in own.items() if value and key not in shared}
    return shared | {"env": env, "cases": cases}


def _common(mappings: list[Keys]) -> Keys:
    return {key: own for key, own in mappings[0].items() if all(one.get(key) == own for one in mappings)}


def _objective(calls: list[Call]) -> dict[str, str]:
    """What the framework that the arguments point to usually prints."""
    text = f" {' '.join(calls[0].texts)} "
    if " --task " in text and " --valid-data " in text:  # Megatron's finetuning tasks
        return {"metric": "accuracy", "mode": "max"}
    return {"metric": "eval_loss" if _EVALUATES.search(text) else "loss", "mode": "min"}


def _take_config(steps: Sequence[Step], calls: Sequence[Call], axes: Axes, shell: Shell) -> Any:
    """The `config` for a JSON or YAML file that the script writes for each trial's job, or None.

    The argument that names the file becomes `${config}`.
    """
    found = list(filter(None, map(_written_argument, steps, calls)))
    if len(found) < len(steps):
        return None
    trees = []
    for _, _, text in found:
        try:
            trees.append(YAML(typ="safe").load(text))
            canonical(trees[-1])
        except (YAMLError, TypeError, ValueError, RecursionError):
            return None
    if not _have_same_keys(trees):
        return None
    for step, (place, start, _) in zip(steps, found, strict=True):
        step.launch.words[place], step.texts[place] = f"{start}${{config}}", None
    shell.remark("the file that the script writes for the job is now `config`, as JSON", calls[0].line)
    return _config_template(trees, "config", axes)


def _written_argument(step: Step, call: Call) -> tuple[int, str, str] | None:
    """Its place, what stands before the path, and the file's text."""
    for place, text in enumerate(step.texts):
        key, equals, path = (text or "").rpartition("=")
        if posixpath.normpath(path) in call.files:
            return place, key + equals, call.files[posixpath.normpath(path)]
    return None


def _config_template(values: list[Any], name: str, axes: Axes) -> Any:
    first = values[0]
    if _have_same_keys(values):
        return {key: _config_template([one[key] for one in values], str(key), axes) for key in first}
    if len(set(map(canonical, values))) > 1:
        return f"${{{axes.add(name, values)}}}"
    if isinstance(first, list):
        return [_config_template([item], name, axes) for item in first]
    return first.replace("$", "$$") if isinstance(first, str) else first


def _have_same_keys(values: list[Any]) -> bool:
    return all(isinstance(one, dict) and one.keys() == values[0].keys() for one in values)
