"""The metrics of classifiers and regression models, against scikit-learn and SciPy."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics as sklearn
from sweeps.own.trainables.metrics import classification_metrics, multi_label_metrics, regression_metrics


@pytest.mark.parametrize("seed", range(12))
def test_they_equal_the_libraries(seed):
    draw, rows, classes = np.random.default_rng(seed), 5 + 9 * seed, 2 + seed % 4
    logits = draw.normal(size=(rows, classes)).round(1)  # with ties
    labels = draw.integers(classes, size=rows)
    mcc = sklearn.matthews_corrcoef(labels, logits.argmax(1))
    assert classification_metrics(logits, labels, 1)["mcc"] == pytest.approx(mcc)

    sets = draw.random((rows, classes)) < 0.3
    loss = torch.nn.functional.binary_cross_entropy_with_logits(
        torch.tensor(logits), torch.tensor(sets * 1.0)
    )
    micro, macro = (
        sklearn.f1_score(sets, logits > 0, average=one, zero_division=0) for one in ("micro", "macro")
    )
    expected = {"accuracy": sklearn.accuracy_score(sets, logits > 0), "eval_loss": loss.item()}
    expected |= {"f1": macro, "micro_f1": micro, "macro_f1": macro}
    assert multi_label_metrics(logits, sets.astype(int)) == pytest.approx(expected)

    predicted, scores = logits[:, 0], (logits[:, 0] + logits[:, 1]).round()
    error = sklearn.mean_squared_error(scores, predicted)
    expected = {
        "pearson": stats.pearsonr(predicted, scores)[0],
        "spearman": stats.spearmanr(predicted, scores)[0],
    }
    assert regression_metrics(predicted, scores) == pytest.approx(
        expected | {"mse": error, "eval_loss": error}
    )


def test_a_model_that_always_says_the_same_has_no_correlation():
    assert classification_metrics(np.eye(3)[[1, 1, 1]], np.array([0, 1, 2]), 1)["mcc"] == 0
    metrics = regression_metrics(np.full(3, 0.1), np.array([1.0, 2.0, 4.0]))
    assert (metrics["pearson"], metrics["spearman"]) == (0, 0)
