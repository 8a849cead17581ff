"""Real scripts through the real launchers."""

import shutil
from pathlib import Path

import pytest

from sweeps import Results
from tests.support import ROOT, SWEEP, isolated, processes_in, sweep, wait_until, write


def run(text):
    shutil.copytree(Path(__file__).with_name("scripts"), ".", dirs_exist_ok=True)
    done = sweep("run", write("s.yaml", text), program=isolated(SWEEP))
    assert done.returncode == 0, done.stdout + done.stderr
    assert wait_until(lambda: not processes_in("."), seconds=10)
    return Results.load("runs/s"), done.stderr


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("launcher", "venv"),
    [("torchrun", None), ("deepspeed", None), ("paddle", "paddle"), ("msrun", "mindspore")],
)
def test_two_trials_of_two_ranks_with_a_prune_and_a_crashed_rank(launcher, venv):
    python = ROOT / ".venvs" / (venv or "") / "bin/python"
    if venv and not python.exists():
        pytest.skip("needs the venv that `make test-all` installs")
    results, said = run(f"""
        command: with_{launcher}.py --lr ${{lr}}
        launcher: {launcher}
        python: {python if venv else "null"}
        ranks: 2
        space: {{lr: [0.25, 0.001]}}
        objective: {{metric: loss, mode: min}}
        prune: {{pruner: threshold, upper: 0.5, n_warmup_steps: 50}}
    """)
    assert [(trial.state, trial.params["lr"]) for trial in results.trials] == [
        ("completed", 0.25),
        ("pruned", 0.001),
    ]
    assert results.best.score == pytest.approx(0.5**18)
    assert "is tried again: rank 1 exited with status 7" in said
    assert not list(Path().rglob("*env*.json"))


@pytest.mark.heavy
def test_an_unmodified_trainer_script_is_pruned_from_its_log_and_its_model_is_exported():
    results, _ = run("""
        command: >
          with_trainer.py --output_dir ${trial_dir} --learning_rate ${lr} --max_steps 600 --use_cpu
          --logging_steps 20 --eval_strategy steps --eval_steps 30 --save_strategy no --report_to none
        hooks: none
        space: {lr: [1e-2, 1e-9]}
        objective: {metric: eval_loss, mode: min}
        prune: {pruner: threshold, upper: 0.6, n_warmup_steps: 20}
    """)
    best, pruned = results.trials
    assert (best.score < 0.1, pruned.state, pruned.pruned["rung"]) == (True, "pruned", 20)
    assert "train_runtime" not in pruned.log().read_text()
    assert sweep("export", "runs/s", "-o", "model").returncode == 0
    assert {"config.json", "model.safetensors", "sweep.yaml"} <= {
        file.name for file in Path("model").iterdir()
    }


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("keys", "total"),
    [
        ("launcher: {name: accelerate, options: --config_file eight.yaml}, ranks: 2, command: PROGRAM", 3),
        ("command: accelerate launch --num_processes 2 --main_process_port 1 PROGRAM", 3),
        ("launcher: accelerate, command: PROGRAM", 1),
    ],
)
def test_two_trials_side_by_side_under_accelerate(keys, total):
    write(
        "eight.yaml", "{distributed_type: MULTI_GPU, num_processes: 8, main_process_port: 1, gpu_ids: '6,7'}"
    )
    keys = keys.replace("PROGRAM", "with_accelerate.py ${x}").replace("command: ", "command: '") + "'"
    results, _ = run(f"""
        {{{keys}, space: {{x: [0, 10]}}, objective: {{metric: loss, mode: min}},
        resources: {{cpus_per_rank: 0.5}}, limits: {{retries: 0}}}}
    """)
    assert [trial.score for trial in results.trials] == [total, total + 10]
