"""The training loop that every task and backend shares."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import torch

from sweeps.trial import Trial

from . import devices
from .backends.engine import Engine, MicroBatch, Step
from .data.batches import Share, epoch_batches, shares
from .data.sequences import Array
from .params import TrainingParams
from .schedule import Schedule


class Workload(ABC):
    """A task's part in the loop."""

    lengths: Array
    """Of each training example, in tokens."""

    @abstractmethod
    def passes(self, own: Sequence[Share], batch: Array) -> list[MicroBatch]:
        """This replica's forward passes for the global `batch`."""

    @abstractmethod
    def evaluate(self) -> dict[str, float]: ...

    @abstractmethod
    def write_outputs(self, folder: Path) -> None:
        """Writes what the task makes of the present weights. Called at the step that gives the score."""


class Loop:
    def __init__(self, trial: Trial, params: TrainingParams, engine: Engine, workload: Workload) -> None:
        self._trial, self._params, self._engine, self._workload = trial, params, engine, workload
        self._schedule = Schedule.of(params, len(workload.lengths))
        self._step = 0
        self._best: float | None = None
        self._losses: list[float] = []
        self._samples = 0
        self._seconds = 0.0

    def run(self) -> None:
        trial, params, engine, schedule = self._trial, self._params, self._engine, self._schedule
        devices.reset_peak_memory(engine.device)
        # Replicas draw different dropout. The ranks of one replica must draw alike, or their copies drift.
        torch.manual_seed(params.seed + 1 + engine.replica)
        if trial.restore_dir:
            self._restore(trial.restore_dir)
        replicas = trial.layout["data"]
        micro_batch_size = params.micro_batch_size or params.batch_size // replicas
        batches: list[Array] = []
        while self._step < schedule.total:
            began = time.perf_counter()
            epoch, place = divmod(self._step, schedule.steps_per_epoch)
            if not place or not batches:
                batches = epoch_batches(self._workload.lengths, params.batch_size, params.seed, epoch)
            self._step += 1
            own = shares(batches[place], micro_batch_size, engine.replica, replicas)
            outcome = engine.train_step(self._workload.passes(own, batches[place]), schedule.rate(self._step))
            self._samples += len(batches[place])
            self._seconds += time.perf_counter() - began
            self._after_step(outcome)

    def _after_step(self, outcome: Step) -> None:
        trial, params, step, total = self._trial, self._params, self._step, self._schedule.total
        if not outcome.skipped:
            self._losses.append(outcome.loss)
        evaluates = trial.should_evaluate(step, total) or step % (params.eval_interval or total) == 0
        is_unusual = outcome.skipped or not math.isfinite(outcome.loss)
        if not (evaluates or is_unusual or step % params.log_interval == 0):
            return
        metrics = {"loss": fmean(self._losses)} if self._losses else {}
        if not outcome.skipped:
            metrics["grad_norm"] = outcome.grad_norm
        metrics |= {
            "learning_rate": self._schedule.rate(step),
            "samples_per_second": self._samples / self._seconds,
            "epoch": step / self._schedule.steps_per_epoch,
        }
        if evaluates:
            evaluation = self._workload.evaluate()
            if self._gives_score(evaluation):
                self._workload.write_outputs(trial.dir)
            metrics |= evaluation
        metrics["peak_memory_mb"] = devices.peak_memory_mb(self._engine.device)
        self._losses, self._samples, self._seconds = [], 0, 0.0
        if trial.rank == 0:
            fields = "".join(f" | {name} {value:.5g}" for name, value in metrics.items())
            print(f"step {step}/{total}{' | skipped' if outcome.skipped else ''}{fields}")
        trial.report(metrics, step, total, save=self._save, skipped=outcome.skipped)

    def _gives_score(self, evaluation: dict[str, float]) -> bool:
        objective = self._trial.objective
        if objective.at == "last" or objective.metric not in evaluation:
            return self._step == self._schedule.total
        cost = objective.cost(evaluation[objective.metric])
        if math.isfinite(cost) and (self._best is None or cost < self._best):
            self._best = cost
            return True
        return False

    def _save(self, folder: Path) -> None:
        self._engine.save(folder)
        state = {"step": self._step, "best": self._best, "random": devices.random_state(self._engine.device)}
        torch.save(state, folder / f"loop-{self._trial.rank}.pt")

    def _restore(self, folder: Path) -> None:
        self._engine.load(folder)
        state = torch.load(folder / f"loop-{self._trial.rank}.pt", weights_only=True)
        self._step, self._best = state["step"], state["best"]
        devices.set_random_state(self._engine.device, state["random"])
