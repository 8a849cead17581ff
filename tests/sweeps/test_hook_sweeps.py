"""Whole sweeps of unchanged scripts, which are pruned, paused and resumed through their hooks."""

import json

import pytest

from sweeps import Results
from tests.support import SWEEP, isolated, sweep, write
from tests.sweeps.hooked import TORCHRUN, by_hand, copy_scripts, python_of, starts_of

pytestmark = pytest.mark.heavy
ZERO = {
    "train_micro_batch_size_per_gpu": "auto",
    "gradient_accumulation_steps": "auto",
    "gradient_clipping": "auto",
    "zero_optimization": {"stage": 2},
}


def winner_of(command, rates, metric="eval_loss", **keys):
    """Some trial must be pruned, and the winner must have been paused."""
    copy_scripts()
    keys |= {"command": command, "space": {"lr": rates}, "objective": {"metric": metric, "mode": "min"}}
    keys |= {"prune": "aggressive", "limits": {"retries": 0}, "checkpoint": {"pause": True}}
    done = sweep("run", write("s.yaml", json.dumps(keys)), program=isolated(SWEEP))
    assert done.returncode == 0, done.stdout + done.stderr
    results = Results.load("runs/s")
    assert {trial.state for trial in results.trials} == {"completed", "pruned"}, done.stderr
    for trial in results.trials:
        assert (trial.dir / "output/result.json").exists() == (trial.state == "completed")
    assert starts_of(results.best) > 1 and "could not be resumed" not in done.stderr, done.stderr
    return results.best, json.loads((results.best.dir / "output/result.json").read_text())


@pytest.mark.parametrize(
    ("launcher", "more"),
    [("none", {}), ("torchrun", {}), ("accelerate", {}), ("torchrun", {"deepspeed": ZERO})],
    ids=["one rank", "torchrun", "accelerate", "deepspeed"],
)
def test_the_winner_of_a_quiet_trainer_script_has_the_weights_of_a_run_by_hand(launcher, more):
    settings = json.dumps({"learning_rate": "${lr}", "num_train_epochs": 6, **more}).replace(
        '"${lr}"', "${lr}"
    )
    command, ranks = ["quiet_trainer.py", "${trial_dir}", settings], 1 if launcher == "none" else 2
    best, result = winner_of(command, [1e-2, 1e-7, 1e-8, 1e-9], launcher=launcher, ranks=ranks)
    own = ("quiet_trainer.py", "hand", settings.replace("${lr}", "0.01"))
    assert result == by_hand(*isolated(python_of(None), *(TORCHRUN if ranks > 1 else ()), *own))
    assert (best.params["lr"], best.score) == (0.01, result["eval_loss"][-1])
    assert sweep("export", "runs/s", "-o", "model").returncode == 0


@pytest.mark.parametrize("method", ["sft", "dpo"])
def test_trl(method):
    python = python_of("frameworks")
    best, result = winner_of(
        [python, "with_trl.py", method, "${trial_dir}", "${lr}"], [1e-2, 1e-7, 1e-8, 1e-9]
    )
    assert result == by_hand(*isolated(python, "with_trl.py", method, "hand", 1e-2))
    assert (best.params["lr"], best.score) == (0.01, result["eval_loss"][-1])


@pytest.mark.parametrize("ranks", [1, 2])
def test_lightning_which_starts_its_own_ranks(ranks):
    python, settings = python_of("frameworks"), f'{{"lr": ${{lr}}, "devices": {ranks}}}'
    command = [python, "with_lightning.py", "${trial_dir}", settings]
    best, result = winner_of(command, [1e-2, 1e-7, 1e-8, 1e-9], "val_loss", ranks=ranks)
    assert result == by_hand(
        *isolated(python, "with_lightning.py", "hand", settings.replace("${lr}", "0.01"))
    )
    assert (best.params["lr"], best.score) == (0.01, result["val_loss"])
