"""Chooses the kind of trainable that a sweep's settings describe. A new kind is named here."""

from typing import Any

from ..core.distribution import require_whole
from ..core.errors import InputError, Problem, suggest
from ..core.task import Task
from ..file.command_settings import CommandSettings
from ..file.document import Document
from ..file.settings import Settings
from ..scripts.guards import line_problems
from .base import Trainable
from .built_in import BuiltIn
from .command import Command
from .function import FORMS, GivenFunction, NamedFunction


def find_trainable(settings: Settings, document: Document, problems: list[Problem]) -> Trainable | None:
    """Adds what is wrong with it to `problems`, or raises InputError. None if the settings name none."""
    written = settings.trainable
    if settings.command is not None:
        if written is None:
            return Command(settings, document, problems)
        problems.append(Problem("both `trainable` and `command` are given", "Keep one.", ("command",)))
        return None
    if written is None:
        is_misspelt = any(problem.meant in (("trainable",), ("command",)) for problem in problems)
        if not is_misspelt and "command" not in document.tree:
            fix = "Add it: a built-in task, or `train.py:function`. For a script of your own, add `command`."
            problems.append(Problem("`trainable` is missing", fix))
        elif not is_misspelt and document.tree["command"] is None:
            problems += line_problems([], ("command",))
        return None
    for key, field in CommandSettings.model_fields.items():
        if key not in ("setup", "python") and getattr(settings, key) != field.default:
            problems.append(
                Problem(f"`{key}` goes with `command`, and not with `trainable`", "Remove it.", (key,))
            )
    if callable(written):
        return GivenFunction(written)
    if isinstance(written, str) and ":" in written:
        function = NamedFunction(written, document.origin(("trainable",)).folder)
        problems += function.notes()
        return function
    tasks = {} if str(written).endswith(".py") else _built_in_tasks(str(written))
    if isinstance(written, str) and written in tasks:
        return BuiltIn(written, tasks[written], settings, document.folder)
    fix = f"{suggest(str(written), tasks)} {FORMS}" if tasks else FORMS
    raise InputError(Problem(f"unknown trainable `{written}`", fix, ("trainable",)))


def _built_in_tasks(wanted: str) -> dict[str, Task[Any]]:
    require_whole(f"the built-in task `{wanted}`", ("trainable",))
    from ..own.trainables import TASKS

    return TASKS
