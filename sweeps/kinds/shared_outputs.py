"""Points the outputs that a command's trials would share to each trial's own folder."""

import dataclasses
import os
import re
from collections.abc import Collection
from pathlib import Path

from ..core.errors import Problem
from ..file.settings import Settings
from ..own.search_spaces import assign, flatten
from ..scripts.arguments import already_passed, passes_all
from ..scripts.job import Job, OwnOutputs
from ..scripts.outputs import moved_into_trial, outputs_of
from .watched import assignments_of


def with_own_outputs(
    job: Job, settings: Settings, axes: Collection[str], cwd: Path
) -> tuple[Job, list[Problem]]:
    """The job for trials that differ in these axes, and a notice for each path that has moved.

    Outputs are found in the main command, and in the configuration and the parameters that it is given.
    """
    lines = [launch.words for launch in job.launches]
    command, given, templated = lines[job.main], _given_settings(job, settings), assignments_of(job.config)
    line = [*command, "", *given, *templated]
    outputs = list(outputs_of(line))
    follows_another = re.compile("|".join(rf"\$\{{{re.escape(one.name)}\}}" for one in outputs) or "$^")
    shared = [
        one
        for one in outputs
        if not (one.is_log or (line[one.place] in given and follows_another.match(one.path, 1)))
        and one.is_shared(axes)
    ]
    prepared = " ".join(word for words in settings.setup for word in words)

    def is_input(path: str) -> bool:
        return os.path.lexists(cwd / path) or path in prepared

    all_lines = [*lines[: job.main], line, *lines[job.main + 1 :], job.resume]
    *moved, resume = moved_into_trial(all_lines, job.main, shared, is_input) or all_lines
    words = {
        (number, place): new
        for number, (before, after) in [
            *enumerate(zip(lines, moved, strict=True)),
            (-1, (job.resume, resume)),
        ]
        for place, (old, new) in enumerate(zip(before, after, strict=False))
        if old != new
    }
    changed = {old: new for old, new in zip(line, moved[job.main], strict=True) if old != new}
    in_settings = dict(changed[word].split("=", 1) for word in given if word in changed)
    sets_hydra = any(re.match(r"\+*hydra\.run\.dir=|--multirun$", word) for word in line)
    own = OwnOutputs(words, in_settings, job.is_hydra_app and not sets_hydra)
    notices = [
        f"trials would share {one.path} ({one.name}), so each writes into its own folder" for one in shared
    ]
    notices += ["Hydra's output folder is each trial's own (hydra.run.dir)"] * own.moves_hydra
    job = dataclasses.replace(job, own_outputs=own, config=_with_changes(job.config, templated, changed))
    return job, [Problem(cause.replace("$$", "$"), key=("command",), kind="notice") for cause in notices]


def _given_settings(job: Job, settings: Settings) -> list[str]:
    """The texts of the base configuration and of the parameters that reach the script, as `name=template`."""
    names = {*settings.params, *settings.space}
    if not (job.base_config or any(passes_all(word, names) for word in job.launches[job.main].words)):
        return []
    base, params = job.base_config.values if job.base_config else {}, flatten(settings.params)
    in_command = already_passed(job.launches[job.main].words, params) - base.keys()
    values = base | {name: value for name, value in params.items() if name not in in_command}
    texts = {name: value.replace("$", "$$") for name, value in values.items() if isinstance(value, str)}
    texts |= {name: f"${{{name}}}" for name in settings.space if name in texts}
    return [f"{name}={text}" for name, text in texts.items() if "=" not in name]


def _with_changes(config: object, assignments: list[str], changed: dict[str, str]) -> object:
    """A `config` with other values, where the `assignments` that it has are `changed`."""
    for word in (one for one in assignments if one in changed):
        name, old, new = *word.split("=", 1), changed[word].split("=", 1)[1]
        if isinstance(config, dict):
            config = assign(config, {name: new})
        else:
            setting = rf"""(?<![\w.-])({re.escape(name)}["']? *[:=] *["']?){re.escape(old)}(?![^\s"',}}#])"""
            config = re.sub(setting, r"\g<1>" + new.replace("\\", r"\\"), str(config))
    return config
