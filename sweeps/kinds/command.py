"""A command as a trainable: its checks, its identity, how it resumes, and the job that gangs get."""

import contextlib
import dataclasses
import importlib.util
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import webencodings

from ..core.errors import InputError, Key, Problem, dotted, suggest
from ..core.secrets.redaction import secrets_in_configuration
from ..core.task import Prepared, Target
from ..core.template import ENV, Template
from ..core.variables import reserved_problem
from ..file.command_settings import LauncherSettings, Resume
from ..file.document import Document
from ..file.settings import Parallel, Settings, defined_space
from ..own.search_spaces import ExpressionError, canonical
from ..scripts.guards import line_problems
from ..scripts.job import (
    GIVEN,
    UNKNOWN,
    Job,
    filled_where_known,
    filled_words,
    program_of,
    search_path,
    values_of,
)
from ..scripts.launchers import LAUNCHERS, OWNED_VARIABLES
from ..scripts.launchers.programs import SelfLaunch, find_program
from ..scripts.logs.formats import NAMES as FORMATS
from ..scripts.outputs import outputs_of
from ..scripts.recognition import Launch, recognise, split_flags
from ..store.own_checkpoints import trusted_checkpoints
from ..store.trial_folder import TrialFolder
from . import fingerprints
from .base import Mentions, Trainable
from .watched import assignments_of, of_variables, settings_words, texts

_PLACEHOLDERS = {name: f"${{{name}}}" for name in GIVEN}
_OF_THE_JOB = re.compile(r"(?:SLURM|PBS|LSB)_|(?:HOSTNAME|TMPDIR|PWD|PATH)$")


