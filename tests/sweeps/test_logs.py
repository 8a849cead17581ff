"""Metrics from logs."""

import csv
import gzip
import json
import math
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.core.scoring.curve import Curve
from sweeps.core.scoring.objective import Objective
from sweeps.scripts.logs.following import Follower, LogSettings
from sweeps.scripts.logs.formats import DETECTED
from sweeps.scripts.logs.merging import Merger
from sweeps.scripts.logs.reader import LogReader
from sweeps.scripts.logs.summary import parse_log
from tests.support import refusal, shared, sweep, write
from tests.sweeps.log_reading import curve_of, parsed

FIELDS = "elapsed time per iteration (ms): 500.0 | global batch size: 8 |"
SAMPLES = {
    "megatron": (
        f" iteration  7/  20 | {FIELDS} lm loss: 2.500000E+00 | grad norm: 1.5 |"
        " number of skipped iterations: 0 |\n"
        " validation loss at iteration 7 | lm loss value: 2.750000E+00 | lm loss PPL: 1.5E+01 |\n"
        " validation loss at the end of training for test data | lm loss value: 9.0E+00 |\n"
    ),
    "ppfleetx": (
        "[ INFO] - [train] epoch: [0/2], batch: [6/10], loss: 2.5, avg_batch_cost: 0.7 sec\n"
        "[ INFO] - [eval] epoch: [0/2], batch: [3/4], loss: 2.75, speed: 0.3 step/s\n"
    ),
    "paddlenlp": (
        "\x1b[32m[ INFO]\x1b[0m - scale_loss     :32768\n"
        "\x1b[32m[ INFO]\x1b[0m -   Total optimization steps = 20.0\n"
        "\x1b[32m[ INFO]\x1b[0m - loss: 2.5, learning_rate: 1e-06, global_step: 7, epoch: 1.0\x1b[0m\n"
        "\x1b[32m[ INFO]\x1b[0m - eval_loss: 2.75, eval_runtime: 0.7, epoch: 1.0\x1b[0m\n"
    ),
    "huggingface": (
        "Map: 100%|██| 50/50 [00:00<00:00]\n"
        "\r  0%|  | 0/20 [00:00<?, ?it/s]\r 20%|▌ | 4/20 [00:01<00:04]\r   \r"
        "{'loss': '2.5', 'grad_norm': 'nan', 'epoch': '0.7'}\n"
        "\r 35%|▌ | 7/20 [00:01<00:04]\n\r  0%|  | 0/3 [00:00<?]"
        "\x1b[A\r   \r{'eval_loss': 2.75, 'epoch': 0.7}\n"
        "\r100%|██| 3/3 [00:00<00:00]\r 35%|▌ | 7/20 [00:01<00:04]\n"
    ),
    "jsonl": '{"step": 7, "total": 20, "loss": 2.5, "name": "a"}\n'
    'INFO {"step": 7, "metrics": {"eval/loss": 2.75}}\n',
    "plain": "[12:00:01] epoch 1 | step 7/20 | loss 2.5 | lr 1e-3\n"
    "step: 7, val_loss=2.75\nNamespace(step=9, loss=1)\n",
    "nemo": (
        "Training epoch 1, iteration 0/5 | lr: 1e-05 | global_step: 6 | reduced_train_loss: 2.6\n"
        "Training epoch 1, iteration 1/5 | global_step: 7 | reduced_train_loss: 2.5 | val_loss: 2.75\n"
    ),
    "fairseq": (
        "03:04:05 | INFO | train_inner | epoch 002:      2 / 5 loss=2.5, ppl=5.66, num_updates=7, lr=0.01\n"
        "03:04:06 | INFO | valid | epoch 002 | valid on 'valid' subset | loss 2.75 | num_updates 7"
        " | best_loss 2.7\n"
    ),
    "mmengine": (
        "03:04:05 - mmengine - INFO - Iter(train) [ 7/20]  lr: 1.0000e-02  eta: 0:00:09  loss: 2.5000\n"
        "03:04:06 - mmengine - INFO - Iter(val) [4/4]    accuracy: 62.5000  loss: 2.7500\n"
        "03:04:07 - mmengine - INFO - Iter(val) [2/4]    loss: 9.0000\n"
    ),
    "keras": (
        "Epoch 7/20\n4/8 ━━━━━ 0s 5ms/step - loss: 9.0\r"
        "8/8 ━━━━━ 1s 5ms/step - accuracy: 0.9 - loss: 2.5 - val_accuracy: 0.625 - val_loss: 2.75\n"
        "8/8 - 0s - 5ms/step - accuracy: 0.1 - loss: 9.0\n"
    ),
    "deepspeed": (
        "[INFO] [logging.py:96:log_dist] [Rank 0] step=7, skipped=0, lr=[1e-05], mom=[(0.9, 0.95)]\n"
        "Epoch 1/1 with loss 2.5\n***** Evaluating, Epoch 1/1 *****\nchosen: -3.5, loss: 2.75\n"
    ),
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: gzip.compress(b"\xff\xc3\x00 bad\n" + text.encode()),
    ],
)
def test_every_format_is_detected_and_gives_the_same_names(name, encode):
    found = parsed(encode(SAMPLES[name]))
    assert (found["format"], found["problem"]) == (name, None)
    assert [found["last"][key] for key in ("step", "loss", "eval_loss")] == [7, 2.5, 2.75]
    assert found["total"] == (None if name in ("deepspeed", "nemo", "fairseq") else 20)


