"""`sweep clean` deletes the losers' weights, and nothing else."""

import json
from pathlib import Path

import pytest

from dashboards import print_next_steps
from sweeps import Sweep
from sweeps.core.messages import Ended
from sweeps.store.folder import SweepFolder
from tests.simulation import Simulation
from tests.support import LOSS, refusal, sweep, write

WEIGHTS = ["output/model.safetensors", "output/checkpoint-5/optimizer.pt", "output-1/best.pkl"]
OTHERS = [
    "output/config.json",
    "output/predictions.pt",
    "output/training_args.bin",
    "output/train.bin",
    "rank-0.log",
]


def swept(space=None, fails=(), turns=None, **keys):
    def fault(assignment, step):
        for name in (*WEIGHTS, *OTHERS) if step == 1 else ():
            write(Path(assignment.dir, name), "12345")
        return Ended(error="broken", is_retryable=False) if assignment.params["x"] in fails else None

    def metrics(params, step):
        return {"loss": params["x"], "size": abs(params["x"] - 2)}

    keys = {"trainable": print, "objective": LOSS, "prune": "none", "space": space or {"x": [1, 2, 3]}} | keys
    return Simulation(Sweep(**keys), loss=metrics, fault=fault, save=None).run(turns)


def files():
    return {file for file in Path().absolute().rglob("*") if file.is_file() or file.is_symlink()}


def test_it_lists_and_then_deletes_the_losers_weights_and_follows_no_link():
    results = swept()
    loser, outside = results.trials[1], write("elsewhere/model.pt", "mine").absolute()
    (loser.dir / "output/base").symlink_to(outside.parent)
    (loser.dir / "output/last.pt").symlink_to(outside)
    before = files()
    assert "To delete the weights of 2 trials, and free 30 bytes" in sweep("clean", "sim").stdout
    assert files() == before
    assert json.loads(sweep("clean", "sim", "--yes", "--json").stdout)["bytes"] == 30
    assert before - files() == {one.dir / name for one in results.trials[1:] for name in WEIGHTS}
    assert Sweep().clean("sim", yes=True)["trials"] == []
    assert f"`sweep clean` deleted the weights of trial {loser.id}" in refusal(
        Sweep().export, "sim", trial=loser.id
    )
    assert (Sweep().export("sim") / "model.safetensors").exists()
    assert [one.score for one in swept().trials] == [1, 2, 3]


@pytest.mark.parametrize(
    ("keys", "losers"),
    [
        ({"objective": LOSS | {"also": [{"metric": "size", "mode": "min"}]}}, {3}),
        ({"space": {"x": [1, 2], "seed": [0, 1]}}, {2}),
        ({"space": {"x": [1, 3], "y": [0, 1]}}, {3}),
        ({"fails": [2]}, {3}),
        ({"turns": 50}, {2}),
    ],
    ids=["the front", "the winner's repeats", "a tie", "a failed trial", "an unfinished trial"],
)
def test_what_may_still_be_needed_stays(keys, losers):
    results = swept(**keys)
    assert {results.find(one["id"]).params["x"] for one in Sweep().clean("sim")["trials"]} == losers


def test_nothing_is_deleted_under_a_run_or_without_a_winner():
    swept(fails=[1, 2, 3])
    assert "has completed" in refusal(Sweep().clean, "sim", yes=True)
    with SweepFolder("sim").locked():
        assert "in use" in sweep("clean", "sim", "--yes").stderr


def test_the_end_of_a_run_mentions_it_only_when_much_can_be_freed(capsys):
    results = swept()
    for size, is_mentioned in ((1e6, False), (2e9, True)):
        print_next_steps(results, "sweep", size)
        assert ("the losers' weights take 2.0 GB" in capsys.readouterr().out) == is_mentioned
