"""No secret leaves a trial's folder for an export, MLflow, the report or the terminal, in any later shell."""

import json
import subprocess
from pathlib import Path

import pytest

from dashboards.report import render_report
from sweeps import Results, Sweep
from sweeps.cli import logs
from sweeps.core.messages import Ended
from sweeps.decision.export import export
from sweeps.driver.observer import PlainObserver
from tests.simulation import Simulation
from tests.support import LOSS, SWEEP, holders_of, mlflow_runs, refusal, sweep, write

KEY, RENEWED = "made-up-key-0123456789", "made-up-renewed-9876543210"

PRINTS = """
import argparse, os
import mlflow

parser = argparse.ArgumentParser()
parser.add_argument("--api_key")
parser.add_argument("--config")
args = parser.parse_args()
print(args)
print("logging in with", os.environ["MY_PASSWORD"])
print({"wandb_api_key": "made-up-in-a-dotenv-file"})
print("api_key: made-up-in-a-yaml-file")
mlflow.log_params(vars(args) | {"long": "x" * 4990 + args.api_key})
mlflow.set_tag("note", args.api_key)
mlflow.log_dict(vars(args), "deep/args.json")
mlflow.log_artifact(args.config)
print("step 1/1, loss 0.5")
"""
TRAINS = """
import torch
from transformers import BertConfig, BertForSequenceClassification
from transformers import HfArgumentParser, Trainer, TrainingArguments

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
torch.manual_seed(0)
rows = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(8, (40, 4))]
model = BertForSequenceClassification(BertConfig(vocab_size=8, hidden_size=24, num_hidden_layers=1))
trainer = Trainer(model, arguments, train_dataset=rows[:32], eval_dataset=rows[32:])
trainer.train()
"""


def leaking(monkeypatch, **keys):
    """A sweep whose one trial prints MY_API_KEY under no name, and saves it with its model."""

    def leak(assignment, step):
        write(Path(assignment.dir, "rank-0.log"), f"using {KEY}\n")
        write(Path(assignment.dir, "model/config.json"), json.dumps({"note": KEY}))
        write(Path(assignment.dir, "model/model.safetensors"), "weights")
        write(Path(assignment.dir, "artifacts/notes.txt"), f"{'padding ' * 100}{KEY}")

    monkeypatch.setenv("MY_API_KEY", KEY)
    write("train.py", "def train(trial):\n    pass")
    file = write(
        "s.yaml", json.dumps({"trainable": "train.py:train", "objective": LOSS, "params": {"x": 1}} | keys)
    )
    return Simulation(Sweep.from_file(file), fault=leak, save=None)


@pytest.mark.parametrize("later", ["", RENEWED])
def test_a_later_shell_needs_no_variable(monkeypatch, capfd, later):
    leaking(monkeypatch).run()
    monkeypatch.setenv("MY_API_KEY", later)
    results = Results.load("sim")
    logs.print_log(Path("sim"), None, 0, follow=False)
    assert capfd.readouterr().out == "using ***\n"
    notes = export(results, results.best, Path("out"), PlainObserver())
    assert notes[-1] == "Secrets were replaced with stars in config.json."
    assert json.loads(Path("out/config.json").read_text()) == {"note": "***"}
    (results.best.dir / "log-end.txt").unlink()
    assert "using ***" in render_report(results)
    mirrored = Simulation(Sweep.from_file("s.yaml"), save=None).run_mirrored()
    client, _, children = mlflow_runs(mirrored)
    uploaded = client.list_artifacts(children[results.best.id].info.run_id)
    assert {one.path for one in uploaded} == {"config.json", "notes.txt", "rank-0.log"}
    own = {file.relative_to(results.best.dir).as_posix() for file in holders_of("made-up", Path.cwd())}
    assert own == {"rank-0.log", "model/config.json", "artifacts/notes.txt"}


def test_the_secrets_of_every_attempt_count(monkeypatch, capfd):
    leaking(monkeypatch).run(turns=3)
    monkeypatch.setenv("MY_API_KEY", RENEWED)
    log = Simulation(Sweep.from_file("s.yaml"), save=None).run().best.log()
    assert log.with_name("log-end.txt").read_text() == "using ***"
    log.write_text(f"{KEY} {RENEWED}")
    monkeypatch.delenv("MY_API_KEY")
    logs.print_log(Path("sim"), None, 0, follow=False)
    assert capfd.readouterr().out == "*** ***"