def test_every_detected_format_has_a_sample():
    assert {kind.name for kind in DETECTED} == SAMPLES.keys()


def test_a_log_that_is_shorter_than_a_byte_order_mark_is_read():
    assert curve_of("7\n", format=None, patterns={"loss": r"(\d)"}).score == 7


@given(st.sampled_from(sorted(SAMPLES)), st.sampled_from(["utf-8", "utf-16"]), st.integers(1, 40))
def test_it_does_not_matter_where_the_bytes_are_cut(name, encoding, size):
    data, whole, pieces = SAMPLES[name].encode(encoding), LogReader(), LogReader()
    read = [one for start in range(0, len(data), size) for one in pieces.feed(data[start : start + size])]
    assert repr(read + pieces.close()) == repr(whole.feed(data) + whole.close()) != "[]"


@given(
    st.sampled_from(sorted(SAMPLES)),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text("0-.,:/|{}'\"nae \n", max_size=4),
)
def test_a_damaged_log_raises_nothing_and_steps_never_go_back(name, place, removed, added):
    text = SAMPLES[name]
    assert curve_of(text + text[:place] + added + text[place + removed :]).step >= 7


@pytest.mark.parametrize("name", ["keras", "mmengine"])
def test_accuracy_is_that_of_validation_and_a_fraction(name):
    assert parsed(SAMPLES[name])["last"]["accuracy"] == 0.625


def test_a_repeated_validation_loss_stays_at_its_step():
    later = "Training epoch 1, iteration 2/5 | global_step: 8 | reduced_train_loss: 2.4 | val_loss: 2.75\n"
    curve = curve_of(SAMPLES["nemo"] + later, "eval_loss")
    assert (curve.step, curve.evaluated_at) == (8, 7)


