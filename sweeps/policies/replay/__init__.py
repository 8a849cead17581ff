"""`sweep replay`: the real policy over recorded curves, one trial at a time."""

import bisect
import math
import random
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

from ...core.errors import InputError, Problem
from ...core.evaluations import TIMED_ROWS
from ...core.quiet import quiet_optuna
from ...core.state import Pruned, Status, TrialState
from ..base import Action
from ..costs import Costs
from ..registry import make_policy
from .curves import read_curves, read_sweep_folder
from .recorded_run import RecordedRun, Stage
from .sampling_noise import under_plan

_TRAINING_SECONDS = 3600
"""Long enough for no cost to be negligible."""


@dataclass(frozen=True)
class Charges:
    """What a replay pays besides the training, each as a share of a mean run's training."""

    evaluation: float = 0.0
    """Of the whole dev set."""
    save: float = 0.0
    start: float = 0.0
    dev_rows: int = 1000

    @property
    def costs(self) -> Costs:
        evaluation, save, start = (
            _TRAINING_SECONDS * one for one in (self.evaluation, self.save, self.start)
        )
        return Costs(_TRAINING_SECONDS, evaluation, self.dev_rows, save, start)


FREE = Charges()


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
    """Draws the runs of each sweep to replay. The tasks take turns."""
    generator = random.Random(seed)
    return (generator.sample(tasks[n % len(tasks)], configs) for n in range(draws))


def replay(
    path: Path,
    configs: int,
    draws: int,
    prune: Any,
    seed: int = 0,
    can_pause: bool = True,
    charges: Charges = FREE,
) -> dict[str, Any]:
    """What `sweep replay --json` prints. Raises InputError."""
    tasks, configs = read_tasks(path, configs)
    with quiet_optuna():
        drawn = enumerate(draw(tasks, configs, draws, seed), seed * draws)
        sweeps = (ReplayedSweep(runs, prune, can_pause, charges, number) for number, runs in drawn)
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


def _status(state: TrialState, stage: Stage) -> Status:
    status = Status(state, rungs=dict(stage.rungs), protected=[*stage.protected])
    status.sample_rows = stage.sample_rows
    status.errors = {rung: list(stage.errors[rung]) for rung in stage.rungs if rung in stage.errors}
    return status


class ReplayedSweep:
    """One sweep over these runs, in their order. It is played when it is made."""

    def __init__(
        self, runs: Sequence[RecordedRun], prune: Any, can_pause: bool, charges: Charges = FREE, seed: int = 0
    ) -> None:
        self._policy, self._costs = make_policy(prune, runs[0].objective, len(runs)), charges.costs
        self._can_pause = can_pause and self._policy.pausing_pays(self._costs)
        self._spent = self._seconds = self._rung_seconds = 0.0
        """The training in the unit of the recording, and all else in seconds."""
        if charges.evaluation and self._policy.prunes:
            plan = self._policy.evaluations(self._costs)
            runs = under_plan(runs, plan, charges.dev_rows, random.Random(seed))
            self._seconds, self._rung_seconds = map(self._costs.evaluation_on, (TIMED_ROWS, plan.rows))
        self.runs = {str(number): run for number, run in enumerate(runs)}
        self._new = deque(self.runs)
        self._stages: dict[str, int] = {}
        self._paused: dict[str, None] = {}
        self.ended: dict[str, Status] = {}
        self._play()

    @property
    def cost(self) -> float:
        """Its cost, as a share of running all in full, each with one start and one evaluation."""
        costs, whole = self._costs, sum(run.whole for run in self.runs.values())
        training = costs.training * (self._spent / whole if whole else 1.0)
        return (training + self._seconds / len(self.runs)) / (costs.training + costs.evaluation + costs.start)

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
            self._seconds += self._costs.start
        return trial

    def _advance(self, trial: str) -> None:
        """Runs it until it ends or pauses."""
        run, done = self.runs[trial], self._stages[trial]
        self._spent -= run.stages[done - 1].spent if done else 0
        self._seconds += self._costs.start + self._costs.save if done else 0
        for stage in run.stages[done:]:
            self._stages[trial] += 1
            self._seconds += self._rung_seconds
            verdict = self._policy.judge(trial, stage, self._can_pause, self._paused, bool(self._new))
            if verdict is not Action.CONTINUE:
                self._spent += stage.spent
                if isinstance(verdict, Pruned):
                    self._prune(trial, verdict)
                else:
                    self._paused[trial] = None
                    self._seconds += self._costs.save
                return
        self._spent += run.end.spent
        self._policy.observe(trial, run.end)
        status = _status(TrialState.DIVERGED if run.score is None else TrialState.COMPLETED, run.end)
        status.score, status.sample_score = run.score, run.compared_score
        if run.score is not None:
            self._seconds += self._costs.evaluation + self._rung_seconds * bool(status.sample_rows)
        self._end(trial, status)

    def _prune(self, trial: str, why: Pruned) -> None:
        status = _status(TrialState.PRUNED, self.runs[trial].stages[self._stages[trial] - 1])
        status.pruned = why
        self._end(trial, status)

    def _end(self, trial: str, status: Status) -> None:
        self.ended[trial] = status
        self._policy.end(trial, status)


def quality(pick: float, ordered: Sequence[float]) -> dict[str, float]:
    """Whether a pick is the best of the `ordered` costs, whether among the best three, and its regret.

    The regret is (pick - best) / (median - best), at most 1. An infinite result is a run that has none; where
    most have none, the worst of the others stands for the median.

    >>> quality(2.0, [1.0, 2.0, 5.0, 6.0, math.inf])
    {'winner_kept': 0.0, 'top3_kept': 1.0, 'regret': 0.25}
    """
    if pick == math.inf:
        return {"winner_kept": 0.0, "top3_kept": 0.0, "regret": 1.0}
    better, best = bisect.bisect_left(ordered, pick), ordered[0]
    middle = min(median(ordered), ordered[bisect.bisect_left(ordered, math.inf) - 1])
    regret = (pick - best) / (middle - best) if pick < middle else float(pick > best)
    return {"winner_kept": float(better == 0), "top3_kept": float(better < 3), "regret": regret}


def random_quality(share: float, ordered: Sequence[float]) -> dict[str, float]:
    """The expected `quality` of the best of a random `share` of the runs, which is at least one run.

    Where the share lies between two counts of runs, so does the answer.

    >>> random_quality(0.5, [1.0, 2.0, 3.0, 4.0])["winner_kept"]
    0.5
    """
    total = len(ordered)
    fewer, part = divmod(min(total, max(1, share * total)), 1)
    expected = dict.fromkeys(quality(math.inf, ordered), 0.0)
    for count, weight in ((int(fewer), 1 - part), (int(fewer) + 1, part)):
        for place, pick in enumerate(ordered[: total - count + 1]):
            chance = weight * (math.comb(total - place - 1, count - 1) / math.comb(total, count))
            for name, value in quality(pick, ordered).items():
                expected[name] += chance * value
    return {name: round(value, 12) for name, value in expected.items()}
