"""Runs trials for a few steps on Ray, and estimates from that the time, device-hours and disk of a sweep."""

import dataclasses
import math
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

from ..core.errors import InputError, Problem
from ..driver.auto_layout import AutoLayout
from ..driver.interrupts import Interrupts
from ..driver.probe import Probe, ProbeResult
from ..driver.sweep_trial import LayoutChoice
from ..gangs.config import GangConfig
from ..own.search_spaces import canonical
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from ..policies.names import GRID_COHORT, rule_of
from ..store.checkpoints import FolderStore
from . import cluster, node_info
from .driver_log import logging_to
from .gang_config import make_gang_config
from .tune_job import TuneJob

_MAX_PROBES = 8
_AUTO_SHARE, _STOPPING_SHARE = 0.5, 0.55
"""The share of the training that is usually done under sweep's own policy, and where trials cannot pause."""
_GIVE_TOTAL = "For a command set `metrics.total`, and in a function pass `total` to `report`."


def run_probes(
    plan: Plan, config: GangConfig, probes: list[ProbeResult], scratch: Path, cache: Path, saves: bool
) -> None:
    """Runs the probes and fills in their results.

    With `saves`, each also writes a checkpoint, into `scratch`.
    """
    from .tuning import run_jobs

    config = dataclasses.replace(config, waits_at_rungs=False, keeps_final=saves, store=FolderStore(scratch))
    job = TuneJob(Probe(probes, plan, scratch, cache, saves), config, plan.placement)
    run_jobs(job.unless_done)


def estimate(plan: Plan) -> dict[str, Any]:
    """A sweep's time, device-hours and disk.

    It probes the first trial, and one more for each value of an axis, and multiplies their effects.
    """
    trials = plan.trials or plan.samples
    near = [trial for trial in trials if len(_changes(trial, trials[0])) <= 1] if plan.trials else trials
    near = near if len(near) > 1 else trials
    auto_layout = AutoLayout(plan, node_info.rank_memory(plan.resolver.device))
    with tempfile.TemporaryDirectory(prefix="sweep-probe-") as name, logging_to(Path(name, "driver.log")):
        scratch = Path(name)
        plan.prepare(trials[0], scratch / "cache")
        probes = [
            ProbeResult(one, auto_layout.choose(one) or LayoutChoice(one.layout))
            for one in near[:_MAX_PROBES]
        ]
        with Interrupts(), cluster.running(plan.hardware):
            gang_config = make_gang_config(plan, FolderStore(scratch), True, False)
            run_probes(plan, gang_config, probes, scratch, scratch / "cache", saves=True)
    if any(one.is_given_up for one in probes):
        cause = "the probe cannot tell how long a trial takes, since none of its reports had a total of steps"
        raise InputError(Problem(cause, f"{_GIVE_TOTAL} Or leave `--probe` out."))
    if not (measured := [one for one in probes if one.pace]):
        error = next(
            (one.ended.error for one in probes if one.ended and one.ended.error),
            "no progress was reported",
        )
        raise InputError(Problem(f"the probe failed: {error}", "Mend that, or leave `--probe` out."))
    return _totals(plan, measured)


def _changes(trial: PlannedTrial, base: PlannedTrial) -> set[str]:
    return {canonical([name, value]) for name, value in trial.point.items() if base.point.get(name) != value}


def _expected_pruning(prune: Any, trials: int, can_pause: bool) -> tuple[float, int]:
    """The share of the training that is done, and the most trials that are paused at a time."""
    if not rule_of(prune):
        return 1, 0
    return 1 if trials < 3 else _AUTO_SHARE if can_pause else _STOPPING_SHARE, min(trials, GRID_COHORT)


def _totals(plan: Plan, probes: list[ProbeResult]) -> dict[str, Any]:
    base, count = probes[0], plan.size
    costs = [(one.pace or 0) * one.choice.layout.ranks for one in probes]
    changes = [_changes(one.trial, base.trial) for one in probes]
    effects = {min(own): cost / costs[0] for own, cost in zip(changes, costs, strict=True) if len(own) == 1}
    each = [
        costs[0] * math.prod(effects.get(one, 1) for one in _changes(trial, base.trial))
        for trial in plan.trials
    ]
    whole = sum(each) if effects and each else fmean(costs) * count
    size, ranks = max(one.checkpoint_bytes for one in probes), base.choice.layout.ranks
    gangs = max(1, min(count, plan.gangs_at_once(base.choice.layout)))
    share, paused = _expected_pruning(plan.prune, count, can_pause=size > 0 and plan.pauses)
    starts = max(one.start_seconds for one in probes) * (gangs if plan.trainable.keeps_ranks_warm else count)
    held = size * (min(count, paused + gangs) + plan.settings.checkpoint.keep)
    hours = plan.placement.share(ranks) / 3600
    return {
        "seconds": (whole * share / ranks + starts) / gangs,
        "device_hours": (whole * share + starts * ranks) * hours,
        "unpruned_device_hours": (whole + starts * ranks) * hours,
        "disk_bytes": int(min(held, plan.settings.checkpoint.max_disk or math.inf)),
        "gangs": gangs,
        "probed": len(probes),
    }
