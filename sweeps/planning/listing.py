"""Lists a plan's trials and the points that it leaves out. Under an adaptive sampler, stand-ins."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core.errors import Problem
from ..file.settings import MAX_TRIALS
from ..own.search_spaces import Point, show
from .points import PlannedTrial

if TYPE_CHECKING:
    from .plan import Plan

MAX_MISSES = 1000
"""Sampling gives up after this many points in a row that are excluded or were drawn before."""


@dataclass(frozen=True)
class Exclusion:
    point: Point
    params: dict[str, Any]
    reason: str


def list_trials(plan: "Plan", given: list[Point] | None) -> list[Problem]:
    """Fills in the plan's trials and exclusions, and returns their problems."""
    search, space = plan.settings.search, plan.space
    if search.sampler == "grid":
        points = given or list(itertools.islice(space.grid(), MAX_TRIALS + 1))
        if len(points) > MAX_TRIALS:
            cause = f"the grid has more points than the limit of {MAX_TRIALS:,}"
            fix = "Use fewer values, or sample the space with `search: {sampler: tpe, trials: 100}`."
            return [Problem(cause, fix, ("space",))]
        plan.trials, problems = _resolve_all(plan, points, len(points), patience=MAX_TRIALS)
    else:
        from .sampling import random_points

        # Every choice and the ends of every range are checked, whichever the sampler comes to draw.
        plan.samples, problems = _resolve_all(plan, space.corners(), MAX_TRIALS)
        plan.excluded.clear()
        if any(problem.kind == "error" for problem in problems):
            return problems
        wanted = search.trials or 1
        is_random = search.sampler == "random" and not search.learn_from  # those may change from run to run
        drawn, found = _resolve_all(plan, random_points(space, search.seed), wanted if is_random else 1)
        problems += found
        if is_random and len(drawn) < wanted and (listed := list(space.listed(MAX_TRIALS))):
            plan.excluded.clear()  # chance may have missed the last few points
            rest, found = _resolve_all(plan, listed, MAX_TRIALS, patience=MAX_TRIALS)
            drawn, problems = _distinct([*drawn, *rest])[:wanted], problems + found
        if is_random:
            plan.trials, plan.samples = drawn, []
            if 0 < len(drawn) < wanted:
                cause = f"The space has only {len(drawn)} points to draw, of the {wanted} asked for"
                problems.append(Problem(cause, kind="note"))
        else:
            plan.to_sample, plan.samples = wanted, [*plan.samples, *drawn]
            plan.excluded.clear()
    if search.start and (plan.trials or plan.samples) and not any(one.kind == "error" for one in problems):
        problems += _put_starts_first(plan)
    if not plan.trials and not plan.samples and all(problem.is_harmless for problem in problems):
        reasons = sorted({left.reason for left in plan.excluded})
        cause = f"every point is excluded{': ' if reasons else ''}{'; '.join(reasons[:3])}"
        key = ("where",) if plan.settings.where else ("space",)
        problems.append(Problem(cause, "Loosen `where`, or change the axes.", key))
    return problems


def _put_starts_first(plan: "Plan") -> list[Problem]:
    """An adaptive sampler fills in the starts as it runs. Among random points they replace the last."""
    from . import starts

    search, space = plan.settings.search, plan.space

    def admit(point: Point) -> PlannedTrial | None:
        return plan.admit(point, on_any_machine=True)

    plan.starts, problems = starts.read_starts(search, space, admit)
    if plan.trials:
        if search.sampler == "grid":
            matched = starts.among(plan.starts, space, plan.trials, search.seed)
        else:
            matched = starts.match(
                plan.starts, lambda one: starts.completions(one, space, admit, search.seed)
            )
        first = list(filter(None, matched))
        plan.trials, plan.first = _distinct([*first, *plan.trials])[: search.trials], len(first)
    return problems


def _distinct(trials: Iterable[PlannedTrial]) -> list[PlannedTrial]:
    first: dict[str, PlannedTrial] = {}
    for trial in trials:
        first.setdefault(trial.id, trial)
    return list(first.values())


def _resolve_all(
    plan: "Plan", points: Iterable[Point], wanted: int, patience: int = MAX_MISSES
) -> tuple[list[PlannedTrial], list[Problem]]:
    """Resolves points until there are `wanted` distinct trials, or `patience` misses in a row."""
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
            if not (misfits and plan.resolver.searches_layouts):
                problems |= dict.fromkeys(found)
                if trials.setdefault(trial.id, trial) is trial:
                    misses = 0
                continue
            reason = "; ".join(misfits)
        exclusions[show(point)] = Exclusion(point, plan.resolver.params(point), reason)
    plan.excluded += exclusions.values()
    return list(trials.values()), list(problems)
