"""A command as a trainable: its checks, its identity, how it resumes, and the job that gangs get."""

import contextlib
import dataclasses
import importlib.util
import itertools
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import webencodings

from ..core.errors import InputError, Key, Problem
from ..core.scoring.objective import SEED
from ..core.secrets.redaction import secrets_in_configuration
from ..core.task import Prepared, Target
from ..core.template import ENV, Template
from ..core.variables import reserved_problem
from ..file.command_settings import Resume
from ..file.document import Document
from ..file.settings import Settings, defined_space
from ..own.search_spaces import ExpressionError, canonical, flatten
from ..scripts.base_config import BaseConfig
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
from ..scripts.logs.formats import NAMES as FORMATS
from ..scripts.logs.hints import LINES_SEARCHED, hint_for
from ..scripts.logs.tail import last_lines
from ..scripts.outputs import outputs_of
from ..scripts.recognition import Launch
from ..store.own_checkpoints import trusted_checkpoints
from ..store.trial_folder import TrialFolder
from . import fingerprints
from .base import Mentions, Trainable
from .launches import is_hydra_app, programs_ranks, read_launch, runs_python, self_launch
from .shared_outputs import with_own_outputs
from .templates import Templates, is_among, null_value_notes
from .watched import assignments_of, of_variables, settings_words, text_hash, texts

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
        self._launches = {key: read_launch(settings, key, words, problems) for key, words in lines.items()}
        self._main = self._launches[("command",)]
        resume = Resume(args=settings.resume) if isinstance(settings.resume, list) else settings.resume
        metrics, python = settings.metrics, settings.python
        base = self._base_config()
        config_name, config = (base.name, None) if base else self._config()
        self._job = Job(
            list(self._launches.values()),
            len(settings.before),
            str(self._path("python", python)) if python and "/" in python and "${" not in python else python,
            {name: value for name, value in settings.env.items() if "${" in value},
            resume.args if resume else [],
            config_name,
            config,
            metrics.format or (None if metrics.patterns else "auto"),
            metrics.patterns,
            metrics.files,
            metrics.total,
            metrics.epochs,
            allows_hooks=settings.hooks == "auto",
            allows_inexact=settings.checkpoint.inexact,
            resume_pattern=(resume.checkpoint or _usual_pattern(resume)) if resume else None,
            base_config=base,
            is_hydra_app=is_hydra_app(self._main, self._cwd),
        )
        self._templates = Templates(settings, self._job, self._launches, bool(defined_space(document)))
        named = (name for _, text in self._templates for name in re.findall(r"\$\{env\.(\w+)", text))
        self._job = dataclasses.replace(self._job, variables=tuple(named))
        self.name = canonical(
            [[launch.launcher, *launch.options, *launch.words] for launch in self._job.launches]
        )
        self.ranks = max((launch.ranks or 0 for launch in self._job.launches), default=0) or None
        if self.ranks is None and (asked := programs_ranks(settings, self._main, self._cwd)):
            self.ranks, self.has_ranks_in_id = asked, False
        self.python, self.resumes_from_store = self._job.python, self._job.hook_saves
        self.main_python = (written := self._main.python or self.python) and os.path.expanduser(written)  # noqa: PTH111
        self.runs_in_known_python = runs_python(self._main)
        self.logs_writes = settings.hooks == "auto"
        self.runs_only_python = all(map(runs_python, self._job.launches))
        problems += [reserved_problem(name) for name in settings.env if name.startswith(OWNED_VARIABLES)]
        if metrics.format not in (None, *FORMATS):
            cause = (
                f"metrics.format is {canonical(metrics.format)}, but it should be one of {', '.join(FORMATS)}"
            )
            problems.append(Problem(cause, "Change the value.", ("metrics", "format")))
        found, used = self._templates.problems()
        if found:
            raise InputError(*found)
        if isinstance(text := base.text if base else self._job.config, str):
            self.secrets = secrets_in_configuration(text)
        self._written_config = self._job.config
        if base:
            elsewhere, notes = self._templates.lacking_in(base, used)
            self._job = dataclasses.replace(self._job, not_in_base=elsewhere)
            problems += notes
        axes = [
            name for name, axis in settings.space.items() if not (isinstance(axis, list) and len(axis) < 2)
        ]
        if axes or defined_space(document):
            self._job, notices = with_own_outputs(self._job, settings, axes or ["any drawn"], self._cwd)
            problems += notices

    def origin(self, project: Path) -> dict[str, str | None]:
        program = program_of(self._main.words, "")[0]
        return {"name": " ".join(program).strip(), "file": None}

    def _path(self, key: str, written: str) -> Path:
        return self._document.origin((key,)).folder / os.path.expanduser(written)  # noqa: PTH111 - never raises

    def _base_config(self) -> BaseConfig | None:
        if (written := self._settings.base_config) is None:
            return None
        if self._settings.config is not None:
            fix = "Keep `base_config` for a file as it is, or `config` for one with `${name}` in it."
            raise InputError(Problem("both `config` and `base_config` are given", fix, ("config",)))
        return BaseConfig.read(self._path("base_config", written), written)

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

    def _values(self, params: dict[str, Any], ranks: int) -> dict[str, Any]:
        """Variables stay as they are written, since they may be secret."""
        variables = {name: f"${{{ENV}{name}}}" for name in self._job.variables}
        own = values_of(params, variables)
        return own | _PLACEHOLDERS | {"ranks": ranks, "port": own.get("port", _PLACEHOLDERS["port"])}

    def check(self, params: dict[str, Any], target: Target) -> tuple[Any, list[Problem]]:
        values, problems = self._values(params, target.layout.ranks), list(self._absences)
        for key, text in self._templates:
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
        if base := self._job.base_config:
            settings = {
                name: one for name, one in flatten(params).items() if name not in self._job.not_in_base
            }
            for name in settings:
                if obstacle := base.obstacle(name, settings):
                    cause = f"`{name}` cannot be set in {self._settings.base_config}, since {obstacle}"
                    problems.append(Problem(cause, "Name a key of that file.", ("params", *name.split("."))))
        return params, [*problems, *null_value_notes(self._main.words, values)]

    def command_line(self, params: dict[str, Any], ranks: int) -> list[str]:
        words = self._job.words(self._job.main, params, self._values(params, ranks))
        return (self_launch(dataclasses.replace(self._main, words=words)) or Launch(words)).words

    def where_printed(self, metric: str, folder: TrialFolder, ranks: int) -> str | None:
        logs = (folder.log(rank) for rank in {ranks - 1, 0})
        hint = hint_for(metric, (line for log in logs for line in last_lines(log, LINES_SEARCHED, 2**20)))
        return str(hint) if hint else None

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
        if self._written_config is not None:
            hashes["the configuration"] = fingerprints.digest(canonical(self._written_config).encode())
        if base := self._job.base_config:
            hashes[f"the base_config {base.name}"] = text_hash(base.text, Path(base.name).suffix)
        return hashes

    def prepare(self, params: dict[str, Any], target: Target, cache: Path) -> Prepared:
        return Prepared({}, self._fingerprint, watched=self._watched)

    def mentions(self, params: dict[str, Any]) -> Mentions:
        job, values = self._job, self._values(params, 1)
        lines = [filled_where_known(launch.options, values) for launch in job.launches]
        with contextlib.suppress(ExpressionError, KeyError):  # `check` has reported any that matter
            lines = [[*options, *job.words(number, params, values)] for number, options in enumerate(lines)]
            lines += [settings_words(job.rendered_config(params, values))] if job.config is not None else []
            lines += [self._base_assignments(params, values)] if job.base_config else []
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
        job, values = self._job, self._values(params, 1)
        words = [word for number in range(len(job.launches)) for word in job.words(number, params, values)]
        words += filled_words(assignments_of(job.config), values) + self._base_assignments(params, values)
        return [word.split("=", 1)[-1] for word in words]

    def _base_assignments(self, params: dict[str, Any], values: Mapping[str, Any]) -> list[str]:
        """The texts in a trial's copy of the base configuration, as `name=text`."""
        base = self._job.base_config
        own = {} if base is None else base.values | self._job.settings(params, values)
        replaced = [name for name, value in flatten(params).items() if isinstance(value, list)]
        kept = {
            name: one for name, one in own.items() if isinstance(one, str) and not is_among(name, replaced)
        }
        listed = [(name, text) for name in replaced for text in texts(own.get(name))]
        return [f"{name}={text}" for name, text in (*kept.items(), *listed)]

    def takes_seed(self) -> bool:
        """Whether a parameter `seed` would reach the script."""
        base = self._job.base_config
        is_in_base = base is not None and SEED in {
            *base.values,
            *self._settings.params,
            *self._settings.space,
        }
        return is_in_base or self._templates.pass_all or any("seed}" in text for _, text in self._templates)

    def _shell_variables(self) -> dict[str, str]:
        """Those that the templates take from the shell, less the ones that differ with each job."""
        names = set(self._job.variables) - self._settings.env.keys()
        return {name: os.environ.get(name, "") for name in names if not _OF_THE_JOB.match(name)}

    @cached_property
    def _watched(self) -> dict[str, str]:
        return of_variables(self._shell_variables())

    def own_checkpoints(self, folder: TrialFolder) -> tuple[list[Path], list[Path]]:
        return trusted_checkpoints(folder, self._job.resume_pattern) if self._job.resume else ([], [])


def _usual_pattern(resume: Resume) -> str | None:
    return "**/checkpoint-*" if any("${checkpoint}" in word for word in resume.args) else None
