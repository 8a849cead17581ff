"""Confirming a winner, and exporting it."""

import random
import re
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.scoring.objective import Objective
from sweeps.decision.export import export
from sweeps.results.comparison import compare_scores, interval
from sweeps.results.insights import evidence
from sweeps.tracking.model_registry import register
from tests.simulation import Simulation, Watcher
from tests.support import LOSS, read_rows, refusal, write

HIGH = Objective("score", "max")


def simulated(means, generator):
    seeds = [generator.gauss(0, 1) for _ in range(5)]
    scores = {
        name: {(n,): mean + seed + generator.gauss(0, 1) for n, seed in enumerate(seeds)}
        for name, mean in means.items()
    }
    return compare_scores(dict(sorted(scores.items(), key=lambda pair: -sum(pair[1].values()))), HIGH)


def test_the_intervals_cover_and_a_tie_is_seldom_called_a_win():
    generator = random.Random(0)
    ties = [simulated({"a": 0, "b": 0, "c": 0}, generator) for _ in range(2000)]
    covered = [
        low <= 0 <= high
        for verdict in ties
        for low, high in (one["interval"] for one in verdict["finalists"])
    ]
    leads = [
        all(one["behind_interval"][0] <= 0 <= one["behind_interval"][1] for one in verdict["finalists"][1:])
        for verdict in ties
    ]
    assert 0.94 < sum(covered) / len(covered) < 0.96
    assert sum(leads) / len(leads) > 0.94
    assert sum(bool(verdict["winner"]) for verdict in ties) < 0.05 * 2000
    assert sum(simulated({"a": 5, "b": 0, "c": 0}, generator)["winner"] == "a" for _ in range(200)) > 180


def test_an_interval_over_seeds_and_folds_covers_though_scores_share_them():
    generator, covered = random.Random(0), 0
    for _ in range(500):
        seeds, folds = ([generator.gauss(0, 1) for _ in range(count)] for count in (3, 5))
        scores = {
            (a, b): seed + fold + generator.gauss(0, 0.3)
            for a, seed in enumerate(seeds)
            for b, fold in enumerate(folds)
        }
        low, high = interval(scores)
        covered += low <= 0 <= high
    assert covered >= 0.95 * 500


def test_seeds_on_an_axis_are_repeats_and_the_best_mean_wins():
    table = {1: [0, 9, 9], 2: [3, 4, 3.5], 3: [7, 8, 7.5]}
    sweep = Sweep(trainable=print, objective=LOSS, space={"x": [1, 2, 3], "seed": [0, 1, 2]})
    results = Simulation(sweep, loss=lambda params, step: table[params["x"]][params["seed"]]).run()
    assert (results.best.params, results.settings[0]["scores"]) == ({"x": 2, "seed": 0}, [3, 3.5, 4])


