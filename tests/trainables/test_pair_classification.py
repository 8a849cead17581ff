"""The task on real DeepSpeed ranks, against plain PyTorch."""

import functools
import math
import random

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file
from sweeps.own.trainables.data.batches import epoch_batches

from sweeps import Sweep
from sweeps.core.messages import Ended, Order
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.own.search_spaces import Layout
from tests.support import plan, read_rows, refusal, write, write_rows

from .injection import bad_gradient
from .running import repeatable

WORDS = ["red", "green", "blue", "sky", "sea", "leaf", "花", "呗", "##s"]
TP2 = Layout(tensor=2)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Data whose sizes divide by nothing, with three labels, and a vocabulary file."""
    folder, generator = tmp_path_factory.mktemp("pairs"), random.Random(0)

    def row():
        one, two = (" ".join(generator.choices(WORDS[:-1], k=generator.randint(1, 9))) for _ in range(2))
        return {
            "sentence1": one.title(),
            "sentence2": f"{two}s",
            "label": "xyz"[WORDS.index(one.split()[0]) % 3],
        }

    for split, count in (("train", 33), ("dev", 13)):
        write_rows(folder / f"toy/{split}.jsonl", [row() for _ in range(count)])
    write_rows(folder / "toy/test.jsonl", [row() | {"id": 100 - index} for index in range(7)])
    write(folder / "vocab.txt", "\r\n".join(["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]", *WORDS]))
    return folder


@pytest.fixture(scope="module")
def params(home):
    return {
        "model": {"layers": 2, "hidden": 32, "heads": 4},
        "data": str(home / "toy"),
        "vocab_file": str(home / "vocab.txt"),
        "max_length": 16,
        "dropout": 0,
        "lr": 2e-3,
        "warmup_fraction": 0.2,
        "weight_decay": 0.1,
        "clip_norm": 0.5,
        "batch_size": 8,
        "eval_batch_size": 3,
        "epochs": 2,
        "log_interval": 1,
    }


def run(runner, params, layout=TP2, backend="deepspeed", **options):
    return runner.run("pair_classification", params, backend, layout, **options)


def plain_pytorch(params, model=None, tokenizer=None):
    """The same training in one process, sharing only the order of the examples with the product."""
    tokenizer = tokenizer or transformers.BertTokenizer(params["vocab_file"])
    train, dev, test = (read_rows(f"{params['data']}/{split}.jsonl") for split in ("train", "dev", "test"))

    def encode(rows):
        texts = ([row[column] for row in rows] for column in ("sentence1", "sentence2"))
        inputs = tokenizer(*texts, padding=True, truncation=True, max_length=16, return_tensors="pt")
        return {**inputs, "labels": torch.tensor(["xyz".index(row["label"]) for row in rows])}

    torch.manual_seed(1234)
    head = {"num_labels": 3, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
    if model:
        model = transformers.BertForSequenceClassification.from_pretrained(model, **head).train()
    else:
        sizes = {
            "hidden_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "intermediate_size": 128,
        }
        config = transformers.BertConfig(
            vocab_size=14, max_position_embeddings=16, pad_token_id=1, **sizes, **head
        )
        model = transformers.BertForSequenceClassification(config)
    plain = {name: p for name, p in model.named_parameters() if "bias" in name or "LayerNorm" in name}
    decayed = [p for name, p in model.named_parameters() if name not in plain]
    optimizer = torch.optim.AdamW(
        [{"params": decayed}, {"params": plain.values(), "weight_decay": 0}], weight_decay=0.1
    )
    lengths = encode(train)["attention_mask"].sum(dim=1).numpy()
    batches = [batch for epoch in range(2) for batch in epoch_batches(lengths, 8, 1234, epoch)]
    eighths = [4, 8, 8, 7, 6, 5, 4, 3, 2, 1] if "steps" not in params else [8, 8, 4]
    curves = {"loss": [], "grad_norm": [], "learning_rate": [params["lr"] * n / 8 for n in eighths]}
    for batch, rate in zip(batches, curves["learning_rate"], strict=False):
        loss = model(**encode([train[index] for index in batch])).loss
        loss.backward()
        curves["loss"].append(loss.item())
        curves["grad_norm"].append(torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5).item())
        for group in optimizer.param_groups:
            group["lr"] = rate
        optimizer.step()
        optimizer.zero_grad()
    model.eval()
    evaluated = model(**encode(dev))
    accuracy = (evaluated.logits.argmax(dim=1) == encode(dev)["labels"]).sum().item() / len(dev)
    labels = ["xyz"[index] for index in model(**encode(test)).logits.argmax(dim=1)]
    predictions = [{"id": row["id"], "label": label} for row, label in zip(test, labels, strict=True)]
    return curves, {"eval_loss": evaluated.loss.item(), "accuracy": accuracy}, predictions


@pytest.fixture(scope="module")
def reference(params):
    return plain_pytorch(params)


def assert_matches(outcome, reference, tolerance=1e-5):
    curves, evaluation, predictions = reference
    for name, values in curves.items():
        assert outcome.series(name) == pytest.approx(values, abs=tolerance, rel=0), name
    assert {name: outcome.series(name)[-1] for name in evaluation} == pytest.approx(evaluation, abs=tolerance)
    assert read_rows(outcome.dir / "toy_predict.json") == predictions


def test_a_trial_on_a_reused_gang_equals_the_same_trial_on_a_fresh_one(runner, params):
    with_dropout = params | {"dropout": 0.1}
    fresh = run(runner, with_dropout, new_ranks=True)
    run(
        runner,
        with_dropout | {"seed": 7, "model": {"layers": 1, "hidden": 16, "heads": 2}},
        orders=[Order.STOP],
    )
    reused = run(runner, with_dropout)
    assert (fresh.placed.is_warm, reused.placed.pids) == (False, fresh.placed.pids)
    assert repeatable(reused) == repeatable(fresh)
    assert min(fresh.series("samples_per_second") + fresh.series("peak_memory_mb")) > 0
    assert 0 < fresh.series("train_seconds")[0] < fresh.series("train_seconds")[-1]
    assert "step 10/10 | loss" in (fresh.dir / "rank-0.log").read_text()


WHOLE_TABLE = {"sweeps.own.trainables.models.shortcuts._MOST_USED": 0}


@pytest.fixture(scope="module")
def few_tokens(home, params):
    """The training data uses few of the table's rows, and the dev data some others. Those decay a lot."""
    for split in ("train", "dev"):
        rows = read_rows(home / f"toy/{split}.jsonl")
        texts = [row | {"sentence2": "red"} if split == "train" else row for row in rows]
        write_rows(home / f"few/{split}.jsonl", texts)
    model = params["model"] | {"vocab": 100}
    return params | {"data": str(home / "few"), "model": model, "weight_decay": 20, "dropout": 0.1}


