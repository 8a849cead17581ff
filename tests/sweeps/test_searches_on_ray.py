"""All that docs/searches.md describes in one sweep on Ray, for each kind of trainable, through a kill."""

import itertools
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from tests.support import SWEEP, isolated, mlflow_runs, processes_in, started, sweep, wait_until, write

pytestmark = pytest.mark.heavy

TRAIN = """
    import json, sys, time

    def metrics(params, step):
        time.sleep(0.1)
        return {"eval_loss": 1 / params["size"] + params["lr"] + 0.01 / step, "cost": params["size"] / 2}

    def train(trial):
        start = int((trial.restore_dir / "step").read_text()) if trial.restore_dir else 0
        for step in range(start + 1, 21):
            save = lambda folder: (folder / "step").write_text(str(step))
            trial.report(metrics(trial.params, step), step, 20, save)
        return {"returned": 1}

    if __name__ == "__main__":
        params = {"lr": float(sys.argv[1]), "size": int(sys.argv[2])}
        for step in range(1, 21):
            print(json.dumps({"step": step, **metrics(params, step)}), flush=True)
"""
SCRIPT = """
    import json, sys
    from optuna.distributions import FloatDistribution
    from sweeps import Sweep
    from train import train

    keys = json.load(open(sys.argv[1]))
    keys["space"]["lr"] = FloatDistribution(1e-4, 1e-2, log=True)
    if keys.get("trainable") == "train.py:train":
        keys["trainable"] = train
    sweep = Sweep(**keys)
    sweep.run()
    sweep.report()
    if "command" not in keys:
        sweep.export()
"""
MODEL = {"data": "generated", "model": {"layers": 1, "hidden": 16, "heads": 2}, "steps": 20, "max_length": 32}
KINDS = {
    "function": ({"trainable": "train.py:train"}, "size", "cost", "cost < 5"),
    "command": (
        {"command": "train.py ${lr} ${size}", "metrics": {"format": "jsonl", "total": 20}},
        *("size", "cost", "cost < 5"),
    ),
    "built in": ({"trainable": "causal_lm", "params": MODEL}, "batch_size", "train_seconds", "epoch < 0.3"),
}


@pytest.mark.parametrize("interface", ["file", "python"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_search_with_everything(kind, interface):
    own, axis, further, requirement = KINDS[kind]
    write("train.py", TRAIN)

    def command(name, **search):
        keys = own | {"name": name, "limits": {"concurrent": 1}, "search": {"sampler": "tpe"} | search}
        keys["space"] = {"lr": {"min": 1e-4, "max": 1e-2, "distribution": "log_uniform_values"}}
        keys["space"][axis] = {"int": [2, 64], "log": True}
        also = [{"metric": further, "mode": "min"}]
        keys["objective"] = {"metric": "eval_loss", "mode": "min", "require": [requirement], "also": also}
        program = [SWEEP, "run"] if interface == "file" else [sys.executable, write("search.py", SCRIPT)]
        return isolated(*program, write(f"{name}.yaml", json.dumps(keys)))

    def add(**values):
        if interface == "python":
            Sweep().add(values, "runs/now")
        else:
            assert not sweep("add", "runs/now", *(f"{name}={n}" for name, n in values.items())).returncode

    def states():
        return (
            [one.state for one in Results.load("runs/now").trials]
            if Path("runs/now/sweep.json").exists()
            else []
        )

    subprocess.run(command("before", trials=14, start=[{axis: 2}], target=99), check=True)
    before = Results.load("runs/before")
    assert (before.best.params[axis] <= 9, "eval_loss has reached 99" in before.notes[-1]) == (True, True)

    now = command(
        "now", trials=4, start=[{axis: 64}, {axis: 2, "lr": 1e-3}], learn_from="runs/before", patience=9
    )
    with started(*now) as process:
        wait_until(lambda: "running" in states())
        add(lr=0.02, **{axis: 3})
        wait_until(lambda: any(one.is_added and one.is_finished for one in Results.load("runs/now").trials))
        process.send_signal(signal.SIGKILL)
        process.wait()
        wait_until(lambda: not processes_in("."))
    add(lr=1e-5, **{axis: 5})
    subprocess.run(now, check=True)

    results = Results.load("runs/now")
    by_number = sorted(results.trials, key=lambda one: one.number)
    drawn = [one for one in by_number if not one.is_added]
    assert ([one.params[axis] for one in drawn[:2]], len(drawn)) == ([64, 2], 4)
    assert [(one.params["lr"], one.state) for one in by_number if one.is_added] == [
        (0.02, "completed"),
        (1e-5, "completed"),
    ]
    assert (drawn[0].state, drawn[0].broken[0].startswith(requirement)) == ("completed", True)
    assert results.best.score == min(
        one.score for one in results.trials if one.state == "completed" and not one.broken
    )
    assert {one.number for one in results.study.best_trials} == {one.number for one in results.pareto_front}
    spans = sorted(span[1:] for one in results.trials for span in one.details.status.spans)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(spans))
    assert mlflow_runs(results)[1].data.tags["best.trial"] == results.best.id
    together = json.loads(sweep("results", "runs/before", "runs/now", "--json").stdout)
    assert len(together["trials"]) == len(before.trials) + 6
    if interface == "python":
        assert "Pareto front" in Path("runs/now/report.html").read_text()
        assert kind == "command" or Path("runs/now/export/sweep.yaml").exists()


def test_a_function_that_returns_its_score_is_ranked_by_it():
    write("train.py", "def objective(trial):\n    return (trial.params['x'] - 2) ** 2")
    text = "trainable: train.py:objective\nspace: {x: [1, 2, 3]}\nobjective: {metric: error, mode: min}"
    done = sweep("run", write("s.yaml", text))
    assert "Best: x=2, with error 0 " in done.stdout, done.stderr
