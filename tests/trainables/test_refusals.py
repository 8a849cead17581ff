"""Models that a task cannot train, and scores that are in different units."""

import json
import shutil
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.decision.add import add
from tests.simulation import Simulation
from tests.support import refusal, write


def model_folder(name, words="ab", **config):
    """Only what a plan reads."""
    write(f"{name}/config.json", json.dumps({"model_type": "llama"} | config))
    write(f"{name}/model.safetensors", "")
    vocabulary = {word: number for number, word in enumerate([*words, "<end>"])}
    tokenizer = {"model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "<end>"}, "version": "1.0"}
    write(f"{name}/tokenizer.json", json.dumps(tokenizer | {"added_tokens": []}))
    return f"./{name}"


def sweep_over(models, metric="eval_loss", task="causal_lm", **keys):
    objective = {"metric": metric, "mode": "min"} | keys
    return Sweep(trainable=task, params={"data": "generated"}, space={"model": models}, objective=objective)


@pytest.mark.parametrize(
    ("task", "config", "cause"),
    [
        ("causal_lm", {"model_type": "t5", "is_encoder_decoder": True}, "it has an encoder and a decoder"),
        (
            "process_reward",
            {"model_type": "bart", "is_encoder_decoder": True},
            "it has an encoder and a decoder",
        ),
        ("causal_lm", {"model_type": "mpnet"}, "it is an encoder"),
        ("causal_lm", {"model_type": "home-made"}, "transformers has no causal language model"),
        ("pair_classification", {"model_type": "vit"}, "transformers has no text classifier"),
    ],
)
def test_a_model_that_the_task_cannot_train(task, config, cause):
    message = refusal(sweep_over([model_folder("m", **config)], task=task).plan)
    assert f"cannot train a `{config['model_type']}` model: {cause}" in message
    assert "`command: train.py" in message


def test_a_loss_per_token_ranks_only_models_with_one_vocabulary():
    one, same, other = model_folder("one"), model_folder("same", "ba"), model_folder("other", "xyz")
    assert len(sweep_over([one, same]).plan()["trials"]) == 2
    assert len(sweep_over([one, other], "eval_loss_per_byte").plan()["trials"]) == 2
    assert len(sweep_over([one, other], task="process_reward").plan()["trials"]) == 2
    also = {"also": [{"metric": "perplexity", "mode": "min"}]}
    fresh = {"layers": 1, "hidden": 8, "heads": 2}
    for sweep in (
        sweep_over([one, other]),
        sweep_over([one, fresh]),
        sweep_over([one, other], "train_seconds", **also),
    ):
        message = refusal(sweep.plan)
        assert ("have different tokenizers" in message, "Use eval_loss_per_byte" in message) == (True, True)


def test_tokenizers_that_are_known_only_once_they_are_downloaded(monkeypatch):
    folders = {f"org/{name}": Path(model_folder(name, name)).absolute() for name in ("ab", "xy")}
    here = {}
    sources = "sweeps.own.trainables.models.sources"
    monkeypatch.setattr(f"{sources}._local_folder", here.get)
    monkeypatch.setattr(
        f"{sources}.fetch", lambda name, with_weights=True: here.setdefault(name, folders[name])
    )
    simulation = Simulation(sweep_over(list(folders)))
    assert ("org/ab and org/xy have different tokenizers" in refusal(simulation.run), simulation.steps) == (
        True,
        0,
    )


def test_nor_can_such_a_trial_be_added():
    results = Simulation(sweep_over([model_folder("one")]), loss=lambda *_: {"eval_loss": 1}).run()
    assert "different tokenizers" in refusal(add, results, {"model": model_folder("other", "xyz")}, None)


@pytest.mark.parametrize(("format", "verb"), [(1, "may have"), (2, "have")])
def test_a_released_folder_of_such_a_sweep_opens_and_says_so(format, verb):
    shutil.copytree(Path(__file__).parents[1] / "compatibility/format_1/built_in/stored", "stored")
    assert Results.load("stored").notes == []
    manifest = json.loads(Path("stored/sweep.json").read_text())
    manifest["settings"]["trainable"] = "causal_lm"
    for trial, model in zip(manifest["trials"], ("one", "other"), strict=True):
        trial["params"]["model"] = model
    manifest |= {"format": 2, "scored_on": {"tokenizer": ["1", "2"]}} if format == 2 else {}
    write("stored/sweep.json", json.dumps(manifest))
    results = Results.load("stored")
    assert [trial.state for trial in results.trials] == ["completed"] * 2
    assert [note.startswith(f"The trials {verb} different tokenizers") for note in results.notes] == [True]
