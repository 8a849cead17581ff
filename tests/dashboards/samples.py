"""Simulated sweeps for the tests of the report. Each takes the folder to write."""

import json
import math
import random
import time
from pathlib import Path

from sweeps import Sweep
from sweeps.core.evaluations import Sample, sample_of
from sweeps.core.messages import AtRung, Ended, Order
from sweeps.core.scoring.curve import Report
from tests.simulation import Simulation
from tests.support import LOSS, write

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='owned'\"><a href='https://a.example'>提示</a>&lt;%{x}"


def _run(folder, loss, fault=None, **keys):
    sweep = Sweep(**{"name": Path(folder).name, "trainable": print, "objective": LOSS, **keys})
    return Simulation(sweep, folder, gangs=2, loss=loss, fault=fault).run()


def search(folder):
    """60 trials of TPE. Rates over 0.005 diverge at step 6, and `lion` fails with small batches."""

    def metrics(params, step):
        noise = random.Random(f"{params} {step}").gauss
        end = 0.3 + 0.2 * abs(math.log10(params["lr"] / 4e-4)) + 4 / params["batch_size"]
        explodes = params["lr"] > 5e-3
        return {
            "eval_loss": end + 0.3 * 0.8**step + noise(0, 0.002),
            "loss": math.nan if explodes and step == 6 else end + 0.3 * 0.8**step + noise(0, 0.02),
            "grad_norm": 10.0**step if explodes else 1 + noise(0, 0.1),
        }

    def fault(assignment, step):
        params, log = assignment.params, Path(assignment.dir, "rank-0.log")
        with log.open("a") as file:
            print(f"\r 0%|  |\r\x1b[32mstep {step}\x1b[0m of {assignment.id}", file=file)
        if params["optimizer"] == "lion" and params["batch_size"] < 64:
            end = f"The end of {log}:\n  Traceback\n  ValueError: lion needs 64, not {params['batch_size']}"
            return Ended(error=f"rank 0 exited with status 1\n{end}", is_retryable=False)
        return None

    space = {
        "lr": {"loguniform": [1e-6, 5e-2]},
        "batch_size": [16, 32, 64, 128],
        "dropout": {"uniform": [0, 0.5]},
        "optimizer": ["adamw", "lion", "sgd"],
    }
    keys = {"search": {"sampler": "tpe", "trials": 60}, "objective": {"metric": "eval_loss", "mode": "min"}}
    return _run(folder, metrics, fault, space=space, params={"total": 45}, limits={"retries": 0}, **keys)


def grid(folder, offset=0, **keys):
    """The loss is `lr` in units of 1e-5, and `width` / 1000. The first axis changes nothing."""

    def metrics(params, step):
        loss = offset + round(params["lr"] * 1e5) + params["width"] / 1000
        return {"loss": loss + (20 - step) / 100, "size": 100 / params["lr"] / 1e5 + params["width"] / 100}

    space = {"note": ["a", "b"], "lr": [1e-5, 2e-5, 4e-5], "width": [100, 200, 300]}
    return _run(folder, metrics, **{"space": space, "prune": "none", **keys})


def trade_off(folder):
    """`lr` 1e-5 is too large to win, and the front has the narrowest of the other two rates."""
    objective = LOSS | {"require": ["size < 60"], "also": [{"metric": "size", "mode": "min"}]}
    return grid(folder, objective=objective, space={"lr": [1e-5, 2e-5, 4e-5], "width": [100, 200, 300]})


def with_markup(folder):
    """In the sweep's name, an axis, its values, a fixed parameter, the metrics, an error and a log."""

    def metrics(params, step):
        return {MARKUP: params["x"] + 1 / step, f"__proto__{MARKUP}": step, "__proto__": step}

    def fault(assignment, step):
        Path(assignment.dir, "rank-0.log").write_text(f"log {MARKUP}", encoding="utf-8")
        is_broken = assignment.params["x"] == 3
        return Ended(error=f"broken: {MARKUP}\n{MARKUP}", is_retryable=False) if is_broken else None

    name = MARKUP.replace(".", "")  # a dot would nest it
    keys = {"space": {"x": [1, 2, 3], name: ["plain", MARKUP]}, "params": {"fixed": MARKUP}}
    objective = {"metric": MARKUP, "mode": "min"}
    return _run(folder, metrics, fault, name="<img src=x onerror=alert(1)>", objective=objective, **keys)


def without_a_winner(folder):
    """One trial fails, and the others diverge at their first step."""

    def fault(assignment, step):
        return Ended(error="rank 0 raised KeyError: 'label'") if assignment.params["x"] == 1 else None

    return _run(folder, lambda params, step: math.nan, fault, space={"x": [1, 2, 3]}, limits={"retries": 0})


def not_begun(folder):
    sweep = Sweep(
        trainable=print,
        objective=LOSS,
        space={"x": {"uniform": [0, 1]}},
        search={"sampler": "tpe", "trials": 5},
    )
    return Simulation(sweep, folder).run(turns=0)


def large(folder):
    """So many trials that their points are drawn as one shape."""
    space = {"lr": {"loguniform": [1e-5, 1e-2]}, "x": {"uniform": [1, 2]}}
    keys = {"search": {"sampler": "random", "trials": 220}, "params": {"total": 3}, "prune": "none"}
    return _run(folder, lambda params, step: params["x"] + 1 / step, space=space, **keys)


class _OnSample(Simulation):
    """Its trials evaluate as a built-in task does: on a sample at each step, and on all rows at the last."""

    def __init__(self, sweep, folder, rows, offset):
        super().__init__(sweep, folder)
        self.rows, self.offset = rows, offset

    def _train(self, assignment):
        x, ended = assignment.params["x"], Ended()
        for step in range(1, 11):
            metrics = {"sample/loss": self.offset + x + (10 - step) / 100} | (
                {"loss": x} if step == 10 else {}
            )
            sample = Sample(self.rows, {"loss": [0.0, 0.0]})
            report = Report(step, 10, metrics, time=time.time(), sample=sample)
            is_rung = assignment.curve.add(report) and step < 10
            order = self.controller.handle(assignment.id, [report, *[AtRung(False)] * bool(is_rung)])
            if order not in (None, Order.CONTINUE):
                ended = Ended(stopped=True)
                break
            yield True
        self.controller.handle(assignment.id, [ended])


def on_a_sample(folder, rows=128, offset=-100, values=range(1, 9), run=Simulation.run):
    """The loss is `x` on the whole dev set. On the sample it ends `offset` from that, so any mix shows."""
    sweep = Sweep(name=Path(folder).name, trainable=print, objective=LOSS, space={"x": list(values)})
    return run(_OnSample(sweep, folder, rows, offset))


def with_answers(folder):
    """Trial 1 answers rightly. Trial 2 has answered a sample, with markup. Trial 3 has no answers."""
    results = _run(folder, None, space={"x": [1, 2, 3]}, prune="none")
    for trial, rows in zip(results.trials, (range(200), sample_of(200, 40)), strict=False):
        texts = {row: f"a{row}" if trial.params["x"] == 1 else f"{MARKUP}\n{'long' * 999}" for row in rows}
        listed = [
            {"row": row, "prompt": f"q{row}", "reference": f"a{row}", "text": texts[row]} for row in rows
        ]
        write(trial.dir / "artifacts/answers.json", json.dumps(listed))
    return results
