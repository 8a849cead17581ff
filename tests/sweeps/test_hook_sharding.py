"""The hook in a Trainer whose weights are split over two ranks."""

import json
from pathlib import Path

import pytest
import torch
from transformers import AutoModelForSequenceClassification

from tests.support import SWEEP, isolated, sweep, write
from tests.sweeps.hooked import copy_scripts

pytestmark = pytest.mark.heavy


@pytest.mark.parametrize(("sharding", "save_strategy"), [("zero", "no"), ("zero", "epoch"), ("fsdp", "no")])
def test_the_export_has_the_whole_last_weights(sharding, save_strategy):
    copy_scripts()
    keys = {
        "command": ["sharded_trainer.py", "${trial_dir}", sharding, save_strategy],
        "launcher": "torchrun",
        "ranks": 2,
        "objective": {"metric": "train_loss", "mode": "min"},
        "limits": {"retries": 0},
    }
    done = sweep("run", write("s.yaml", json.dumps(keys)), program=isolated(SWEEP))
    assert done.returncode == 0, done.stdout + done.stderr
    exported = sweep("export", "runs/s", "-o", "model")
    assert exported.returncode == 0, exported.stderr
    (result,) = Path().glob("runs/s/trials/*/output/result.json")
    logits = AutoModelForSequenceClassification.from_pretrained("model")(torch.arange(8)[None]).logits
    torch.testing.assert_close(logits, torch.tensor(json.loads(result.read_text())))
