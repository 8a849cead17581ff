"""What all hooks share: how they get into a script, and how their reports join those of its log."""

import json
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.messages import Ended
from sweeps.core.scoring.objective import Objective
from sweeps.importing import import_script
from sweeps.scripts.hooks.protocol import TRACKER, Kind, Message
from sweeps.scripts.logs.formats.base import Reading
from sweeps.scripts.logs.hook_merging import HookMerger
from sweeps.store import script_output
from sweeps.store.trial_folder import TrialFolder
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, isolated, mlflow_runs, sweep, write
from tests.sweeps.hooked import ScriptTrial

CONSOLE = (0, "rank-0.log")


def script(text, **keys):
    write("train.py", text)
    return ScriptTrial(["train.py"], Objective("loss", "min"), keys)


@pytest.mark.parametrize(("hooks", "finders"), [("auto", 1), ("none", 0)])
def test_a_child_process_has_the_hooks_and_the_users_sitecustomize(hooks, finders):
    write("site/sitecustomize.py", "VALUE = 0.25")
    write(
        "child.py",
        """
        import sitecustomize, sys
        finders = [one for one in sys.meta_path if type(one).__name__ == "PostImportFinder"]
        print(f"step 1/1 loss {sitecustomize.VALUE + len(finders)}")
        """,
    )
    trial = script("import subprocess, sys; subprocess.run([sys.executable, 'child.py'])", hooks=hooks)
    trial.gang["env"] = {"PYTHONPATH": str(Path("site").absolute())}
    trial.finish()
    assert trial.curve.score == 0.25 + finders


@pytest.mark.parametrize(("version", "cause"), [("9.0.0", "this is 9.0.0"), ("5.0.0", "AttributeError")])
def test_a_hook_that_does_not_fit_says_so_and_leaves_the_script_to_its_log(version, cause):
    write("transformers/__init__.py", f"__version__ = {version!r}")
    write("transformers/trainer.py", "")
    trial = script("import transformers.trainer; print('step 1/1 loss 0.5')")
    trial.finish()
    assert (trial.curve.score, [cause in note for note in trial.notes]) == (0.5, [True])


def merged(*events, patterns=()):
    merger, reports = HookMerger(None, None, 0, ["eval_loss"], patterns), []
    for event in events:
        if isinstance(event, Reading):
            reports.append(merger.report(CONSOLE, event))
        elif event.kind is Kind.BEGIN:
            merger.begin_training(0, event.total)
        elif event.kind is Kind.END:
            merger.end_training()
        else:
            reports.append(merger.hook_report(event))
    return [(one.step, one.total, one.metrics) for one in reports if one]


def said(step, source="huggingface", **metrics):
    return Message(Kind.METRICS, step, metrics=metrics, source=source)


def test_the_log_adds_only_what_a_frameworks_hook_has_not_given():
    assert merged(
        Message(Kind.BEGIN, total=10),
        said(5, eval_loss=0.123456, bleu=1),
        Reading({"eval_loss": 0.12, "bleu": 30}, step=2, total=3),
        Message(Kind.END),
        Reading({"eval_loss": 0.1235}),
        Reading({"eval_loss": 0.3}),
        patterns=["bleu"],
    ) == [(5, 10, {"eval_loss": 0.123456}), (5, 10, {"bleu": 30}), (5, 10, {"eval_loss": 0.3})]


def test_a_trackers_steps_count_only_until_the_log_has_some():
    assert merged(
        said(6400, TRACKER, f1=0.1),
        Reading({"loss": 2}, step=100, total=500),
        said(12800, TRACKER, f1=0.2, loss=1),
    ) == [(6400, None, {"f1": 0.1}), (100, 500, {"loss": 2}), (100, 500, {"f1": 0.2})]


def test_a_resumed_script_starts_in_an_empty_folder_and_then_has_its_files_again():
    folder = TrialFolder(Path("trial"))
    for name in ("checkpoint-5/model", "same.json", "train.log", "logs/metrics.csv"):
        write(folder.output / name, "old")
    for _ in range(2):  # the first attempt is killed at its start
        script_output.hide(folder)
        assert not folder.output.exists()
    write(folder.output / "same.json", "old")
    write(folder.output / "train.log", "new")
    script_output.bring_back(folder)
    files = filter(Path.is_file, folder.path.rglob("*"))
    assert {str(file.relative_to("trial")): file.read_text() for file in files} == {
        "output/checkpoint-5/model": "old",
        "output/same.json": "old",
        "output/train.log": "new",
        "output-2/train.log": "old",
        "output-1/logs/metrics.csv": "old",
    }