class Command(Trainable):
    """A script of the user's, with its launcher and the commands that run before and after it."""

    keeps_ranks_warm = pauses_by_default = False
    objective_fix = "`sweep parse LOG` shows what is read from a log, and `metrics.patterns` reads more."
    progress_fix = (
        "the log does not give the last step, and neither `metrics.total` nor `metrics.epochs` is set"
    )
    evaluation_fix = (
        "Have the script report it after each tenth of its steps: with the Hugging Face Trainer, "
        "`--logging_steps 0.1` or `--eval_strategy steps --eval_steps 0.1`; "
        "with Lightning, `val_check_interval`."
    )

    def __init__(self, settings: Settings, document: Document, problems: list[Problem]) -> None:
        """Adds what is wrong with the command, whatever the trial, to `problems`."""
        self._settings, self._document = settings, document
        self._cwd = self.workdir = self._path("workdir", settings.workdir or ".")
        lines: dict[Key, list[str]] = {("before", n): words for n, words in enumerate(settings.before)}
        lines[("command",)] = settings.command or []
        lines |= {("after", n): words for n, words in enumerate(settings.after)}
        self._launches = {key: _read_launch(settings, key, words, problems) for key, words in lines.items()}
        self._main = self._launches[("command",)]
        resume = Resume(args=settings.resume) if isinstance(settings.resume, list) else settings.resume
        metrics, python = settings.metrics, settings.python
        self._job = Job(
            list(self._launches.values()),
            len(settings.before),
            str(self._path("python", python)) if python and "/" in python and "${" not in python else python,
            {name: value for name, value in settings.env.items() if "${" in value},
            resume.args if resume else [],
            *self._config(),
            metrics.format or (None if metrics.patterns else "auto"),
            metrics.patterns,
            metrics.files,
            metrics.total,
            metrics.epochs,
            allows_hooks=settings.hooks == "auto",
            allows_inexact=settings.checkpoint.inexact,
            resume_pattern=(resume.checkpoint or _usual_pattern(resume)) if resume else None,
        )
        named = (name for _, text in self._templates() for name in re.findall(r"\$\{env\.(\w+)", text))
        self._job = dataclasses.replace(self._job, variables=tuple(named))
        self.name = canonical(
            [[launch.launcher, *launch.options, *launch.words] for launch in self._job.launches]
        )
        self.ranks = max((launch.ranks or 0 for launch in self._job.launches), default=0) or None
        if self.ranks is None and (asked := _programs_ranks(settings, self._main, self._cwd)):
            self.ranks, self.has_ranks_in_id = asked, False
        self.python, self.resumes_from_store = self._job.python, self._job.hook_saves
        self.main_python = (written := self._main.python or self.python) and os.path.expanduser(written)  # noqa: PTH111
        self.runs_in_known_python = _runs_python(self._main)
        self.logs_writes = settings.hooks == "auto"
        self.runs_only_python = all(map(_runs_python, self._job.launches))
        problems += [reserved_problem(name) for name in settings.env if name.startswith(OWNED_VARIABLES)]
        if metrics.format not in (None, *FORMATS):
            cause = (
                f"metrics.format is {canonical(metrics.format)}, but it should be one of {', '.join(FORMATS)}"
            )
            problems.append(Problem(cause, "Change the value.", ("metrics", "format")))
        if found := list(self._template_problems()):
            raise InputError(*found)
        problems += _shared_output_notes(settings, self._job.config)
        if isinstance(self._job.config, str):
            self.secrets = secrets_in_configuration(self._job.config)

    def origin(self, project: Path) -> dict[str, str | None]:
        program = program_of(self._main.words, "")[0]
        return {"name": " ".join(program).strip(), "file": None}

    def _path(self, key: str, written: str) -> Path:
        return self._document.origin((key,)).folder / os.path.expanduser(written)  # noqa: PTH111 - never raises

    def _config(self) -> tuple[str, Any]:
        written = self._settings.config
        if written is None or isinstance(written, dict):
            return "config.json", written
        try:
            path = self._path("config", written)
            return path.name, re.sub(
                r"\r\n?", "\n", webencodings.decode(path.read_bytes(), "utf-8", "strict")[0]
            )
        except (OSError, TypeError, ValueError) as error:
            cause = f"the configuration {written} cannot be read: {getattr(error, 'strerror', None) or error}"
            raise InputError(Problem(cause, "Give a UTF-8 text file, or a mapping.", ("config",))) from None

    def _templates(self) -> Iterator[tuple[Key, str]]:
        job = self._job
        for key, launch in self._launches.items():
            yield from ((key, word) for word in (*launch.options, *launch.words))
        yield from ((("env", name), text) for name, text in job.env.items())
        yield from ((("resume",), word) for word in job.resume)
        yield from ((("metrics",), text) for text in (*job.files, job.total, job.epochs) if text)
        yield ("python",), job.python or ""
        yield ("config",), job.config if isinstance(job.config, str) else " ".join(texts(job.config))

    def _template_problems(self) -> Iterator[Problem]:
        settings, used = self._settings, set[str]()
        known = values_of(settings.params, {}) | dict.fromkeys([*settings.space, *GIVEN])
        for key, text in self._templates():
            try:
                names = Template(text).names(known)
            except ExpressionError as error:
                yield Problem(str(error), error.fix, key)
                continue
            used |= names
            for name in sorted(names - known.keys()):
                is_drawn = defined_space(self._document)
                if not (is_drawn or name.startswith((ENV, *(f"{axis}." for axis in settings.space)))):
                    fix = f"{suggest(name, known)} A variable is `${{env.NAME}}`, and a plain `$` is `$$`."
                    yield Problem(f"`${{{name}}}` is neither an axis nor a parameter", fix, key)
        for axis in settings.space:
            is_used = any(f"{one}.".startswith(f"{axis}.") or axis.startswith(f"{one}.") for one in used)
            if not (is_used or axis.startswith("parallel.") or any(axis in rule for rule in settings.where)):
                cause = (
                    f"nothing passes the axis `{axis}` to the program, so its trials would all be the same"
                )
                yield Problem(cause, f"Use `${{{axis}}}` in the command.", ("space", axis))
        if (self._job.config is not None) != ("config" in used and "config" not in settings.params):
            cause = "`config` and `${config}` go together, and one of them is missing"
            yield Problem(cause, "Give the file under `config`, and `${config}` in the command.", ("config",))

    def _values(self, params: dict[str, Any], ranks: int) -> dict[str, Any]:
        """Variables stay as they are written, since they may be secret."""
        variables = {name: f"${{{ENV}{name}}}" for name in self._job.variables}
        own = values_of(params, variables)
        return own | _PLACEHOLDERS | {"ranks": ranks, "port": own.get("port", _PLACEHOLDERS["port"])}

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        values, problems = self._values(params, target.layout.ranks), list(self._absences)
        for key, text in self._templates():
            try:
                filled = Template(text).text(values)
                is_amount = key == ("metrics",) and text not in self._job.files
                if is_amount and not 0 < float(filled) < float("inf"):
                    raise ValueError(filled)
            except ExpressionError as error:
                problems.append(Problem(str(error), error.fix, key))
            except KeyError as error:
                fix = "Give it a value under `params`, for the points where its axis is inactive."
                problems.append(Problem(f"`{error.args[0]}` has no value in some trials", fix, key))
            except ValueError:
                problems.append(
                    Problem(f"`{text}` is not a number above 0", "Give the last step or epoch.", key)
                )
        for name in (name for name, value in params.items() if value == UNKNOWN):
            fix = f"Fill it in, or add `--set params.{name}=VALUE`."
            problems.append(
                Problem(f"params.{name} is still {UNKNOWN}", fix, ("params", name), kind="absent")
            )
        return params, [*problems, *_null_value_notes(self._main.words, values)]

    def command_line(self, params: dict[str, Any], ranks: int) -> list[str]:
        return filled_words((_self_launch(self._main) or self._main).words, self._values(params, ranks))

    def _programs(self) -> Iterator[tuple[Key, Launch, str, list[str]]]:
        for key, launch in self._launches.items():
            python = self._job.interpreter(launch, {}) if "${" not in (self._job.python or "") else "python"
            program = [word for word in program_of(launch.words, python)[0] if "${" not in word]
            yield key, launch, python, program

    @cached_property
    def _absences(self) -> list[Problem]:
        if not self._cwd.is_dir():
            return [
                Problem(f"the folder {self._cwd} does not exist", "Correct it.", ("workdir",), kind="absent")
            ]
        problems = []
        for key, launch, python, program in self._programs():
            for word in program[:1]:
                path = search_path(python, os.environ.get("PATH", os.defpath), word)
                if not shutil.which(str(self._cwd / word) if "/" in word else word, path=path):
                    cause = f"{word} is not a program that can be run here"
                    problems.append(Problem(cause, "Correct the path, or install it.", key, kind="absent"))
            scripts = [
                word for word in program[1:] if word.endswith(".py") and not (self._cwd / word).is_file()
            ]
            for script in scripts if not (self._settings.setup or self._settings.before) else ():
                fix = f"It was looked for from {self._cwd}. Correct the path, or set `workdir`."
                problems.append(Problem(f"the program {script} does not exist", fix, key, kind="absent"))
            if launch.launcher != "none" and not (launch.python or self._job.python):
                package = LAUNCHERS[launch.launcher].modules[0].partition(".")[0]
                if not importlib.util.find_spec(package):
                    cause = (
                        f"the launcher {launch.launcher} needs the package {package}, which is not installed"
                    )
                    fix = "Install it, or name the interpreter that has it under `python`."
                    problems.append(Problem(cause, fix, ("launcher",), kind="absent"))
        return problems

    def entry(self) -> Job:
        return self._job

    def environment(self, target: Target, env: Mapping[str, str]) -> dict[str, str]:
        """Those with a template are filled in for each trial."""
        named = {name: os.environ[name] for name in self._job.variables if name in os.environ}
        return named | {name: value for name, value in env.items() if name not in self._job.env}

    @cached_property
    def _fingerprint(self) -> dict[str, str]:
        hashes: dict[str, str] = {}
        for _, launch, _, program in self._programs():
            for word in (*program, *launch.words[1:2]):
                file = self._cwd / (f"{word.replace('.', '/')}.py" if "-m" in program else word)
                with contextlib.suppress(OSError, ValueError):
                    if file.suffix == ".py" and file.is_file():
                        hashes |= fingerprints.of_file(file, self._cwd)
                    elif file.suffix == ".sh":
                        hashes[word] = fingerprints.digest(file.read_bytes())
        if self._job.config is not None:
            hashes["the configuration"] = fingerprints.digest(canonical(self._job.config).encode())
        return hashes

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return Prepared({}, self._fingerprint, watched=self._watched)

    def mentions(self, params: dict[str, Any]) -> Mentions:
        job, values = self._job, self._values(params, 1)
        lines = [filled_where_known([*launch.options, *launch.words], values) for launch in job.launches]
        with contextlib.suppress(ExpressionError, KeyError):  # `check` has reported any that matter
            lines += [settings_words(job.rendered_config(values))] if job.config is not None else []
        own = values_of(params, self._shell_variables() | self._settings.env) | _PLACEHOLDERS
        env = {name: "".join(filled_where_known([text], own)) for name, text in job.env.items()}
        for launch in job.launches if job.variables else ():
            for before, word in itertools.pairwise(["", *launch.words]):
                if (name := word.partition(f"${{{ENV}")[2].partition("}")[0]) and not any(
                    outputs_of([before, word])
                ):
                    paths = [text.split("=", 1)[-1] for text in filled_where_known([word], own)]
                    env[name] = ",".join(filter(None, [env.get(name), *paths]))
        return Mentions(lines, env=env)

    def given_texts(self, params: dict[str, Any]) -> list[str]:
        """The values on a trial's command lines and in its configuration, any of which may be a path."""
        words = [word for launch in self._job.launches for word in launch.words]
        words += assignments_of(self._job.config)
        return [word.split("=", 1)[-1] for word in filled_words(words, self._values(params, 1))]

    def _shell_variables(self) -> dict[str, str]:
        """Those that the templates take from the shell, less the ones that differ with each job."""
        names = set(self._job.variables) - self._settings.env.keys()
        return {name: os.environ.get(name, "") for name in names if not _OF_THE_JOB.match(name)}

    @cached_property
    def _watched(self) -> dict[str, str]:
        return of_variables(self._shell_variables())

    def own_checkpoints(self, folder: TrialFolder) -> tuple[list[Path], list[Path]]:
        return trusted_checkpoints(folder, self._job.resume_pattern) if self._job.resume else ([], [])