@pytest.mark.parametrize(
    ("layout", "precision"), [(TP2, "fp32"), (Layout(data=2, zero=2), "fp32"), (TP2, "bf16")], ids=str
)
def test_training_only_the_used_rows_changes_no_result(runner, few_tokens, layout, precision):
    given, close = few_tokens | {"save_model": True, "precision": precision}, {"fp32": 1e-5, "bf16": 2e-3}
    ours, whole = (run(runner, given, layout, patches=patches) for patches in ({}, WHOLE_TABLE))
    assert ours.series("held_weights")[0] <= whole.series("held_weights")[0] - 86 * 32 * 2
    for name in ("loss", "eval_loss"):
        assert ours.series(name) == pytest.approx(whole.series(name), abs=close[precision])
    exports = (load_file(outcome.dir / "model/model.safetensors") for outcome in (ours, whole))
    torch.testing.assert_close(*exports, atol=close[precision], rtol=0)


@pytest.mark.parametrize("layout", [TP2, Layout(data=2, zero=1)], ids=str)
@pytest.mark.parametrize("saved_with", [{}, WHOLE_TABLE], ids=["used rows", "whole table"])
def test_a_resume_is_exact_whichever_rows_the_checkpoint_has(runner, few_tokens, layout, saved_with):
    first = run(runner, few_tokens, layout, patches=saved_with, orders=[Order.CONTINUE, Order.SUSPEND])
    curve = first.curve_at_checkpoint(2, Objective("loss", "min"))
    second = run(runner, few_tokens, layout, curve=curve, dir=first.dir)
    assert repeatable(first) + repeatable(second) == repeatable(
        run(runner, few_tokens, layout, patches=saved_with)
    )