def test_for_a_trial_with_no_record_the_sweep_file_tells(monkeypatch, capfd):
    results = leaking(monkeypatch, env={"OTHER_TOKEN": KEY}).run()
    monkeypatch.delenv("MY_API_KEY")
    (results.best.dir / "fingerprints.json").write_text("[damaged")
    logs.print_log(Path("sim"), None, 0, follow=False)
    assert capfd.readouterr().out == "using ***\n"


def test_a_followed_log_shows_no_half_of_one(monkeypatch, capfd):
    run = leaking(monkeypatch)
    leak, pieces = run.fault, [f"{KEY[9:]}\napi_", "key: ", "made-up\n"]

    def go_on(seconds):
        if not pieces:
            raise KeyboardInterrupt
        with Results.load("sim").trials[0].log().open("a") as log:
            log.write(pieces.pop(0))

    def follow(assignment, step):
        leak(assignment, step)
        Path(assignment.dir, "rank-0.log").write_text(f"first\nusing {KEY[:9]}")
        with monkeypatch.context() as shell, pytest.raises(KeyboardInterrupt):
            shell.delenv("MY_API_KEY")
            shell.setattr(logs, "time", type("Time", (), {"sleep": go_on}))
            logs.print_log(Path("sim"), None, 0, follow=True)
        return Ended(error="seen", is_retryable=False)

    run.fault = follow
    run.run()
    assert capfd.readouterr().out == "first\nusing ***\napi_key: ***\n"


def test_a_failed_setup_shows_none_and_keeps_none():
    write("login.py", "import os, sys\nsys.exit('refused ' + os.environ['MY_TOKEN'])")
    write("train.py", "")
    given = Sweep(command="train.py", setup="login.py", env={"MY_TOKEN": KEY}, objective=LOSS)
    assert "refused ***" in refusal(given.run, "out")
    assert (Path("out/setup.log").read_text(), holders_of(KEY, "out")) == ("refused ***\n", [])


def test_what_a_script_prints_and_logs_to_mlflow(monkeypatch):
    write("train.py", PRINTS)
    write(
        "s.yaml",
        """
        command: train.py --api_key ${env.LOGIN} --config ${config}
        config: {password: "${env.MY_PASSWORD}"}
        objective: {metric: loss, mode: min}
        """,
    )
    with monkeypatch.context() as shell:
        shell.setenv("LOGIN", KEY)
        shell.setenv("MY_PASSWORD", "made-up-password-0123456789")
        results = Sweep.from_file("s.yaml").run()
    shown = sweep("logs", "runs/s").stdout
    assert ("made-up" in shown + render_report(results), "logging in with ***" in shown) == (False, True)
    own = {
        file.absolute().relative_to(results.best.dir).parts[0] for file in holders_of("made-up", results.dir)
    }
    assert own == {"rank-0.log", "mlflow-stores"}
    client, _, children = mlflow_runs(results)
    copy = client.download_artifacts(children[results.best.id].info.run_id, "deep/args.json", ".")
    assert json.loads(Path(copy).read_text())["api_key"] == "***"


@pytest.mark.heavy
@pytest.mark.parametrize("ending", ["", "trainer.save_model()"])
def test_a_trainers_token_is_neither_exported_nor_registered(monkeypatch, ending):
    import torch
    from transformers import AutoModelForSequenceClassification

    write("train.py", TRAINS + ending)
    write(
        "s.yaml",
        """
        command: train.py --output_dir ${trial_dir} --save_strategy no --hub_token ${env.HF_TOKEN}
        objective: {metric: eval_loss, mode: min}
        """,
    )
    with monkeypatch.context() as shell:
        shell.setenv("HF_TOKEN", KEY)
        subprocess.run([SWEEP, "run", "s.yaml"], check=True)
    assert "version 1" in sweep("export", "runs/s", "-o", "model", "--register", "m").stdout
    assert holders_of(KEY, "model") + holders_of(KEY, "runs/s/mlflow") == []
    assert AutoModelForSequenceClassification.from_pretrained("model").config.hidden_size == 24
    assert torch.load("model/training_args.bin", weights_only=False).save_strategy == "no"
    kept = {file.read_bytes() for file in Path("runs/s/trials").rglob("model.safetensors")}
    assert Path("model/model.safetensors").read_bytes() in kept