@pytest.mark.heavy
@pytest.mark.parametrize("mode", ["disabled", "offline"])
def test_a_wandb_sweep_runs_its_script_unchanged(mode, monkeypatch):
    write(
        "train.py",
        """
        import wandb

        run = wandb.init(config={"lr": 1, "epochs": 1})
        assert wandb.config.opt == {"nesterov": False}
        for epoch in range(1, wandb.config.epochs + 1):
            (wandb if epoch % 2 else run).log({"epoch": epoch, "val/loss": run.config.lr + 1 / epoch})
        run.finish()
        """,
    )
    theirs = """
        {program: train.py, method: grid, metric: {name: val/loss, goal: minimize}, parameters: {
          lr: {values: [1e-5, 0.1]}, epochs: {value: 4}, opt: {parameters: {nesterov: {value: false}}}}}
    """
    write("s.yaml", import_script(write("wandb.yaml", theirs)).text)
    monkeypatch.setenv("WANDB_MODE", mode)
    done = sweep("run", "s.yaml", program=isolated(SWEEP))
    assert done.returncode == 0, done.stderr
    best, other = Results.load("runs/s").trials
    assert (best.score, other.score) == (0.25001, 0.35)
    reports = TrialFolder(other.dir).read_reports()[0]
    assert [(one.step, one.metrics["val_loss"]) for one in reports][:2] == [(1, 1.1), (2, 0.6)]


OWN_MLFLOW = """
import sys
import mlflow

mlflow.set_experiment("mine")

def train(trial=None):
    x = trial.params["x"] if trial else float(sys.argv[1])
    mlflow.log_params({"double": 2 * x, "x": "mine"})
    mlflow.log_text("hello", "note.txt")
    mlflow.log_metric("loss", x + 1, step=10)
    mlflow.log_metrics({"loss": x, "own": 7}, step=20)
    if trial:
        trial.report({"loss": x}, step=20)

if __name__ == "__main__":
    train()
"""


@pytest.mark.parametrize("keys", [{"command": "train.py ${x}"}, {"trainable": "train.py:train"}])
def test_a_trials_own_mlflow_calls_go_to_its_run(keys, ray_cluster):
    write("train.py", OWN_MLFLOW)
    ranks = {"resources": {"cpus_per_rank": 2}, "limits": {"retries": 0}}
    results = Sweep(**keys, **ranks, space={"x": [0.5, 1.5]}, objective=LOSS).run()
    assert [(trial.score, trial.score_step) for trial in results.trials] == [(0.5, 20), (1.5, 20)]
    client, _, runs = mlflow_runs(results)
    run = runs[results.trials[1].id]
    assert (run.data.params["double"], run.data.params["x"], run.data.metrics["own"]) == ("3.0", "1.5", 7)
    assert "note.txt" in [file.path for file in client.list_artifacts(run.info.run_id)]
    assert not list(Path().glob("ml*"))


def test_an_mlflow_server_that_the_user_set_stays():
    trial = script("import json, os; json.dump(dict(os.environ), open('env.json', 'w'))")
    trial.gang["env"] = {"MLFLOW_TRACKING_URI": "http://127.0.0.1:1"}
    trial.finish()
    assert json.loads(Path("env.json").read_text())["MLFLOW_TRACKING_URI"] == "http://127.0.0.1:1"


def test_a_trial_that_cannot_be_resumed_starts_again_and_after_two_none_is_saved():
    def fault(assignment, step):
        if step > 1 and id(assignment) not in begun:
            return Ended(stopped=True, unusable_checkpoint="it is empty")
        begun.add(id(assignment))
        simulation.save = (10, 0.0) if assignment.hook_may_save else None
        return None

    begun = set()
    write("train.py", "")
    keys = {"space": {"x": [0, 1, 2, 3]}, "prune": "moderate", "limits": {"retries": 0}}
    keys["checkpoint"] = {"pause": True}
    simulation = Simulation(Sweep(command="train.py ${x}", objective=LOSS, **keys), fault=fault)
    assert simulation.run(turns=1000).best.score == 0.05
    assert "could not be resumed: it is empty" in "".join(simulation.watcher.notes)
    assert not simulation.assignments[-1].hook_may_save
