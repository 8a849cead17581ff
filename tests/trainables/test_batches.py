import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, roc_auc_score
from sweeps.own.trainables.data.batches import FILLER, IGNORED, deal, epoch_batches, even_out
from sweeps.own.trainables.metrics import classification_metrics

LENGTHS = st.lists(st.integers(1, 50), min_size=1, max_size=200).map(np.array)


@given(LENGTHS, st.integers(1, 9))
def test_an_epoch_has_each_example_once_and_at_most_one_short_batch(lengths, size):
    batches = epoch_batches(lengths, size, seed=1, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert len(batches) == math.ceil(len(lengths) / size)


@given(LENGTHS, st.integers(1, 9), st.integers(1, 5))
def test_dealing_and_padding_count_each_example_once(lengths, size, replicas):
    def arrays(rows):
        return {"input_ids": np.ones((len(rows), lengths[rows].max()), int), "labels": rows}

    dealt = [deal(np.arange(len(lengths)), size, replica, replicas, arrays) for replica in range(replicas)]
    assert len({len(own) for own in dealt}) == 1
    evened = [even_out(own, 4, 3) for own in dealt]
    for own in evened:
        ((rows, length),) = {batch.arrays["input_ids"].shape for batch in own}
        assert (rows <= size, length % 4, len(own) % 3) == (True, 0, 0)
    rows = np.concatenate([batch.rows for own in evened for batch in own])
    labels = np.concatenate([batch.arrays["labels"] for own in evened for batch in own])
    assert sorted(rows[rows != FILLER]) == sorted(labels[labels != IGNORED]) == list(range(len(lengths)))


def test_batches_need_little_padding_and_differ_between_epochs():
    lengths = np.random.default_rng(0).integers(10, 128, 5000)
    first, second = (epoch_batches(lengths, 32, seed=1, epoch=epoch) for epoch in (0, 1))
    assert sum(len(batch) * lengths[batch].max() for batch in first) < 1.05 * lengths.sum()
    assert not {frozenset(batch) for batch in first} & {frozenset(batch) for batch in second}


def test_the_metrics_of_two_classes():
    second = np.array([0.1, 0.6, 0.4, 0.8, 0.9])
    metrics = classification_metrics(np.log([1 - second, second]).T, np.array([0, 0, 1, 1, 1]), positive=1)
    loss = -np.log([0.9, 0.4, 0.4, 0.8, 0.9]).mean()
    expected = {"accuracy": 3 / 5, "f1": 2 / 3, "auc": 5 / 6, "eval_loss": loss, "predicted_classes": 2}
    expected["mcc"] = 1 / 6
    assert metrics == pytest.approx(expected)


def test_the_metrics_of_three_classes_are_means_over_them():
    metrics = classification_metrics(np.eye(3)[[0, 1, 2, 2]], np.array([0, 1, 2, 1]), positive=2)
    assert metrics["f1"] == pytest.approx((1 + 2 / 3 + 2 / 3) / 3)
    assert metrics["auc"] == pytest.approx((1 + 3 / 4 + 5 / 6) / 3)


@pytest.mark.parametrize("classes", [2, 5])
def test_f1_and_auc_are_those_of_scikit_learn_also_with_ties(classes):
    generator = np.random.default_rng(0)
    logits, labels = (
        generator.normal(size=(9, classes))[np.arange(60) % 9],
        generator.integers(classes, size=60),
    )
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    metrics = classification_metrics(logits, labels, positive=1)
    f1 = f1_score(labels, logits.argmax(1), average="binary" if classes == 2 else "macro")
    auc = roc_auc_score(labels, chances[:, 1] if classes == 2 else chances, multi_class="ovr")
    assert (metrics["f1"], metrics["auc"]) == pytest.approx((f1, auc))


def test_a_slice_with_one_class_has_metrics():
    metrics = classification_metrics(np.eye(2)[[0, 0]], np.array([0, 0]), positive=1)
    assert (metrics["accuracy"], metrics["f1"], "auc" in metrics) == (1, 0, False)