def test_the_samples_of_real_logs_give_their_expected_values():
    rows = list(csv.DictReader(shared("logs/EXPECTED.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) > 20
    for row in rows:
        found = parse_log(shared(f"logs/{row['file']}"))
        expected = dict(item.split("=") for item in row["last values"].split("; "))
        problem = (
            "out_of_memory"
            if "error" in expected
            else "diverged"
            if "DIVERGED" in row["what it shows"]
            else None
        )
        assert (row["file"], found["problem"]) == (row["file"], problem)
        assert expected.pop("error", "") in (found["error"] or "")
        for name, value in expected.items():
            key = {"val_step": "step", "acc": "accuracy"}.get(name, name)
            wanted = (
                "absent"
                if value == "none"
                else None
                if value == "nan"
                else pytest.approx(float(value), rel=1e-5 if name == "accuracy" else 1e-9)
            )
            assert (row["file"], name, found["last"].get(key, "absent")) == (row["file"], name, wanted)


def megatron(step, skipped, rest=""):
    return f" iteration {step}/ 999 | {FIELDS} {rest} number of skipped iterations: {skipped} |\n"


@pytest.mark.parametrize(
    ("text", "is_diverged"),
    [
        (megatron(10, 10) + megatron(20, 3, "lm loss: 2.0 |"), False),
        ("".join(megatron(step, 10) for step in range(10, 70, 10)), True),
        (megatron(1, 0, "lm loss: 2.0 |") + megatron(2, 0, "grad norm: nan |"), True),
        ("{'loss': 2.0, 'grad_norm': nan}\n", False),
        ("{'loss': 2.0}\n{'loss': 0.0, 'grad_norm': nan}\n", True),
        ("{'loss': 2.0}\n" + "{'loss': 0.0}\n" * 3, True),
        ("{'loss': 2.0}\n{'loss': 0.0, 'grad_norm': 0.0}\n{'loss': 2.0}\n", False),
        ("{'loss': 0.0001}\n" + "{'loss': 0.0, 'grad_norm': 1e-5}\n" * 5, False),
        ("step 1 loss nan\n", True),
        ("{'loss': 0.03, 'reward': 0.1}\n" + "{'loss': 0.0, 'grad_norm': 0.0, 'reward': 0.2}\n" * 5, False),
        ("{'loss': 0.0, 'grad_norm': nan, 'reward': 0.2}\n" * 5, False),
        ("{'loss': 0.0, 'grad_norm': nan, 'reward': 0.2}\n" * 50, True),
        ("{'loss': 0.0, 'grad_norm': nan, 'rewards/chosen': 0.2}\n", True),
        ("{'loss': 2.0}\n{'eval_loss': nan, 'eval_accuracy': 0.6}\n", False),
    ],
)
def test_divergence(text, is_diverged):
    curve = curve_of(text)
    assert (parsed(text)["problem"] == "diverged", bool(curve.divergence)) == (is_diverged, is_diverged)
    assert not is_diverged or curve.score != 0


def test_running_out_of_memory_counts_unless_training_went_on():
    error = "torch.OutOfMemoryError: CUDA out of memory.\n"
    assert [parsed(text)["problem"] for text in (error, error + SAMPLES["plain"])] == ["out_of_memory", None]


def test_patterns_and_a_total_give_progress():
    text = "it 3 quality=81.5%, junk\nit 6 quality=n/a\n"
    curve = curve_of(
        text, "quality", total=10, format=None, patterns={"step": r"it (\d+)", "quality": r"quality=(\S+)"}
    )
    assert (curve.score, curve.progress) == (0.815, 0.3)
    assert curve_of("loss=3\nloss=2\n", total=4, patterns={"loss": r"loss=(\S+)"}).progress == 0.5
    assert curve_of("{'loss': 1.0, 'epoch': 1.5}\n", epochs=3).progress == 0.5


def test_the_lowest_rank_that_prints_a_metric_counts_and_an_earlier_attempt_does_not():
    logs = {rank: write(f"{rank}.log", "step 9/9 loss 99\n") for rank in range(2)}
    follower, merger, curve = (
        Follower(logs, Path(), LogSettings(files=["*.jsonl"])),
        Merger(None, None, 0),
        Curve(Objective("loss", "min")),
    )
    for file, text in (
        ("1.log", "step 1/9 loss 5 last 1\n"),
        ("0.log", "step 1/9 loss 3\n"),
        ("1.log", "step 2/9 loss 7 last 2\n"),
        ("m.jsonl", '{"f1": 0.5}'),
    ):
        with Path(file).open("a") as opened:
            opened.write(text)
        for report in filter(None, (merger.report(*one) for one in follower.read(is_over=file == "m.jsonl"))):
            curve.add(report)
    assert (curve.latest, curve.step) == ({"loss": 3, "last": 2, "f1": 0.5}, 2)


def test_tensorboard_event_files():
    from tensorboardX import SummaryWriter

    with SummaryWriter("events") as writer:
        writer.add_scalar("train/loss", 2.5, 7)
        writer.add_text("notes", "x" * 3_000_000)
        writer.add_scalar("eval/accuracy", 0.75, 8)
    found = parse_log(next(Path("events").iterdir()))
    assert (found["format"], found["last"]["loss"], found["last"]["accuracy"], found["last"]["step"]) == (
        "tensorboard",
        2.5,
        0.75,
        8,
    )


def test_memory_does_not_grow_with_the_log_or_with_a_line():
    Path("a.log").write_bytes(b"x" * 40_000_000 + b"\n" + SAMPLES["plain"].encode())
    tracemalloc.start()
    found = parse_log(Path("a.log"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found["last"]["loss"], peak < 10_000_000) == (2.5, True)


def test_parse_prints_strict_json():
    printed = json.loads(
        sweep("parse", write("a.log", "step 1 loss nan"), "--json").stdout, parse_constant=math.sqrt
    )
    assert (printed["last"], printed["problem"]) == ({"step": 1, "loss": None}, "diverged")
    assert "No such file" in refusal(parse_log, Path("none.log"))
