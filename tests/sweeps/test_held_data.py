"""The data that a function object holds is watched from one run to the next."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from sweeps import Sweep
from tests.simulation import Simulation
from tests.support import LOSS, refusal, write


def run(trainable):
    """The steps that were trained, of which the two trials have 40."""
    simulation = Simulation(Sweep(objective=LOSS, space={"x": [1, 2]}, trainable=trainable), "sim")
    simulation.run()
    return simulation.steps


def tensor_data(value):
    import torch

    rows = torch.full((4, 2), value, dtype=torch.bfloat16).T
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(rows))


def hugging_face_data(value):
    datasets = pytest.importorskip("datasets")
    rows = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "y": [0, 1, 2]})
    return datasets.DatasetDict(train=rows.map(lambda row: row).select([0, value]))


class Holder:
    __slots__ = ("rows",)

    def __init__(self, value):
        self.rows = np.array([value])


@pytest.mark.parametrize(
    "make",
    [
        lambda value: pd.DataFrame({"y": [0.001, value]}),
        lambda value: pd.DataFrame({f"y{value}": [1]}),
        lambda value: pd.DataFrame({"ids": [np.r_[np.zeros(2000), value, np.zeros(2000)]], "tags": [["a"]]}),
        lambda value: pd.Series(["a", str(value)], dtype="category"),
        lambda value: np.r_[np.zeros(10**6), value, np.zeros(10**6)][::-1],
        lambda value: {"train": [np.array(["a", value], dtype=object)]},
        lambda value: np.float32(value),
        lambda value: pa.table({"text": ["a", "b", "c"]}).slice(value, 1),
        lambda value: {"a", f"b{value}"},
        Holder,
        tensor_data,
        hugging_face_data,
    ],
)
def test_the_data_that_a_function_object_uses(make):
    def run_on(df):
        return run(trainable=lambda trial: len(df))

    assert (run_on(make(1)), run_on(make(1))) == (40, 0)
    assert "the data in `df` changed since 2 trials" in refusal(run_on, make(2))


def test_a_function_objects_defaults_helpers_and_paths():
    def run_on(default, shift):
        path, here = Path("dev.csv"), Path.cwd()

        def score():
            return shift.sum(), here / path

        def train(trial, rows=default):
            return rows, score()

        return run(trainable=train)

    write("dev.csv", "1")
    run_on(np.ones(1), np.ones(2))
    write("ranking.csv", "1")
    assert run_on(np.ones(1), np.ones(2)) == 0
    write("dev.csv", "2")
    message = refusal(run_on, np.zeros(1), np.zeros(2))
    assert "dev.csv and the data in `rows` and the data in `shift` changed" in message
