"""A sweep as the user gave it: a file or keywords, with the profile and `--set` options to lay over it."""

import dataclasses
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ..core.errors import InputError, Problem
from ..core.hardware import Hardware
from ..file import layers, reading
from ..file.document import Document
from ..file.settings import profile_problems
from .plan import Plan
from .planner import make_plan


@dataclass(frozen=True)
class SweepSource:
    """A sweep before it is checked, from which a plan can be made for any hardware."""

    document: Document
    profile: str | None = None
    options: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    """About how the file was found."""
    cwd: Path = field(default_factory=Path.cwd)
    """Where the paths in the options start."""

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], profile: str | None, options: Iterable[str] | None
    ) -> Self:
        """Reads a sweep file, or a bundled recipe of that name. Raises InputError."""
        file, is_recipe = reading.find_file(path)
        document = reading.read_file(file, file.name if is_recipe else os.fspath(path), is_recipe)
        document.tree.setdefault("name", file.stem.lstrip(".") or "sweep")
        notes = (f"There is no file {path} here, so this is the bundled recipe {file}.",) if is_recipe else ()
        return cls(document, profile, tuple(options or ()), notes)

    def layered(self, hardware: Hardware, remembered: str | None = None) -> tuple[Document, str | None]:
        """With its profile, which is returned too, and its options.

        A profile that the hardware would choose gives way to the one that a sweep folder has `remembered`.
        """
        document, profile = self.document, self.profile
        if profile is None and (profile := layers.automatic_profile(document, hardware.counts())):
            profile = remembered if remembered in layers.named(document, "profiles") else profile
        if profile is not None:
            document = layers.with_named(document, "profiles", profile)
        return self.with_options(document), profile

    def plan(self, hardware: Hardware, remembered: str | None, to_run: bool) -> Plan:
        document, profile = self.layered(hardware, remembered)
        plan = make_plan(document, profile, hardware, profile_problems(self.document), to_run)
        plan.earlier_sweeps()  # not in `make_plan`: `finish` plans a sweep again, and draws nothing
        return plan

    def case_plans(
        self, hardware: Hardware, names: Iterable[str], to_run: bool, known: Iterable[Problem] = ()
    ) -> dict[str, Plan]:
        """A case needs no objective, since its expectations name the metrics that count."""
        document, profile = self.layered(hardware)
        plans, problems = {}, list(known)
        for name in names:
            case = self.with_options(layers.with_named(document, "cases", name))
            objective = case.tree.setdefault("objective", {"metric": "loss", "mode": "min"})
            for key in ("require", "also") if isinstance(objective, dict) else ():
                objective.pop(key, None)
            try:
                plans[name] = dataclasses.replace(
                    make_plan(case, profile, hardware, [], to_run), needs_score=False
                )
            except InputError as error:
                problems += error.problems
        if problems := problems + (profile_problems(self.document) if plans or problems else []):
            raise InputError(*document.placed(problems))
        return plans

    def with_options(self, document: Document) -> Document:
        for option in self.options:
            document = layers.with_option(document, option, self.cwd)
        return document
