"""`sweep replay`: the real policy over recorded curves, one trial at a time. Pauses cost nothing here."""

import math
import random
from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Any

from ..core.curve import Curve
from ..core.errors import InputError, Problem
from ..core.objective import Objective
from ..core.optuna_logging import quiet_optuna
from ..core.state import Pruned, Status, TrialState
from .base import Action
from .curve_files import METRIC, Run, read_curves
from .registry import make_policy


def replay(path: Path, configs: int, draws: int, prune: Any, seed: int = 0) -> dict[str, float]:
    tasks = read_curves(path)
    large = [runs for runs in tasks.values() if len(runs) >= configs]
    if not large:
        most = max(map(len, tasks.values()))
        raise InputError(Problem(f"no task of {path} has {configs} runs", f"Use --configs {most} or fewer."))
    generator = random.Random(seed)
    with quiet_optuna():
        outcomes = [
            _Draw(generator.sample(large[n % len(large)], configs), prune).run() for n in range(draws)
        ]
    return {
        "cost": fmean(cost for cost, _ in outcomes),
        "winner_kept": fmean(better == 0 for _, better in outcomes),
        "top3_kept": fmean(better < 3 for _, better in outcomes),
    }


class _Draw:
    def __init__(self, runs: list[Run], prune: Any) -> None:
        self._runs = {str(number): run for number, run in enumerate(runs)}
        self._objective = Objective(METRIC, "max" if runs[0].mode == "max" else "min")
        self._policy = make_policy(prune, self._objective, len(runs))
        self._new = deque(self._runs)
        self._curves: dict[str, Curve] = {}
        self._paused: dict[str, None] = {}
        self._completed: list[str] = []
        self._spent = 0.0

    def run(self) -> tuple[float, float]:
        """The share of the cost, and how many runs end better than the pick."""
        policy = self._policy
        while trial := policy.choose(self._paused, bool(self._new)) or self._start():
            self._paused.pop(trial, None)
            if status := self._advance(trial):
                policy.end(trial, status)
            else:
                self._paused[trial] = None
            for beaten, why in policy.beaten(self._paused).items():
                del self._paused[beaten]
                policy.end(beaten, Status(TrialState.PRUNED, pruned=why))
        pick = min(map(self._truth, self._completed), default=math.inf)
        whole = sum(run.points[-1][1] for run in self._runs.values())
        better = sum(self._truth(trial) < pick for trial in self._runs) if self._completed else math.inf
        return self._spent / whole if whole else 1.0, better

    def _start(self) -> str | None:
        trial = self._new.popleft() if self._new else self._policy.rescue()
        if trial:
            self._policy.enter(trial)
            self._curves[trial] = Curve(self._objective)
        return trial

    def _advance(self, trial: str) -> Status | None:
        """Runs it until it ends, and says how, or until it pauses."""
        policy, curve, points = self._policy, self._curves[trial], self._runs[trial].points
        for place in range(curve.reports, len(points)):
            report, cost = points[place]
            self._spent += cost - (points[place - 1][1] if place else 0)
            is_rung = curve.add(report) and not report.is_final
            if curve.divergence:
                return Status(TrialState.DIVERGED)
            verdict = policy.judge(trial, curve, True, self._paused, bool(self._new)) if is_rung else None
            if isinstance(verdict, Pruned):
                return Status(TrialState.PRUNED, pruned=verdict)
            if verdict is Action.PAUSE:
                return None
        policy.observe(trial, curve)
        self._completed.append(trial)
        return Status(TrialState.COMPLETED, curve.score)

    def _truth(self, trial: str) -> float:
        value = self._runs[trial].points[-1][0].metrics[METRIC]
        return self._objective.cost(value) if math.isfinite(value) else math.inf