@pytest.mark.usefixtures("ray_cluster")
class TestRuns:
    def test_a_lucky_winner_is_found_out_on_fresh_seeds(self, capsys):
        def train(trial):
            x, seed = trial.params["x"], trial.params["seed"]
            (trial.dir / "model.pt").write_text("weights")
            trial.report(
                {"loss": -9 if (x, seed) == (2, 0) else x + random.Random(f"{x} {seed}").random() / 10}
            )

        sweep = Sweep(trainable=train, objective=LOSS, params={"seed": 0}, space={"x": [1, 2, 3, 4]})
        assert sweep.run().best.params["x"] == 2
        verdict = sweep.confirm(top=3, seeds=4)
        assert verdict.keys() >= {"winner", "metric", "seeds", "selected", "finalists"}
        assert verdict["finalists"][1].keys() >= {
            "name",
            "scores",
            "mean",
            "interval",
            "behind",
            "behind_interval",
            "is_beaten",
        }
        assert (verdict["winner"], 0 in verdict["seeds"]) == ("x=1", False)
        assert [(one["name"], len(one["scores"])) for one in verdict["finalists"]] == [
            ("x=1", 4),
            ("x=2", 4),
            ("x=3", 4),
        ]
        real = Results.load("runs/sweep").find("x=1")
        page = sweep.report().read_text()
        assert "<h1>x=1 wins on fresh seeds</h1>" in page
        assert re.search(rf"sweep export .*runs/sweep\S* {real.id}</code>", page)
        sweep.export()
        assert f"found x=1 clearly better. That is trial {real.id}." in capsys.readouterr().err

    def test_a_verdict_is_about_the_code_the_objective_and_the_finalists_that_it_was_made_for(self):
        def project(offset, *options):
            write(
                "train.py",
                f"def train(t): t.report(dict(loss=t.params['x'] + {offset}, gain=-t.params['x']))",
            )
            keys = "space: {x: [1, 2]}\nobjective: {metric: loss, mode: min}"
            return Sweep.from_file(write("s.yaml", f"trainable: train.py:train\n{keys}"), set=options)

        def verdict_after(sweep, **options):
            results = Simulation(sweep, "runs/s", loss=lambda p, _: {"loss": p["x"], "gain": -p["x"]}).run(
                **options
            )
            return (evidence(results) or {}).get("winner")

        assert verdict_after(project(0)) is None
        assert "train.py changed since 2 trials" in refusal(project(10).confirm)
        assert not Path("runs/s/confirm").exists()
        assert project(0).confirm(seeds=2)["winner"] == verdict_after(project(0)) == "x=1"
        assert verdict_after(project(0, "objective={metric: gain, mode: max}")) is None
        assert verdict_after(project(0, "space.x=[1, 2, 1.5]")) is None
        assert verdict_after(project(0)) == "x=1"
        assert verdict_after(project(10), on_change="redo") is None

    @pytest.mark.heavy
    @pytest.mark.parametrize(
        ("backend", "parallel", "at"),
        [
            ("deepspeed", {"tensor": 2}, "last"),
            ("megatron", {"tensor": 2, "pipeline": 2}, "last"),
            ("deepspeed", {"data": 2, "zero": 3}, "best"),
        ],
    )
    def test_plain_transformers_reproduces_the_score_of_the_exported_model(self, backend, parallel, at):
        import mlflow
        import torch
        from mlflow import MlflowClient
        from transformers import AutoModelForSequenceClassification, AutoTokenizer

        params = {
            "model": {"layers": 2, "hidden": 32, "heads": 2},
            "data": "generated",
            "steps": 12,
            "lr": 3e-3,
        }
        objective = {"metric": "eval_loss", "mode": "min", "at": at}
        keys = {"backend": backend, "parallel": parallel, "objective": objective, "params": params}
        results, watcher = Sweep(trainable="pair_classification", **keys).run(), Watcher()
        assert export(results, results.best, Path("model"), watcher) == []
        assert any("trained again" in note for note in watcher.notes) == (at == "best")

        rows = read_rows(results.dir / "cache/generated-single_label/dev.json")
        model, tokenizer = (
            AutoModelForSequenceClassification.from_pretrained("model"),
            AutoTokenizer.from_pretrained("model"),
        )
        inputs = tokenizer(
            *([row[key] for row in rows] for key in ("sentence1", "sentence2")),
            padding=True,
            return_tensors="pt",
        )
        loss = model(
            **inputs, labels=torch.tensor([model.config.label2id[row["label"]] for row in rows])
        ).loss
        assert loss.item() == pytest.approx(results.best.score, abs=1e-5)
        assert read_rows("model/generated_predict.json") == read_rows(
            results.best.dir / "generated_predict.json"
        )
        assert Sweep.from_file("model/sweep.yaml").plan()["trials"][0]["id"] == results.best.id
        assert "exists already" in refusal(export, results, results.best, Path("model"), watcher)

        assert register(results, results.best, Path("model"), "pairs") == "1"
        version = MlflowClient(results.tracking_uri, results.tracking_uri).get_model_version("pairs", "1")
        assert version.run_id == results.best.mlflow_run_id
        files = mlflow.artifacts.download_artifacts(version.source)
        assert Path(files, "model.safetensors").is_file()
        (answer,) = mlflow.transformers.load_model(files)({"text": "a", "text_pair": "b"}, top_k=1)
        expected = model(**tokenizer("a", "b", return_tensors="pt")).logits.softmax(-1).max().item()
        assert answer["score"] == pytest.approx(expected, abs=1e-6)

    @pytest.mark.heavy
    def test_trials_that_branch_from_a_common_start_equal_separate_runs(self):
        params = {"model": {"layers": 1, "hidden": 32, "heads": 2}, "data": "generated", "lr": 3e-3}
        keys = {
            "params": params | {"schedule": "wsd", "warmup_steps": 3},
            "space": {"steps": [50, 13, 27]},
            "prune": "none",
        }

        def run(name, at):
            objective = {"metric": "eval_loss", "mode": "min", "at": at}
            results = Sweep(name=name, trainable="pair_classification", objective=objective, **keys).run()
            ends = {
                trial.id: read_rows(trial.dir / "metrics.jsonl")[-1]["metrics"] for trial in results.trials
            }
            values = {
                key: [end[name] for name in ("loss", "grad_norm", "eval_loss", "auc")]
                for key, end in ends.items()
            }
            return values, sum(
                "step 1/" in trial.log().read_text()
                or "step 3/" in trial.log().read_text()
                or "step 2/" in trial.log().read_text()
                for trial in results.trials
            )

        (branched, prefixes), (separate, runs) = run("branched", "last"), run("separate", "best")
        assert (branched, prefixes, runs) == (separate, 1, 3)


def test_a_command_that_takes_no_seed_cannot_be_confirmed():
    write("train.py", "")
    Simulation(Sweep(command="train.py ${x}", objective=LOSS, space={"x": [1, 2]}), "s").run()
    assert "takes no seed" in refusal(Sweep().confirm, "s")


def test_an_export_with_no_weights_is_an_error_and_other_files_of_weights_will_do():
    results = Simulation(Sweep(trainable=print, objective=LOSS, space={"x": [1, 2]})).run()
    second = results.trials[1]
    write(second.dir / "checkpoints/step-3/model.pt", "from before the end")
    write(second.dir / "output-1/model.pt", "from an attempt that failed")
    assert "has no weights to export" in refusal(export, results, second, Path("model"), Watcher())
    assert [path.name for path in Path().iterdir()] == ["sim"]
    write(second.dir / "output/model.pt", "weights")
    export(results, second, Path("model"), Watcher())
    assert [file.read_text() for file in Path("model").rglob("*.pt")] == ["weights"]