def _runs_python(launch: Launch) -> bool:
    """Whether its program is the interpreter that sweep gives it."""
    return program_of(launch.words, "")[0][:1] == [""]


def _usual_pattern(resume: Resume) -> str | None:
    return "**/checkpoint-*" if any("${checkpoint}" in word for word in resume.args) else None


def _shared_output_notes(settings: Settings, config: Any) -> Iterator[Problem]:
    """`config` is the text or the mapping that is filled in for each trial."""
    axes = [name for name, axis in settings.space.items() if not (isinstance(axis, list) and len(axis) < 2)]
    for key, words in (("command", settings.command or []), ("config", assignments_of(config))):
        for output in outputs_of(words):
            if axes and not output.is_log and output.is_shared(axes):
                cause = f"trials would write over each other's files in {output.path} ({output.name})"
                yield Problem(cause, "Give `${trial_dir}` there.", (key,), kind="note")


def _null_value_notes(words: Sequence[str], values: Mapping[str, Any]) -> Iterator[Problem]:
    for before, word in itertools.pairwise(words):
        match = re.fullmatch(r"([-+\w.]+=)?\$\{([\w.]+)\}", word)
        flag = match and (match[1] or (before if re.fullmatch(r"--?[A-Za-z][\w.-]*", before) else None))
        if match and flag and values.get(match[2], "") is None:
            name, own = match[2], flag.rstrip("=")
            cause = f"where `{name}` is null, `{flag}` is passed with no value"
            fix = f"To leave it out there, write `${{{name}:+{own}}} ${{{name}}}`."
            yield Problem(cause, fix if own.startswith("-") else "", ("command",), kind="notice")


