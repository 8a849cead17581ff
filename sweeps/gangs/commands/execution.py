"""One command of a trial, on one node."""

import contextlib
import json
import os
import shlex
import shutil
import signal
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.messages import Assignment
from ...core.secrets.redaction import Redactor, redacted
from ...core.template import Template
from ...core.variables import VISIBLE_DEVICES
from ...scripts import worker
from ...scripts.hooks.protocol import Message
from ...scripts.job import LOCAL_RANK, Job, filled_words, program_of, search_path, values_of
from ...scripts.launchers import LAUNCHERS, OWNED_VARIABLES
from ...scripts.launchers.base import NodePlacement
from ...scripts.launchers.programs import find_program
from ...scripts.logs.clues import Clues
from ...scripts.logs.following import Follower, LogSettings, Source
from ...scripts.logs.formats.base import Reading
from ...store.trial_folder import TrialFolder
from ..own_mlflow import store_variables
from ..processes import Processes
from .hook_files import HookFiles


@dataclass(frozen=True)
class Exit:
    """How one worker ended."""

    rank: int
    status: int
    time: float
    was_told: bool
    """It got SIGTERM or SIGINT: from its launcher because another had failed, or with the whole job."""
    has_log: bool = True
    """Not if that was deleted, and then its last lines were never read."""


@dataclass(frozen=True)
class CommandStatus:
    """What has happened on one node since it was last polled."""

    readings: list[tuple[Source, Reading]]
    exits: list[Exit]
    status: int | None
    """The launcher's, once it has ended and its logs are read to their end."""
    is_behind: bool
    memory_error: str | None
    messages: list[Message]
    """From hooks."""


