"""The training loop that every task and backend shares."""

import contextlib
import math
import time
from collections import deque
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from sweeps.core.evaluations import Sample
from sweeps.core.trial import Trial
from sweeps.own.search_spaces import Layout

from . import devices
from .backends import BACKENDS
from .backends.engine import Step
from .data.batches import Array, deal, epoch_batches
from .models.export import export, export_adapter
from .models.hugging_face import ModelSpec
from .params import TrainingParams
from .rung_evaluation import RungEvaluation
from .schedule import Schedule
from .workload import Workload

_TIMED_STEPS = 100


def train(trial: Trial, params: TrainingParams, inputs: dict[str, Any], kind: type[Workload[Any]]) -> None:
    spec = ModelSpec.of(params, inputs)
    engine = BACKENDS[inputs["backend"]].start(spec, params, Layout(**trial.layout), trial.device)
    with contextlib.closing(engine):
        Loop(kind(trial, params, inputs, engine), spec).run()


class Loop:
    """One attempt on one rank: takes the steps, evaluates, reports, and saves when it is told to."""

    def __init__(self, workload: Workload[Any], spec: ModelSpec) -> None:
        self._workload, self._spec = workload, spec
        self._trial, self._engine = workload.trial, workload.engine
        self._params: TrainingParams = workload.params
        self._schedule = Schedule.of(self._params, len(workload.train.lengths))
        self._total = math.ceil(round(self._schedule.total * (self._params.refit or 1), 6))
        self._rungs = RungEvaluation(workload, self._total)
        self._step = 0
        self._step_seconds = deque[float](maxlen=_TIMED_STEPS)
        self._best: float | None = None
        self._losses: list[float] = []
        self._samples = self._tokens = 0
        self._seconds = self._train_seconds = 0.0

    def run(self) -> None:
        params, schedule, examples = self._params, self._schedule, self._workload.train
        devices.reset_peak_memory(self._engine.device)
        self._engine.seed_dropout(params.seed + 1)
        if self._trial.restore_dir:
            self._restore(self._trial.restore_dir)
        if not self._total:
            self._report(self._evaluate(), step=1, total=1)
        elif self._step == self._total and (params.save_model or params.evaluate_on):  # a rerun starts here
            self._report(self._evaluate(), self._step, self._step)
        batches: list[Array] = []
        while self._step < self._total:
            began = time.perf_counter()
            epoch, place = divmod(self._step, schedule.steps_per_epoch)
            if not place or not batches:
                batches = epoch_batches(examples.lengths, params.batch_size, params.seed, epoch)
            self._step += 1
            outcome = self._train_step(batches[place])
            seconds = time.perf_counter() - began
            self._seconds, self._train_seconds = self._seconds + seconds, self._train_seconds + seconds
            self._step_seconds.append(seconds)
            self._after_step(outcome)

    def _train_step(self, batch: Array) -> Step:
        engine, workload, examples = self._engine, self._workload, self._workload.train
        size = self._params.pass_size(engine.layout)
        passes = deal(batch, size, engine.replica, engine.layout.data, examples.arrays)
        weight = 1 / max(1, examples.targets(batch))
        self._samples += len(batch)
        self._tokens += int(examples.lengths[batch].sum())
        rate = self._schedule.rate(self._step)
        return engine.train_step(passes, lambda logits, labels: workload.loss(logits, labels) * weight, rate)

    def _after_step(self, outcome: Step) -> None:
        params, step, total = self._params, self._step, self._total
        if not outcome.skipped:
            self._losses.append(outcome.loss)
        is_rung, rows = self._rungs.is_due(step, self._step_seconds), self._rungs.rows
        needs_score = self._trial.needs_score(step, total) or step % (params.eval_interval or total) == 0
        is_unusual = outcome.skipped or not math.isfinite(outcome.loss)
        if not (is_rung or needs_score or is_unusual or step % params.log_interval == 0):
            return
        metrics = {"loss": fmean(self._losses)} if self._losses else {}
        if not outcome.skipped:
            metrics["grad_norm"] = outcome.grad_norm
        metrics |= {
            "learning_rate": self._schedule.rate(step),
            "samples_per_second": self._samples / self._seconds,
            "tokens_per_second": self._tokens / self._seconds,
            "train_seconds": self._train_seconds,
            "epoch": step / self._schedule.steps_per_epoch,
        }
        self._samples, self._tokens, self._seconds = 0, 0, 0.0
        if step % params.log_interval == 0:  # and only there, so that an evaluation changes no later mean
            self._losses = []
        sample = None
        if rows and (is_rung or self._trial.needs_score(step, total)):
            on_sample, sample = self._rungs.on_sample(rows)
            metrics |= on_sample
        if needs_score or (is_rung and self._trial.objective.at == "best"):
            metrics |= self._evaluate()
        elif is_rung and not rows:
            metrics |= self._rungs.on_all_rows()
        self._report(metrics, step, total, outcome.skipped, sample)

    def _report(
        self,
        metrics: dict[str, float],
        step: int,
        total: int,
        skipped: bool = False,
        sample: Sample | None = None,
    ) -> None:
        metrics["peak_memory_mb"] = max(self._engine.gather(devices.peak_memory_mb(self._engine.device)))
        if self._trial.rank == 0:
            fields = "".join(f" | {name} {value:.5g}" for name, value in metrics.items())
            print(f"step {step}/{total}{' | skipped' if skipped else ''}{fields}")
        self._trial.report(metrics, step, total, self._save if self._step else None, skipped, _sample=sample)

    def _evaluate(self) -> dict[str, float]:
        evaluation = self._workload.evaluate_dev() | self._workload.other_metrics()
        if self._gives_score(evaluation):
            self._workload.write_outputs()
            if self._params.save_model and (weights := self._engine.whole_weights()):
                self._export(weights)
            if self._params.evaluate_on:
                self._workload.score_held_out()
        return evaluation

    def _export(self, weights: dict[str, torch.Tensor]) -> None:
        inputs, folder = self._workload.inputs, self._trial.dir / "model"
        if self._engine.adapted is None:
            export(self._spec.holding(weights), self._params, inputs, folder)
        else:
            export_adapter(self._engine.adapted, weights, self._spec, self._params, inputs, folder)

    def _gives_score(self, evaluation: dict[str, float]) -> bool:
        objective = self._trial.objective
        if objective.at == "last" or objective.metric not in evaluation:
            return self._step == self._total
        cost = objective.cost(evaluation[objective.metric])
        if math.isfinite(cost) and (self._best is None or cost < self._best):
            self._best = cost
            return True
        return False

    def _save(self, folder: Path) -> None:
        state = {
            "step": self._step,
            "best": self._best,
            "losses": self._losses,
            "seconds": self._train_seconds,
            "random": devices.random_state(self._engine.device),
        }
        self._engine.save(folder)
        torch.save(state, folder / f"loop-{self._trial.rank}.pt")

    def _restore(self, folder: Path) -> None:
        self._engine.load(folder)
        state = torch.load(folder / f"loop-{self._trial.rank}.pt", weights_only=True)
        self._step, self._best, self._losses = state["step"], state["best"], state["losses"]
        self._train_seconds = state.get("seconds", 0.0)  # a checkpoint of format 1 has none
        devices.set_random_state(self._engine.device, state["random"])