def _read_launch(settings: Settings, key: Key, words: list[str], problems: list[Problem]) -> Launch:
    """Raises InputError, or adds to `problems` what need not stop the planning."""
    if found := list(line_problems(words, key)):
        raise InputError(*found)
    launch, chosen = recognise(words), settings.launcher
    if not isinstance(chosen, LauncherSettings):
        chosen = LauncherSettings.model_validate({"name": chosen})
    if key == ("command",) and chosen.name != "none":
        started = "accelerate" if words[:2] == ["accelerate", "launch"] else launch.launcher
        if started not in ("none", chosen.name) or started == "accelerate":
            cause = f"the launcher is {chosen.name}, but the command starts {started}"
            problems.append(Problem(cause, "Take the launcher out of the command.", key))
        extra = split_flags(LAUNCHERS[chosen.name], chosen.options)
        launch.launcher, launch.options = chosen.name, launch.options + extra.options
        launch.owned |= extra.owned
    if key == ("command",) and settings.ranks:
        launch.ranks = None
    if not launch.words or (launch.words[0].startswith("-") and launch.words[0] != "-m"):
        fix = "Start it with the script. Flags for the launcher go under `launcher.options`."
        raise InputError(Problem(f"{dotted(key)} names no program", fix, key))
    if owned := (_self_launch(launch) or launch).owned:
        flags = ", ".join(f"--{flag}" for flag in owned)
        cause = f"sweep chooses ports, devices, nodes and log folders, so it replaces {flags}"
        problems.append(Problem(cause, key=key, kind="notice"))
    return launch


def _programs_ranks(settings: Settings, launch: Launch, cwd: Path) -> int | None:
    """Those that a program which starts its own asks for, where the sweep file does not give a layout."""
    has_layout = settings.ranks or settings.declared_layout != Parallel()
    if has_layout or any(axis.startswith("parallel.") for axis in settings.space):
        return None
    if launch.launcher == "accelerate":
        asked: SelfLaunch | None = SelfLaunch([], LAUNCHERS["accelerate"], launch.options, launch.owned)
    else:
        asked = _self_launch(launch)
    return asked.ranks(settings.env, cwd) if asked else None


def _self_launch(launch: Launch) -> SelfLaunch | None:
    found = find_program(launch.words) if launch.launcher == "none" else None
    return found[1] if found else None