class CommandExecution:
    def __init__(
        self,
        job: Job,
        number: int,
        assignment: Assignment,
        placement: NodePlacement,
        env: Mapping[str, str],
        cwd: str,
        hooks: HookFiles | None,
        secrets: Collection[str],
    ) -> None:
        launch, folder = job.launches[number], TrialFolder(Path(assignment.dir))
        launcher = LAUNCHERS.get(launch.launcher)
        first = placement.node * placement.ranks
        logs = {rank: folder.log(rank) for rank in range(first, first + (placement.ranks if launcher else 1))}
        launcher_log = folder.launcher_log(placement.node)
        self.ranks, self._port = list(logs), placement.port
        self._scratch, self._hooks = placement.scratch, hooks if number >= job.main else None
        values = _values(job, assignment, placement, env)
        env = {name: value for name, value in env.items() if not name.startswith(OWNED_VARIABLES)}
        env |= {name: Template(text).text(values) for name, text in job.env.items()}
        redact = Redactor(env, secrets)
        folder.output.mkdir(parents=True, exist_ok=True)
        if job.has_config:
            rendered = job.rendered_config(assignment.params, values)
            Path(values["config"]).write_text(rendered, encoding="utf-8")
            folder.artifacts.mkdir(exist_ok=True)
            (folder.artifacts / f"rendered-{job.config_name}").write_text(redact(rendered), "utf-8")

        python = job.interpreter(launch, values)
        words = job.words(number, assignment.params, values, number == job.main and bool(assignment.restore))
        if not launcher and (found := find_program(words)):
            words, variables = found[0].placed(found[1], placement, env, Path(cwd))
            env |= variables
        program, arguments = program_of(words, python)
        # Paddle's launcher takes an empty list of devices for one device, so only the workers get it.
        hidden = {name: env.pop(name) for name in VISIBLE_DEVICES.values() if env.get(name) == ""}
        worker_spec = {
            "env": hidden | (self._hooks.variables(env.get("PYTHONPATH", "")) if self._hooks else {}),
            "rank_env": {rank: store_variables(folder, rank, env) for rank in logs if job.allows_hooks},
            "program": program,
            "arguments": arguments,
            "logs": {rank: str(log) for rank, log in logs.items()},
            "launcher_log": str(launcher_log),
            "rank_variable": launcher.rank_variable
            if launcher and launcher.gives_ranks(placement)
            else "SWEEP_RANK",
            "local_rank": LOCAL_RANK,
        }
        (placement.scratch / "worker_spec.json").write_text(json.dumps(worker_spec))
        # In a folder of its own, so that the modules beside it shadow none of Python's.
        script = shutil.copy(worker.__file__, placement.scratch / "worker.py")
        env |= {"SWEEP_WORKER_SPEC": str(placement.scratch / "worker_spec.json"), "SWEEP_RANK": str(first)}
        path = search_path(python, env.get("PATH", os.defpath), program[0])
        env |= {"PATH": path, "PYTHONFAULTHANDLER": "1"}
        starter = []
        if launcher:
            options, variables = launcher.adjustments(
                placement, filled_words(launch.options, values), env, Path(cwd)
            )
            starter, env = [*launcher.arguments(placement), *options], env | variables
        files = [Template(glob).text(values | {"trial_dir": "."}) for glob in job.files]
        clues = job.clues(assignment.params, words, assignment.lessons)
        if number != job.main:
            clues = Clues(clues.epochs, lessons=clues.lessons)
        settings = LogSettings(job.format, job.patterns, files, clues, assignment.curve.objective.metrics)
        self._follower = Follower(logs, folder.output, settings if number >= job.main else LogSettings(None))
        with launcher_log.open("a", encoding="utf-8") as log:
            print("$", shlex.join(redacted([redact(word) for word in (*program, *arguments)])), file=log)
        self.processes = Processes()
        self.processes.start([python, *starter, str(script)], env, cwd, launcher_log)

    @property
    def written(self) -> int:
        return self._follower.written + (self._hooks.offset if self._hooks else 0)

    def poll(self, has_progress: bool, has_objective: bool) -> CommandStatus:
        """A hook tells of a value before its framework prints it, so no line is seen before its message."""
        (status,) = self.processes.statuses()
        self._follower.note_hooks(has_progress, has_objective, is_over=status is not None)
        readings = self._follower.read(is_over=status is not None)
        messages = self._hooks.read() if self._hooks else []
        if status is None and any(message.question for message in messages):
            readings += self._follower.read(is_over=False)  # all that was printed before the question
        exits = [
            Exit(rank, **written) for rank, written in self._status_files().items() if "status" in written
        ]
        is_behind = self._follower.is_behind
        return CommandStatus(
            readings, exits, None if is_behind else status, is_behind, self._follower.memory_error, messages
        )

    def _status_files(self) -> dict[int, dict[str, Any]]:
        files = {rank: self._scratch / f"{rank}.worker" for rank in self.ranks}
        return {rank: json.loads(file.read_bytes()) for rank, file in files.items() if file.exists()}

    def dump_stacks(self) -> None:
        """Python's fault handler prints every thread's stack when it is aborted."""
        for written in self._status_files().values():
            with contextlib.suppress(KeyError, OSError):
                os.kill(written["pid"], signal.SIGABRT)

    def end(self) -> None:
        self.processes.end()
        shutil.rmtree(self._scratch, ignore_errors=True)
        # On CPUs, DeepSpeed leaves 67 MB a rank there under the name of the port, which is new in each trial.
        for buffer in Path("/dev/shm").glob(f"deepspeed_allreduce_buffer_{os.getuid()}_*_{self._port}_*"):
            buffer.unlink(missing_ok=True)


def _values(
    job: Job, assignment: Assignment, placement: NodePlacement, env: Mapping[str, str]
) -> dict[str, Any]:
    folder = TrialFolder(Path(assignment.dir))
    return (
        {"port": placement.free_port}
        | values_of(assignment.params, env)
        | {
            "trial_dir": str(folder.output),
            "trial_id": assignment.id,
            "ranks": placement.nodes * placement.ranks,
            "local_rank": LOCAL_RANK,
            "config": str(placement.scratch / f"rendered-{job.config_name}"),
            "checkpoint": (job.resume and assignment.restore) or "",
        }
    )
