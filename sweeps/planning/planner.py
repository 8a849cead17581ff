"""Makes a plan: checks the sweep, and lists its trials or, under an adaptive sampler, stand-ins for them."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator

from ..core.errors import InputError, Problem, suggest
from ..core.hardware import Hardware
from ..core.scoring.objective import unreported
from ..file.document import Document
from ..file.settings import MAX_TRIALS, defined_space, read_settings
from ..kinds.built_in import BuiltIn
from ..kinds.registry import find_trainable
from ..own.search_spaces import ExpressionError, Point, show
from .checks import requirement_problems, setting_problems, watch_problems
from .plan import Exclusion, Plan
from .points import MAX_MISSES, PlannedTrial, Resolver
from .repeats import with_fold_axis
from .spaces import read_space


def make_plan(
    document: Document,
    profile: str | None,
    hardware: Hardware,
    known: Iterable[Problem],
    to_run: bool,
    points: list[Point] | None = None,
) -> Plan:
    """Checks a sweep and lists its trials. Raises InputError with every problem, the `known` ones included.

    With `to_run`, what this machine lacks is a problem too; otherwise it is a note. `points` take the
    place of the grid.
    """
    settings, problems = read_settings(document)
    problems += [*known, *setting_problems(settings)]
    trainable = None
    try:
        trainable = find_trainable(settings, document, problems)
    except InputError as error:
        problems += error.problems
    if isinstance(trainable, BuiltIn):
        settings = with_fold_axis(settings)
    space, found = read_space(settings, trainable.defaults() if trainable else {}, defined_space(document))
    problems += found
    if trainable is None:
        raise InputError(*document.placed(problems))

    resolver = Resolver(document, settings, trainable, hardware)
    plan = Plan(document, settings, profile, hardware, trainable, space, resolver)
    if settings.parallel == "auto" and not plan.built_in:
        cause = "`parallel: auto` needs a built-in task, whose memory can be estimated"
        problems.append(Problem(cause, "Give `ranks`, or the sizes under `parallel`.", ("parallel",)))
    problems += watch_problems(settings, [document.folder, plan.cwd])
    problems += plan.repeats.problems()
    try:
        problems += _list_trials(plan, points)
    except ExpressionError as error:
        problems.append(Problem(str(error), error.fix, ("where",) if settings.where else ("space",)))
    problems += _unknown_metrics(plan)

    if plan.placement.share(1) < 1 and any(one.ranks > 1 for one in (*plan.trials, *plan.samples)):
        cause = "resources.devices_per_rank holds only for trials of one rank; the others take whole devices"
        problems.append(Problem(cause, kind="note"))
    placed = document.placed(problems)
    plan.notes = [dataclasses.replace(note, place="") for note in placed if note.is_harmless]
    obstacles = [problem for problem in placed if not problem.is_harmless]
    if any(to_run or problem.kind != "absent" for problem in obstacles):
        raise InputError(*obstacles)
    plan.notes += obstacles
    return plan


def _unknown_metrics(plan: Plan) -> Iterator[Problem]:
    """A problem for each metric of the objective that a built-in task's trials will not report."""
    if not (task := plan.built_in):
        return
    name, metric = plan.settings.trainable, plan.objective.metric
    all_params = [one.params for one in (*plan.trials, *plan.samples)] or [plan.resolver.fixed]
    for metrics in filter(None, dict.fromkeys(map(task.metrics, all_params))):
        if metric and metric not in metrics:
            cause = f"no trial reports `{metric}`; {name} reports {', '.join(metrics)}"
            yield Problem(
                cause, task.metric_fixes.get(metric) or suggest(metric, metrics), ("objective", "metric")
            )
        if not any(requirement_problems(plan.settings)):
            yield from unreported(plan.objective, metrics, f"{name} does not report")


def _list_trials(plan: Plan, given: list[Point] | None) -> list[Problem]:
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

        if plan.repeats.count > MAX_TRIALS:
            return []
        # Every choice and the ends of every range are checked, whichever the sampler comes to draw.
        plan.samples, problems = _resolve_all(plan, space.corners(), MAX_TRIALS)
        plan.excluded.clear()
        if any(problem.kind == "error" for problem in problems):
            return problems
        wanted = plan.repeats.settings_to_draw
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
            plan.to_sample, plan.samples = wanted * plan.repeats.count, [*plan.samples, *drawn]
            plan.excluded.clear()
    if search.start and (plan.trials or plan.samples) and not any(one.kind == "error" for one in problems):
        problems += _put_starts_first(plan)
    if search.sampler != "grid":
        plan.trials = _with_repeats(plan, plan.trials)
    if not plan.trials and not plan.samples and all(problem.is_harmless for problem in problems):
        reasons = sorted({left.reason for left in plan.excluded})
        cause = f"every point is excluded{': ' if reasons else ''}{'; '.join(reasons[:3])}"
        key = ("where",) if plan.settings.where else ("space",)
        problems.append(Problem(cause, "Loosen `where`, or change the axes.", key))
    return problems


def _put_starts_first(plan: Plan) -> list[Problem]:
    """An adaptive sampler fills in the starts as it runs. Among random points they replace the last."""
    from . import starts

    search, space = plan.settings.search, plan.space

    def admit(point: Point) -> PlannedTrial | None:
        return plan.admit(point, on_any_machine=True)

    plan.starts, problems = starts.read_starts(search, space, admit, plan.repeats.count)
    if plan.trials:
        if search.sampler == "grid":
            matched = starts.among(plan.starts, space, plan.trials, search.seed)
        else:
            matched = starts.match(
                plan.starts, lambda one: starts.completions(one, space, admit, search.seed)
            )
        first = list(filter(None, matched))
        repeated = _with_repeats(plan, first)
        if search.sampler == "grid":
            plan.trials = _distinct([*repeated, *plan.trials])
        else:
            plan.trials = _distinct([*first, *plan.trials])[: plan.repeats.settings_to_draw]
        plan.first = len(repeated)
    return problems


def _with_repeats(plan: Plan, trials: Iterable[PlannedTrial]) -> list[PlannedTrial]:
    return _distinct(one for trial in trials for one in plan.repeats_of(trial, on_any_machine=True))


def _distinct(trials: Iterable[PlannedTrial]) -> list[PlannedTrial]:
    first: dict[str, PlannedTrial] = {}
    for trial in trials:
        first.setdefault(trial.id, trial)
    return list(first.values())


def _resolve_all(
    plan: Plan, points: Iterable[Point], wanted: int, patience: int = MAX_MISSES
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
