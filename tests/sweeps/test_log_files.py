"""Metrics from progress bars, and from the files that frameworks write beside the console."""

import json
from pathlib import Path

import pytest

from sweeps.core.scoring.curve import Curve
from sweeps.core.scoring.objective import Objective
from sweeps.scripts.logs.following import Follower, LogSettings
from sweeps.scripts.logs.merging import Merger
from sweeps.scripts.logs.summary import parse_log
from tests.support import refusal, write
from tests.sweeps.log_reading import curve_of, parsed

TABLE = "epoch,step,train_loss,val_loss\n0,9,0.9,\n0,9,,0.8\n1,19,0.5,\n1,19,,0.6\n"
HISTORY = [
    {"epoch": 0.5, "loss": 0.9, "step": 10},
    {"epoch": 1.0, "loss": 0.6, "step": 20},
    {"epoch": 1.0, "eval_loss": 0.7, "step": 20},
    {"epoch": 1.0, "train_loss": 0.75, "train_runtime": 1.5, "step": 20},
]


def state(entries):
    return json.dumps({"log_history": HISTORY[:entries], "max_steps": 40}, indent=2)


def bar(label, step, end=""):
    return f"\r{label}  50%|## | {step}/8 [00:02<00:02, 2.00it/s{end}]"


@pytest.mark.parametrize("saved", [TABLE, TABLE.rstrip(), TABLE.replace("\n", "\r\n")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lightnings_csv(saved, encoding):
    Path("metrics.csv").write_bytes(saved.encode(encoding))
    last = parse_log(Path("metrics.csv"))["last"]
    assert [last[name] for name in ("step", "loss", "eval_loss")] == [19, 0.5, 0.6]


def test_the_trainers_state():
    found = parse_log(write("trainer_state.json", state(4)))
    assert [found["total"], *(found["last"][name] for name in ("step", "loss", "eval_loss"))] == [
        40,
        20,
        0.6,
        0.7,
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("trainer_state.json", state(4)[:-9], "not a Trainer's whole state"),
        ("trainer_state.json", "[]", "not a Trainer's whole state"),
        ("metrics.csv", TABLE.replace(",", ";"), "not comma-separated with a `step` or `epoch` column"),
    ],
)
def test_a_table_that_cannot_be_read_is_refused(name, text, cause):
    assert cause in refusal(parse_log, write(name, text))


@pytest.mark.parametrize(
    ("text", "step", "total"),
    [
        (bar("1|4|Loss: 1.25:", 4), 4, 8),
        (bar("Train step of epoch 0:", 4, ", loss=1.25, lr=1e-5") + bar("Validation:", 8, ", loss=9"), 4, 8),
        (bar("Epoch 1/3:", 8, ", loss=2") + bar("Epoch 2/3:", 4, ", loss=1.25"), 12, 24),
        (bar("", 8, ", loss=2") + bar("", 4, ", loss=1.25"), 12, None),
    ],
)
def test_the_numbers_in_a_progress_bar(text, step, total):
    found = parsed(text)
    assert (found["last"]["loss"], found["last"]["step"], found["total"]) == (1.25, step, total)


def test_bars_count_only_where_nothing_else_does():
    found = parsed(bar("Epoch 1:", 8, ", loss=2") + "\nepoch 1/3 val_loss 0.5")
    assert (found["last"]["step"], found["total"]) == (1, 3)


def test_a_bar_repeats_a_validation_loss_that_was_measured_once():
    text = "".join(bar(f"Epoch {e}:", s, ", loss=2, val_loss=0.5") for e, s in ((0, 8), (1, 0), (1, 4)))
    curve = curve_of(text, "val_loss", format="tqdm", epochs=4)
    assert (curve.rungs, curve.step) == ({20: 0.5}, 12)


def followed(*writes, metric="eval_loss", **settings):
    """The steps and values of the metric, as a run reads them after each write."""
    follower = Follower({0: Path("0.log")}, Path("out"), LogSettings(wanted=[metric], **settings))
    merger, curve, values = Merger(None, None, 0), Curve(Objective(metric, "min")), []
    for place, files in enumerate(writes, 1):
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(text)
        for report in filter(
            None, (merger.report(*one) for one in follower.read(is_over=place == len(writes)))
        ):
            curve.add(report)
            values += [(report.step, report.metrics[metric])] if metric in report.metrics else []
    assert not curve.divergence
    return values


def test_a_csv_file_that_is_written_anew_with_more_columns_is_read_once():
    name = "out/version_0/metrics.csv"
    Path(name).parent.mkdir(parents=True)
    Path(name).touch()
    writes = {name: "epoch,step,train_loss\n0,9,0.9\n0,9"}, {name: TABLE}
    assert followed(*writes, metric="loss") == [(9, 0.9), (19, 0.5)]


def test_the_states_of_checkpoints_are_one_curve():
    states = {f"out/checkpoint-{step}/trainer_state.json": state(count) for step, count in ((5, 1), (20, 3))}
    assert followed(states, metric="loss") == [(10, 0.9), (20, 0.6)]


def test_an_earlier_attempts_rows_are_not_read_again():
    Path("out").mkdir()
    write("out/metrics.csv", "step,loss\n1,nan\n")
    assert followed({"out/metrics.csv": "step,loss\n1,nan\n2,0.5\n"}, metric="loss") == [(2, 0.5)]


@pytest.mark.parametrize(
    ("console", "expected"),
    [
        ("epoch 2/2 val_loss 0.61\n", [(2, 0.61)]),
        ("epoch 2/2 loss 0.5\n", [(2, 0.8), (2, 0.6)]),
        (bar("Epoch 1:", 8, ", val_loss=0.61"), [(9, 0.8), (19, 0.6)]),
    ],
)
def test_the_console_goes_before_a_frameworks_file_and_that_before_bars(console, expected):
    assert followed({"0.log": console, "out/metrics.csv": TABLE}) == expected


def test_bars_give_the_objective_at_the_end():
    assert followed({"0.log": bar("Epoch 0:", 8, ", val_loss=0.61") + "\n"}, {}) == [(8, 0.61)]


def test_patterns_still_read_a_named_csv_file_as_text():
    settings = {"files": ["*.csv"], "patterns": {"score": r"^a,(\S+)"}}
    assert followed({"out/own.csv": "a,0.5\n"}, metric="score", **settings) == [(1, 0.5)]
