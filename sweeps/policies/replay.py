"""`sweep replay`: the real policy over recorded curves, one trial at a time. Pauses cost nothing here."""

import math
import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from ..core.errors import InputError, Problem
from ..core.optuna_logging import quiet_optuna
from ..core.state import Pruned, Status, TrialState
from .base import Action
from .curve_files import read_curves
from .curve_folders import read_sweep_folder
from .pick_quality import quality, random_quality
from .recorded_run import RecordedRun
from .registry import make_policy


def read_tasks(path: Path, configs: int) -> tuple[list[list[RecordedRun]], int]:
    """The runs of each task of a curve file or sweep folder that has enough, and how many a draw takes."""
    if path.is_dir():
        tasks = [read_sweep_folder(path)]
        configs = min(configs, len(tasks[0]))
    else:
        tasks = list(read_curves(path).values())
    if not (large := [runs for runs in tasks if len(runs) >= configs]):
        fix = f"Use --configs {max(map(len, tasks))} or fewer."
        raise InputError(Problem(f"no task of {path} has {configs} runs", fix))
    return large, configs


def draw(
    tasks: Sequence[list[RecordedRun]], configs: int, draws: int, seed: int
) -> Iterator[list[RecordedRun]]:
    """The tasks take turns."""
    generator = random.Random(seed)
    return (generator.sample(tasks[n % len(tasks)], configs) for n in range(draws))


def replay(
    path: Path, configs: int, draws: int, prune: Any, seed: int = 0, can_pause: bool = True
) -> dict[str, Any]:
    """What `sweep replay --json` prints. Raises InputError."""
    tasks, configs = read_tasks(path, configs)
    with quiet_optuna():
        sweeps = (ReplayedSweep(runs, prune, can_pause) for runs in draw(tasks, configs, draws, seed))
        outcomes = [(one.cost, one.pick, one.ordered) for one in sweeps]
    cost = fmean(cost for cost, _, _ in outcomes)
    return {
        "configs": configs,
        "cost": cost,
        **_means(quality(pick, ordered) for _, pick, ordered in outcomes),
        "random": _means(random_quality(cost, ordered) for _, _, ordered in outcomes),
    }


def _means(rows: Iterable[Mapping[str, float]]) -> dict[str, float]:
    listed = list(rows)
    return {name: fmean(row[name] for row in listed) for name in listed[0]}


class ReplayedSweep:
    """One sweep over these runs, in their order. It is played when it is made."""

    def __init__(self, runs: Sequence[RecordedRun], prune: Any, can_pause: bool) -> None:
        self.runs, self._can_pause = {str(number): run for number, run in enumerate(runs)}, can_pause
        self._policy = make_policy(prune, runs[0].objective, len(runs))
        self._new = deque(self.runs)
        self._stages: dict[str, int] = {}
        self._paused: dict[str, None] = {}
        self._spent = 0.0
        self.ended: dict[str, Status] = {}
        self._play()

    @property
    def cost(self) -> float:
        """As a share of running all in full."""
        whole = sum(run.whole for run in self.runs.values())
        return self._spent / whole if whole else 1.0

    @property
    def winner(self) -> str | None:
        completed = (trial for trial, status in self.ended.items() if status.state is TrialState.COMPLETED)
        return min(completed, key=lambda trial: self.runs[trial].final_cost, default=None)

    @property
    def pick(self) -> float:
        """The winner's true result, where lower is better."""
        return math.inf if (winner := self.winner) is None else self.runs[winner].final_cost

    @property
    def ordered(self) -> list[float]:
        """The true results of all, best first."""
        return sorted(run.final_cost for run in self.runs.values())

    def _play(self) -> None:
        policy = self._policy
        while trial := policy.choose(self._paused, bool(self._new)) or self._start():
            self._paused.pop(trial, None)
            self._advance(trial)
            for beaten, why in policy.beaten(self._paused).items():
                del self._paused[beaten]
                self._prune(beaten, why)

    def _start(self) -> str | None:
        trial = self._new.popleft() if self._new else self._policy.rescue()
        if trial:
            self._policy.enter(trial, rate=self.runs[trial].rate)
            self._stages[trial] = 0
        return trial

    def _advance(self, trial: str) -> None:
        """Runs it until it ends or pauses."""
        run, done = self.runs[trial], self._stages[trial]
        self._spent -= run.stages[done - 1].spent if done else 0
        for stage in run.stages[done:]:
            self._stages[trial] += 1
            verdict = self._policy.judge(trial, stage, self._can_pause, self._paused, bool(self._new))
            if verdict is not Action.CONTINUE:
                self._spent += stage.spent
                if isinstance(verdict, Pruned):
                    self._prune(trial, verdict)
                else:
                    self._paused[trial] = None
                return
        self._spent += run.end.spent
        self._policy.observe(trial, run.end)
        state = TrialState.DIVERGED if run.score is None else TrialState.COMPLETED
        self._end(trial, Status(state, run.score, rungs=dict(run.end.rungs)))

    def _prune(self, trial: str, why: Pruned) -> None:
        stage = self.runs[trial].stages[self._stages[trial] - 1]
        status = Status(TrialState.PRUNED, rungs=dict(stage.rungs), protected=[*stage.protected], pruned=why)
        self._end(trial, status)

    def _end(self, trial: str, status: Status) -> None:
        self.ended[trial] = status
        self._policy.end(trial, status)
