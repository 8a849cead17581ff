"""The plan of a sweep: its trials, the points left out, and what this machine lacks."""

import dataclasses
import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from search_spaces.expressions import ExpressionError
from search_spaces.identity import show
from search_spaces.space import Point, Space

from ..curve import Objective
from ..errors import InputError, Problem, suggest
from ..file.document import Document
from ..file.settings import MAX_TRIALS, SAMPLERS, Settings, read_settings
from ..gangs.environment import RESERVED
from ..hardware import Hardware, Resources
from ..results import shown_params
from .points import PlannedTrial, Resolver
from .spaces import read_space
from .trainables import Trainable, find_trainable

MAX_MISSES = 1000
"""Sampling gives up after this many points in a row that are excluded or were drawn before."""


@dataclass(frozen=True)
class Exclusion:
    point: Point
    params: dict[str, Any]
    reason: str


@dataclass
class Plan:
    """What a run would do. Under an adaptive sampler `trials` is empty, and `to_sample` counts them."""

    document: Document
    settings: Settings
    profile: str | None
    hardware: Hardware
    trainable: Trainable
    space: Space
    resolver: Resolver
    trials: list[PlannedTrial] = field(default_factory=list)
    to_sample: int = 0
    probes: list[PlannedTrial] = field(default_factory=list)
    """Trials that stand in for the ones still to be sampled, in checks and preparation."""
    excluded: list[Exclusion] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)

    @property
    def objective(self) -> Objective:
        return Objective(**self.settings.objective.model_dump())

    @property
    def default_dir(self) -> Path:
        return Path(
            "runs", self.settings.name if self.profile is None else f"{self.settings.name}-{self.profile}"
        )

    @property
    def searches_layouts(self) -> bool:
        return any(axis.name.startswith("parallel.") for axis in self.space.axes)

    def gang(self, ranks: int) -> Resources:
        """What a gang of this size reserves."""
        return self.hardware.gang(self.resolver.device, ranks, self.settings.resources.cpus_per_rank)

    def admit(self, point: Point) -> PlannedTrial | None:
        """The trial at a sampled point, or None when a constraint or a problem rules the point out."""
        try:
            if self.space.broken_constraint(point):
                return None
        except ExpressionError:
            return None
        trial, problems = self.resolver.resolve(point)
        return trial if all(problem.is_harmless for problem in problems) else None

    def public_settings(self) -> dict[str, Any]:
        """The settings as JSON. `env` may hold secrets, so only its names are there."""
        settings = self.settings.model_dump(exclude={"profiles", "cases"}) | {"env": list(self.settings.env)}
        if callable(self.settings.trainable):
            settings["trainable"] = self.trainable.name
        plain: dict[str, Any] = json.loads(json.dumps(settings, default=lambda value: type(value).__name__))
        return plain

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.settings.name,
            "profile": self.profile,
            "device": self.resolver.device,
            "trials": [
                {
                    "id": trial.id,
                    "params": shown_params(trial.params, trial.point),
                    "point": trial.point,
                    "ranks": trial.ranks,
                    "layout": dataclasses.asdict(trial.layout),
                    "memory": self.trainable.memory(trial.params, self.resolver.target(trial.layout)),
                }
                for trial in self.trials
            ],
            "to_sample": self.to_sample,
            "excluded": [
                {"params": shown_params(left.params, left.point), "point": left.point, "reason": left.reason}
                for left in self.excluded
            ],
            "notes": [str(note) for note in self.notes],
        }


def make_plan(
    document: Document, profile: str | None, hardware: Hardware, known: Iterable[Problem], to_run: bool
) -> Plan:
    """Raises InputError with every problem, the `known` ones included.

    With `to_run`, what this machine lacks is a problem too; otherwise it is a note.
    """
    settings, problems = read_settings(document)
    problems += [*known, *_search_problems(settings), *_pruner_problems(settings), *_env_problems(settings)]
    trainable = None
    if settings.trainable is not None or "trainable" in document.tree:
        try:
            folder = document.origin(("trainable",)).folder
            trainable = find_trainable(settings.trainable, settings.backend, folder)
        except InputError as error:
            problems += error.problems
    space, found = read_space(settings, trainable.defaults() if trainable else {})
    problems += found
    if trainable is None:
        raise InputError(*document.placed(problems))

    metric = settings.objective.metric
    if metric and trainable.metrics is not None and metric not in trainable.metrics:
        cause = f"no trial reports `{metric}`; {settings.trainable} reports {', '.join(trainable.metrics)}"
        problems.append(Problem(cause, suggest(metric, trainable.metrics), ("objective", "metric")))
    resolver = Resolver(document, settings, trainable, hardware)
    plan = Plan(document, settings, profile, hardware, trainable, space, resolver)
    try:
        problems += _list_trials(plan)
    except ExpressionError as error:
        problems.append(Problem(str(error), error.fix, ("where",) if settings.where else ("space",)))

    placed = document.placed(problems)
    plan.notes = [dataclasses.replace(note, place="") for note in placed if note.is_harmless]
    obstacles = [problem for problem in placed if not problem.is_harmless]
    if any(to_run or problem.kind != "absent" for problem in obstacles):
        raise InputError(*obstacles)
    plan.notes += obstacles
    return plan