def test_predictions_come_from_the_step_that_gives_the_score(runner, params):
    def predictions(outcome):
        return read_rows(outcome.dir / "toy_predict.json")

    learn = functools.partial(run, runner, params | {"epochs": 20, "lr": 5e-3}, Layout())
    worst = learn(curve=Curve(Objective("eval_loss", "max", "best")))
    losses = worst.series("eval_loss")
    orders = [Order.CONTINUE] * losses.index(max(losses)) + [Order.STOP]
    stopped = learn(curve=Curve(Objective("eval_loss", "max", "best")), orders=orders)
    last = learn(curve=Curve(Objective("eval_loss", "max", "last")))
    assert predictions(worst) == predictions(stopped) != predictions(last)


def divergence(outcome):
    curve = Curve(Objective("accuracy", "max"))
    for report in outcome.of(Report):
        curve.add(report)
    return curve.divergence


def test_the_skipped_warm_up_steps_of_fp16_are_not_divergence(runner, params):
    outcome = run(runner, params | {"precision": "fp16", "epochs": 6}, bad_steps=range(1, 13))
    assert [report.step for report in outcome.of(Report) if report.skipped] == list(range(1, 13))
    assert (outcome.ended, divergence(outcome)) == (Ended(), None)
    assert all(map(math.isfinite, outcome.series("loss") + outcome.series("grad_norm")))


def test_a_loss_scale_from_the_users_own_configuration_overflows_and_recovers(runner, params):
    own = {"fp16": {"initial_scale_power": 32}}
    outcome = run(runner, params | {"precision": "fp16", "deepspeed": own, "epochs": 6, "clip_norm": 0})
    skipped = [report.step for report in outcome.of(Report) if report.skipped]
    assert skipped[:10] == list(range(1, 11))
    assert (outcome.ended, divergence(outcome)) == (Ended(), None)
    assert 0 < outcome.series("grad_norm")[-1] < 100


def test_fp16_that_never_recovers_has_diverged(runner, params):
    outcome = run(
        runner, params | {"precision": "fp16", "epochs": 20, "log_interval": 7}, bad_steps=range(3, 99)
    )
    assert divergence(outcome) == "50 steps in a row were skipped, up to step 52"


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_any_other_loss_that_is_not_finite_has_diverged(runner, params, precision):
    outcome = run(runner, params | {"precision": precision, "epochs": 20, "log_interval": 50}, bad_steps=[3])
    assert divergence(outcome).endswith("at step 3")
    assert outcome.ended.stopped


@pytest.mark.parametrize("layout", [TP2, Layout(data=2, zero=2), Layout(data=2, zero=3)], ids=str)
def test_a_bf16_step_with_a_finite_loss_and_endless_gradients_is_skipped(runner, params, layout):
    patches = {"tests.trainables.injection.bad_loss": bad_gradient}
    outcome = run(runner, params | {"precision": "bf16"}, layout, bad_steps=[3], patches=patches)
    assert [report.step for report in outcome.of(Report) if report.skipped] == [3]
    assert (outcome.ended, divergence(outcome)) == (Ended(), None)
    assert all(map(math.isfinite, outcome.series("loss") + outcome.series("grad_norm")))


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_mixed_precision_stays_close(runner, params, reference, precision):
    outcome, curves = run(runner, params | {"precision": precision}), reference[0]
    for name in ("loss", "grad_norm"):
        assert outcome.series(name)[:2] == pytest.approx(curves[name][:2], rel=0.03)


def test_each_rank_holds_a_shard(runner, params):
    whole_layer, shard = (
        4 * 32 * 32 + 2 * 32 * 128 + 3 * 32 + 128,
        (14 + 16 + 2 + 2 + 2 * 6 + 33 + 3) * 32 + 3,
    )
    assert run(runner, params | {"steps": 1}).series("held_weights") == [4 * (shard + 2 * whole_layer / 2)]


@pytest.mark.parametrize(
    ("layout", "micro_batch_size"), [(TP2, None), (TP2, 3), (Layout(data=2, zero=3), 3)], ids=str
)
def test_training_matches_plain_pytorch_from_the_files_to_the_predictions(
    runner, params, reference, layout, micro_batch_size
):
    assert min(reference[0]["grad_norm"]) < 0.5 < max(reference[0]["grad_norm"])
    assert_matches(run(runner, params | {"micro_batch_size": micro_batch_size}, layout), reference)


