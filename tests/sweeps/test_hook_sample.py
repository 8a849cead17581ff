"""A Trainer script is evaluated on a sample of its dev rows, where its metric allows. It has 60 steps."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from sweeps.core.evaluations import EvaluationPlan, Timing
from sweeps.core.scoring.objective import Objective
from sweeps.scripts.hooks.trainer_sample import grouped_metrics
from tests.sweeps.hooked import ScriptTrial, by_hand, python_of

heavy = pytest.mark.heavy
ACCURACY = Objective("accuracy", "max")


def run(kind, objective=ACCURACY, venv=None, **keys):
    trial = ScriptTrial([python_of(venv), "sampled_trainer.py", "${trial_dir}", kind], objective, keys)
    outcome = trial.attempt(plan=lambda timing: EvaluationPlan((20, 30, 50), 160 * bool(timing.rows)))
    assert (outcome.ended.error, outcome.ended.stopped, trial.notes) == (None, False, [])
    (timing,) = outcome.of(Timing)
    return trial, timing


@pytest.mark.parametrize("venv", [None, pytest.param("transformers4", marks=heavy)])
def test_rungs_are_scored_on_the_sample_and_the_end_on_all_rows_as_by_hand(venv):
    trial, timing = run("by_labels", venv=venv)
    curve, result = trial.curve, trial.result
    assert result == by_hand(python_of(venv), "sampled_trainer.py", "hand", "by_labels")
    assert (timing.rows, timing.evaluation > 0, timing.training > 0) == (400, True, True)
    assert [step for step, _ in trial.series("sample/accuracy")] == [12, 18, 30, 60]
    assert trial.series("accuracy") == [(20 * n, one[0]) for n, one in enumerate(result["scores"], 1)]
    assert (list(curve.rungs), list(curve.errors), curve.sample_rows) == ([20, 30, 50], [20, 30, 50], 160)
    assert curve.score == result["scores"][-1][0]
    assert curve.sample_score == pytest.approx(curve.score, abs=0.15)


@pytest.mark.parametrize(
    "kind", ["by_position", *(pytest.param(one, marks=heavy) for one in ("all_rows", "by_query", "often"))]
)
def test_a_metric_that_needs_all_rows_in_order_gets_them_as_does_a_script_that_evaluates_often(kind):
    trial, timing = run(kind)
    assert (timing.rows, trial.series("sample/accuracy"), trial.curve.sample_rows) == (0, [], 0)
    assert {20, 30, 50} <= trial.curve.rungs.keys()
    assert trial.curve.score == trial.result["scores"][-1][0]


@heavy
def test_the_loss_is_sampled_whatever_the_scripts_other_metrics_need():
    trial, timing = run("all_rows", Objective("eval_loss", "min"))
    assert (timing.rows, list(trial.curve.errors)) == (400, [20, 30, 50])
    assert trial.curve.sample_score == pytest.approx(trial.curve.score, abs=0.1)


@heavy
def test_two_ranks_share_the_sample():
    trial, timing = run("by_labels", launcher="torchrun", ranks=2)
    assert [step for step, _ in trial.series("sample/accuracy")] == [6, 9, 15, 30]
    assert (timing.rows, list(trial.curve.errors)) == (400, [20, 30, 50])


def pooled(labels, scores):
    guesses = scores.argmax(-1)
    return {
        "accuracy": (guesses == labels).mean(),
        "balanced": metrics.balanced_accuracy_score(labels, guesses),
        "f1": metrics.f1_score(labels, guesses, average="macro"),
        "mcc": metrics.matthews_corrcoef(labels, guesses),
        "auc": metrics.roc_auc_score(labels == labels.max(), scores[:, -1]),
        "pearson": stats.pearsonr(labels, scores[:, -1])[0],
        "spearman": stats.spearmanr(labels, scores[:, -1])[0],
    }


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3, 4, 77, 1000])
@pytest.mark.parametrize(("skill", "bias"), [(0, 0), (9, 0), (0, 9)], ids=["chance", "right", "one answer"])
def test_a_label_is_not_taken_for_an_id(classes, skill, bias):
    draw = np.random.default_rng(classes)
    labels = draw.integers(classes, size=128)
    scores = draw.random((128, classes)) + skill * np.eye(classes)[labels] + bias * np.eye(classes)[labels[0]]
    given, scored = SimpleNamespace(predictions=scores, label_ids=labels), []

    def score(one):
        scored.append(pooled(one.label_ids, one.predictions))
        return scored[-1]

    assert (grouped_metrics(given, score), bool(scored)) == (set(), classes > 2)


ID_PLACES = {
    "a second label": (lambda *both: {"label_ids": both}, lambda given: given.label_ids),
    "a column": (lambda *both: {"label_ids": np.stack(both, 1) * 1.0}, lambda given: given.label_ids.T),
    "a token": (
        lambda labels, ids: {"label_ids": labels, "inputs": np.c_[ids, np.ones((128, 20), int)]},
        lambda given: (given.label_ids, given.inputs[:, 0]),
    ),
}


@pytest.mark.parametrize("queries", [5, 50, 10**6])
@pytest.mark.parametrize(("put", "take"), ID_PLACES.values(), ids=ID_PLACES)
def test_a_metric_over_queries_is_found_even_if_no_two_sampled_rows_share_one(put, take, queries):
    def score(given):
        (labels, ids), order = take(given), np.argsort(-given.predictions)
        ranked = [one for query in set(ids) if (one := labels[order][ids[order] == query]).any()]
        gains = [1 / np.log2(2 + np.flatnonzero(one)) for one in ranked]
        return {
            "mrr": np.mean([1 / (1 + one.argmax()) for one in ranked]),
            "ndcg": np.mean([one.sum() / (1 / np.log2(2 + np.arange(len(one)))).sum() for one in gains]),
            "top_1": np.mean([one[0] for one in ranked]),
            "auc": metrics.roc_auc_score(labels, given.predictions),
        }

    draw = np.random.default_rng(0)
    labels, ids = (draw.random(128) < 0.3).astype(int), draw.integers(queries, size=128)
    given = SimpleNamespace(predictions=labels + draw.random(128), **put(labels, ids))
    assert grouped_metrics(given, score) == {"mrr", "ndcg", "top_1"}
    assert list(take(given)[1]) == list(ids)