def _list_trials(plan: Plan) -> list[Problem]:
    """Fills in the plan's trials and exclusions, and returns their problems."""
    search, space = plan.settings.search, plan.space
    if search.sampler == "grid":
        points = list(itertools.islice(space.grid(), MAX_TRIALS + 1))
        if len(points) > MAX_TRIALS:
            cause = f"the grid has more points than the limit of {MAX_TRIALS:,}"
            fix = "Use fewer values, or sample the space with `search: {sampler: tpe, trials: 100}`."
            return [Problem(cause, fix, ("space",))]
        plan.trials, problems = _resolve_all(plan, points, len(points))
    else:
        from ..study.sampling import random_points

        # Every choice and the ends of every range are checked, whichever the sampler comes to draw.
        plan.probes, problems = _resolve_all(plan, space.corners(), MAX_TRIALS)
        plan.excluded.clear()
        if any(problem.kind == "error" for problem in problems):
            return problems
        wanted = search.trials or 1
        is_random = search.sampler == "random"
        drawn, found = _resolve_all(plan, random_points(space, search.seed), wanted if is_random else 1)
        problems += found
        if is_random:
            plan.trials, plan.probes = drawn, []
            if 0 < len(drawn) < wanted:
                cause = f"The space has only {len(drawn)} points to draw, of the {wanted} asked for"
                problems.append(Problem(cause, kind="note"))
        else:
            plan.to_sample, plan.probes = wanted, [*plan.probes, *drawn]
            plan.excluded.clear()
    if not plan.trials and not plan.probes and all(problem.is_harmless for problem in problems):
        reasons = sorted({left.reason for left in plan.excluded})
        cause = f"every point is excluded{': ' if reasons else ''}{'; '.join(reasons[:3])}"
        key = ("where",) if plan.settings.where else ("space",)
        problems.append(Problem(cause, "Loosen `where`, or change the axes.", key))
    return problems


def _resolve_all(
    plan: Plan, points: Iterable[Point], wanted: int
) -> tuple[list[PlannedTrial], list[Problem]]:
    """Resolves points until there are `wanted` distinct trials."""
    patience = MAX_TRIALS if plan.settings.search.sampler == "grid" else MAX_MISSES
    trials: dict[str, PlannedTrial] = {}
    exclusions: dict[str, Exclusion] = {}
    problems: dict[Problem, None] = {}
    misses = 0
    for point in points:
        if len(trials) == wanted or misses == patience:
            break
        misses += 1
        if rule := plan.space.broken_constraint(point):
            reason = f"breaks `{rule.text}`"
        else:
            trial, found = plan.resolver.resolve(point)
            misfits = [problem.cause for problem in found if problem.kind == "misfit"]
            if not (misfits and plan.searches_layouts):
                problems |= dict.fromkeys(found)
                if trials.setdefault(trial.id, trial) is trial:
                    misses = 0
                continue
            reason = "; ".join(misfits)
        exclusions[show(point)] = Exclusion(point, plan.resolver.params(point), reason)
    plan.excluded += exclusions.values()
    return list(trials.values()), list(problems)


def _search_problems(settings: Settings) -> Iterator[Problem]:
    sampler, trials = settings.search.sampler, settings.search.trials
    if sampler not in SAMPLERS and not hasattr(sampler, "sample_independent"):
        yield Problem(f"unknown sampler `{sampler}`", suggest(str(sampler), SAMPLERS), ("search", "sampler"))
    elif sampler == "grid" and trials:
        fix = "Remove `trials`, or use the sampler `random` or `tpe`."
        yield Problem("search.trials is given, but a grid runs all of its points", fix, ("search", "trials"))
    elif sampler != "grid" and not trials:
        fix = "Say how many points to try, such as `trials: 20`."
        yield Problem("`search.trials` is missing", fix, ("search", "trials"))


def _pruner_problems(settings: Settings) -> Iterable[Problem]:
    if settings.prune in ("auto", "none"):  # spares the import of Optuna
        return ()
    from ..study.pruning import make_pruner

    try:
        make_pruner(settings.prune)
    except InputError as error:
        return error.problems
    return ()


def _env_problems(settings: Settings) -> Iterator[Problem]:
    for name in settings.env:
        if name in RESERVED:
            fix = "Remove it. To use fewer devices, set their variable in the shell that runs the sweep."
            yield Problem(f"env.{name} is set for each rank by its gang", fix, ("env", name))
        elif not name or {"=", "\0"} & set(name):
            yield Problem(f"{name!r} cannot name a variable", "Write `NAME: value`.", ("env", name))
