"""Which of the models that a script has left is exported."""

from pathlib import Path

import pytest

from sweeps.decision.dtype import convert
from sweeps.decision.weights import Scored, copy_own_weights
from tests.support import refusal, write


@pytest.mark.parametrize(
    ("folders", "step", "chosen", "doubt"),
    [
        (["checkpoint-600", "checkpoint-300", "."], 300, "checkpoint-300", None),
        (["checkpoint-600", "checkpoint-300", "."], 600, ".", None),
        (["checkpoint-600", "checkpoint-90"], 600, "checkpoint-600", None),
        (["checkpoint-500", "checkpoint-90"], 600, "checkpoint-500", "are those of step 500"),
        (["checkpoint-600", "checkpoint-90"], 300, "checkpoint-600", "are those of step 600"),
        ([".", "checkpoint-600"], 300, ".", "may be those of another"),
        (["best_model", "final"], 300, "best_model", "may be those of another"),
        (["final", "best_model"], 600, "final", None),
    ],
)
def test_the_weights_are_those_of_the_score_or_are_said_to_be_others(folders, step, chosen, doubt):
    for folder in folders:  # the last has the newest time
        write(f"trial/output/{folder}/config.json", "{}")
        write(f"trial/output/{folder}/model.safetensors", folder)
    Path("model").mkdir()
    notes = copy_own_weights(Path("trial"), lambda folder: False, Path("model"), Scored(step, last_step=600))
    assert Path("model/model.safetensors").read_text() == chosen
    assert notes[1:] == [f"Its score is from step {step}, and these weights {doubt}."] * bool(doubt)


def test_a_scripts_adapter_is_exported_with_its_configuration():
    for name in ("adapter_config.json", "adapter_model.safetensors", "optimizer.pt"):
        write(f"trial/output/checkpoint-5/{name}", "")
    Path("into").mkdir()
    copy_own_weights(Path("trial"), lambda folder: False, Path("into"), Scored(5, 5))
    assert {file.name for file in Path("into").iterdir()} == {
        "adapter_config.json",
        "adapter_model.safetensors",
    }


def test_weights_in_another_dtype():
    import torch
    import transformers

    config = transformers.GPT2Config(vocab_size=8, n_layer=1, n_embd=4, n_head=1)
    model = transformers.GPT2LMHeadModel(config)
    model.save_pretrained("model", max_shard_size=2000)
    assert convert(Path("model"), "bf16") == [
        "The weights are rounded to bf16, so they may score a little differently."
    ]
    loaded = transformers.AutoModelForCausalLM.from_pretrained("model")
    torch.testing.assert_close(loaded.state_dict(), model.bfloat16().state_dict(), atol=0, rtol=0)
    assert convert(Path("model"), "fp32") == []
    model.lm_head.weight.data.fill_(1e6)
    model.save_pretrained("large")
    assert "too large for fp16" in refusal(convert, Path("large"), "fp16")
    assert "needs safetensors" in refusal(convert, Path(), "fp16")