@pytest.mark.parametrize("backend", ["deepspeed", "megatron"])
def test_a_pretrained_folder(runner, params, own_folder, backend):
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
    transformers.BertModel(transformers.BertConfig(vocab_size=14, **sizes)).save_pretrained("model")
    pretrained = params | {"model": str(own_folder / "model"), "vocab_file": None}
    assert "has no tokenizer" in refusal(run, runner, pretrained)
    tokenizer = transformers.BertTokenizer(params["vocab_file"])
    tokenizer.save_pretrained("model")
    assert_matches(run(runner, pretrained, backend=backend), plain_pytorch(pretrained, "model", tokenizer))
    file = """
        trainable: pair_classification
        objective: {metric: f1, mode: max}
        params: {data: generated, model: model}
    """
    assert "2 % 4 != 0" in refusal(plan, file, "parallel.tensor=4")
    assert "the model has 512 positions" in refusal(plan, file, "params.max_length=600")


def test_on_the_same_batches_a_trial_learns_what_trainer_does_dropout_included(runner, params, own_folder):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
    transformers.BertModel(transformers.BertConfig(vocab_size=100, **sizes)).save_pretrained("model")
    tokenizer = transformers.BertTokenizer(params["vocab_file"])
    tokenizer.save_pretrained("model")
    given = {"model": str(own_folder / "model"), "data": params["data"], "lr": 5e-3, "batch_size": 8}
    outcome = run(runner, given | {"log_interval": 1}, Layout())

    rows = [
        {**tokenizer(row["sentence1"], row["sentence2"]), "labels": "xyz".index(row["label"])}
        for row in read_rows(f"{params['data']}/train.jsonl")
    ]
    lengths = np.array([len(row["input_ids"]) for row in rows])
    batches = [batch for epoch in range(3) for batch in epoch_batches(lengths, 8, 1234, epoch)]

    class OnOurBatches(transformers.Trainer):
        def get_train_dataloader(self):
            torch.manual_seed(1235)  # of dropout
            return torch.utils.data.DataLoader(
                rows, batch_sampler=batches, collate_fn=self.data_collator, generator=torch.Generator()
            )

    settings = {
        "learning_rate": 5e-3,
        "weight_decay": 0.01,
        "max_steps": 15,
        "logging_steps": 1,
        "seed": 1234,
    }
    torch.manual_seed(1234)
    trainer = OnOurBatches(
        transformers.AutoModelForSequenceClassification.from_pretrained("model", num_labels=3),
        transformers.TrainingArguments("out", save_strategy="no", report_to="none", use_cpu=True, **settings),
        train_dataset=rows,
        processing_class=tokenizer,
    )
    trainer.train()
    for name in ("loss", "grad_norm", "learning_rate"):
        theirs = [line[name] for line in trainer.state.log_history[:15]]
        assert outcome.series(name) == pytest.approx(theirs, abs=1e-5), name


@pytest.mark.heavy
@pytest.mark.parametrize("backend", ["megatron", "deepspeed"])
def test_a_pretrained_model_by_name(runner, params, backend):
    name = "google-bert/bert-base-chinese"
    pretrained = params | {"model": name, "vocab_file": None, "lowercase": True, "lr": 2e-5, "steps": 3}
    outcome = run(runner, pretrained, backend=backend)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, do_lower_case=True)
    assert_matches(outcome, plain_pytorch(pretrained, name, tokenizer), tolerance=2e-3)
    assert outcome.series("held_weights")[0] < 4 * 61e6  # of 102 million parameters
    assert "12 % 8 != 0" in refusal(Sweep.from_file("afqmc.yaml", "gpu", ["parallel.tensor=8"]).plan)


@pytest.mark.heavy
def test_mixed_precision_on_megatron(runner, params, reference):
    outcome, curves = run(runner, params | {"precision": "bf16"}, backend="megatron"), reference[0]
    for name in ("loss", "grad_norm"):
        assert outcome.series(name)[:2] == pytest.approx(curves[name][:2], rel=0.03)
    outcome = run(
        runner, params | {"precision": "fp16", "epochs": 4}, backend="megatron", bad_steps=range(1, 9)
    )
    assert [report.step for report in outcome.of(Report) if report.skipped] == list(range(1, 9))
    assert (outcome.ended, divergence(outcome)) == (Ended(), None)
