"""The trials that TPE needs to find a good LoRA setting, alone and guided by a sweep of another model."""

import itertools
from collections.abc import Iterator, Mapping
from statistics import fmean, stdev
from typing import Any

import pandas

from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.core.quiet import quiet_optuna
from sweeps.core.state import Status, TrialState
from sweeps.driver.queue.sampler import TrialSampler
from sweeps.planning.earlier_sweeps import EarlierSweep, Observation
from sweeps.planning.sampling import optuna_params

from .measurements import measured, print_table
from .replay import curve_files

AXES = ("hp_learning_rate", "hp_batch_size", "hp_lora_rank")
SEEDS, EARLIER_TRIALS = 20, 15

Scores = Mapping[tuple[Any, ...], float]
"""The final score of each recorded setting."""


class Task:
    def __init__(self, name: str, scores: Scores, mode: str) -> None:
        self.name, self._scores, self._mode = name, scores, mode
        self.ordered = sorted(scores.values(), reverse=mode == "max")

    def search(self, seed: int, earlier: EarlierSweep | None = None) -> Iterator[Observation]:
        """sweep's own sampler, one trial at a time and without pruning, until the grid is used up."""
        plan = Sweep(
            trainable=print,
            params={"model": self.name},
            space={name: sorted({point[place] for point in self._scores}) for place, name in enumerate(AXES)},
            objective={"metric": "value", "mode": self._mode},
            search={"sampler": "tpe", "trials": len(self._scores), "seed": seed},
        )._plan(Hardware(({"CPU": 1},)), None, to_run=True)
        sampler, taken = TrialSampler(plan), set[str]()
        if earlier:
            sampler.learn_from(earlier, ())
        while trial := sampler.sample(taken):
            taken.add(trial.id)
            score = self._scores.get(tuple(trial.point.values()))
            status = Status(TrialState.FAILED if score is None else TrialState.COMPLETED, score)
            sampler.enter(trial)
            sampler.learn(lambda _, status=status: status)
            yield Observation(trial.id, optuna_params(plan.space, trial.point), status)

    def trials_to_reach(self, seed: int, earlier: EarlierSweep | None) -> list[int]:
        """The third best score, and the best."""
        counts: list[int] = []
        for count, one in enumerate(self.search(seed, earlier), 1):
            counts += [count] * (not counts and one.status.score in self.ordered[:3])
            if one.status.score == self.ordered[0]:
                break
        return [*counts, count]


def _tasks(rows: pandas.DataFrame) -> list[Task]:
    finals = rows.sort_values("step").groupby(["task", *AXES])["value"].last()
    return [Task(name, own.droplevel(0).to_dict(), rows["mode"][0]) for name, own in finals.groupby("task")]


def _measure(tasks: list[Task]) -> dict[str, list[list[int]]]:
    """By `guide>task`, for each seed. A task that runs alone has no guide."""
    counts: dict[str, list[list[int]]] = {}
    with quiet_optuna():
        for seed, guide in itertools.product(range(SEEDS), [None, *tasks]):
            found = guide and list(itertools.islice(guide.search(SEEDS + seed), EARLIER_TRIALS))
            earlier = EarlierSweep(found, frozenset(one.id for one in found)) if found else None
            for task in (one for one in tasks if one is not guide):
                key = f"{guide.name if guide else ''}>{task.name}"
                counts.setdefault(key, []).append(task.trials_to_reach(seed, earlier))
    return counts


def _cell(runs: list[list[list[int]]], place: int) -> str:
    """The mean and its standard error, over the seeds."""
    by_seed = [fmean(own[seed][place] for own in runs) for seed in range(SEEDS)]
    return f"{fmean(by_seed):.1f} ± {stdev(by_seed) / SEEDS**0.5:.1f}"


def main() -> None:
    rows = []
    for name, file in ((name, file) for name, file in curve_files().items() if "lora" in name):
        counts = measured(f"learn_from-{name}", _measure, _tasks(pandas.read_csv(file)))
        alone = {key[1:]: own for key, own in counts.items() if key.startswith(">")}
        guided = {tuple(key.split(">")): own for key, own in counts.items() if not key.startswith(">")}
        is_kin = {pair: len({one.rpartition("-")[0] for one in pair}) == 1 for pair in guided}
        groups = {"any other model": [*guided], "its own family": [*filter(is_kin.get, guided)]}
        rows.append([name, "none", *(_cell([*alone.values()], place) for place in (0, 1)), ""])
        for label, pairs in groups.items():
            helped = sum(
                fmean(n for n, _ in guided[pair]) < fmean(n for n, _ in alone[pair[1]]) for pair in pairs
            )
            cells = (_cell([guided[pair] for pair in pairs], place) for place in (0, 1))
            rows.append([name, label, *cells, f"{helped} of {len(pairs)}"])
    print_table(("file", "guide", "trials to the top 3", "to the best", "pairs that it helps"), rows)
