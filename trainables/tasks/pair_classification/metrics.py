"""The metrics of a classifier, from its logits on some examples."""

import math

import numpy as np

from ...data.sequences import Array


def classification_metrics(logits: Array, labels: Array, positive: int) -> dict[str, float]:
    """With two classes, F1 is that of the `positive` one. With more, F1 and AUC are means over classes."""
    if not np.isfinite(logits).all():  # an argmax of NaN would still give an accuracy
        return dict.fromkeys(("accuracy", "f1", "auc", "eval_loss"), math.nan)
    logits = logits.astype(np.float64)
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    predicted = logits.argmax(axis=1)
    present = np.unique(labels)
    scored = [positive] if logits.shape[1] == 2 else present
    metrics = {
        "accuracy": np.mean(predicted == labels),
        "f1": np.mean([_f1(labels == one, predicted == one) for one in scored]),
        "predicted_classes": len(np.unique(predicted)),
        "eval_loss": -log_probabilities[np.arange(len(labels)), labels].mean(),
    }
    if len(present) > 1:
        metrics["auc"] = np.mean([_auc(labels == one, log_probabilities[:, one]) for one in scored])
    return {name: float(value) for name, value in metrics.items()}


def _f1(actual: Array, predicted: Array) -> float:
    named = int(actual.sum() + predicted.sum())
    return float(2 * np.count_nonzero(actual & predicted) / max(1, named))


def _auc(actual: Array, scores: Array) -> float:
    """The chance that a positive example scores above a negative one. A tie counts half."""
    positives, negatives = scores[actual], np.sort(scores[~actual])
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.sum() / (2 * len(positives) * len(negatives)))
