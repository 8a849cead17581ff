"""The metrics of a classifier or a regression model, from its outputs on some examples.

They equal scikit-learn's and SciPy's, which a rank would take a second to import. A correlation that is
undefined, since one side is constant, is 0.
"""

import numpy as np

from .data.batches import Array


def classification_metrics(logits: Array, labels: Array, positive: int) -> dict[str, float]:
    """A classifier's metrics, from its logits on some examples.

    With two classes, F1 is that of the `positive` one. With more, F1 and AUC are means over classes.
    """
    logits = logits.astype(np.float64)
    log_probabilities = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
    predicted = logits.argmax(axis=1)
    present = np.unique(labels)
    scored = [positive] if logits.shape[1] == 2 else present
    metrics = {
        "accuracy": np.mean(predicted == labels),
        "f1": np.mean([_f1(labels == one, predicted == one) for one in scored]),
        "mcc": _matthews(labels, predicted, logits.shape[1]),
        "predicted_classes": len(np.unique(predicted)),
        "eval_loss": -log_probabilities[np.arange(len(labels)), labels].mean(),
    }
    if len(present) > 1:
        metrics["auc"] = np.mean([_auc(labels == one, log_probabilities[:, one]) for one in scored])
    return {name: float(value) for name, value in metrics.items()}


def multi_label_metrics(logits: Array, labels: Array) -> dict[str, float]:
    """The metrics where `labels` has a 0 or a 1 for each class. A logit above 0 predicts its class."""
    actual, predicted = labels > 0, logits > 0
    macro = float(np.mean(list(map(_f1, actual.T, predicted.T))))
    return {
        "accuracy": float((actual == predicted).all(axis=1).mean()),
        "f1": macro,
        "micro_f1": _f1(actual, predicted),
        "macro_f1": macro,
        "eval_loss": float(np.logaddexp(0, np.where(actual, -logits, logits)).mean()),
    }


def regression_metrics(predicted: Array, scores: Array) -> dict[str, float]:
    error = float(np.square(predicted - scores).mean())
    return {
        "pearson": _correlation(predicted, scores),
        "spearman": _correlation(_ranks(predicted), _ranks(scores)),
        "mse": error,
        "eval_loss": error,
    }


def _correlation(one: Array, other: Array) -> float:
    """Pearson's."""
    if (one == one[0]).all() or (other == other[0]).all():
        return 0.0
    one, other = one - one.mean(), other - other.mean()
    return float(one @ other / np.sqrt((one @ one) * (other @ other)))


def _matthews(labels: Array, predicted: Array, classes: int) -> float:
    actual, given = (np.bincount(one, minlength=classes) / len(one) for one in (labels, predicted))
    spread = np.sqrt((1 - actual @ actual) * (1 - given @ given))
    return float((np.mean(labels == predicted) - actual @ given) / spread) if spread else 0.0


def _ranks(values: Array) -> Array:
    """Equal values share the mean of their ranks."""
    ordered = np.sort(values)
    ranks: Array = (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
    return ranks


def _f1(actual: Array, predicted: Array) -> float:
    named = int(actual.sum() + predicted.sum())
    return float(2 * np.count_nonzero(actual & predicted) / max(1, named))


def _auc(actual: Array, scores: Array) -> float:
    """The chance that a positive example scores above a negative one. A tie counts half."""
    positives, negatives = scores[actual], np.sort(scores[~actual])
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(beaten.sum() / (2 * len(positives) * len(negatives)))
