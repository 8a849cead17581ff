"""What a step leaves out, for each model type that is listed for it, against the plain model."""

import copy

import numpy as np
import pytest
import torch
import transformers
from sweeps.own.trainables.data.batches import IGNORED, Batch
from sweeps.own.trainables.models import architecture
from sweeps.own.trainables.models.architecture import Architecture
from sweeps.own.trainables.models.hugging_face import ModelSpec
from sweeps.own.trainables.models.shortcuts import (
    LabelledPositions,
    fuse_attention,
    keep_first_token,
    train_used_rows,
)

ENCODERS = [
    *("bert", "megatron-bert", "camembert", "electra", "ernie", "roberta", "xlm-roberta"),
    *("deberta-v2", "distilbert", "mpnet"),
]
CAUSAL_CLASSIFIERS = [
    *("llama", "qwen2", "qwen3", "mistral", "gpt2", "gpt_neox", "mixtral", "olmo2"),
    *("opt", "phi", "phi3", "qwen3_moe", "smollm3"),
]
# Gemma keeps its whole table, and transformers has no classifier for Granite.
CAUSAL = [*CAUSAL_CLASSIFIERS, "gemma", "gemma2", "gemma3_text", "granite"]
TOKENS = torch.tensor([[5, 6, 7, 8, 9], [5, 9, 6, 1, 1], [7, 7, 1, 1, 1]])
MASK = (TOKENS != 1).long()


def small_config(family, **more):
    sizes = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    usual = transformers.AutoConfig.for_model(family).to_dict()
    optional = {"num_key_value_heads": 1, "head_dim": 8, "num_experts": 4, "num_experts_per_tok": 2}
    optional |= dict.fromkeys(("intermediate_size", "hidden_dim", "ffn_dim", "moe_intermediate_size"), 24)
    optional |= dict.fromkeys(("embedding_size", "pooler_hidden_size", "word_embed_proj_dim"), 16)
    sizes |= {name: size for name, size in optional.items() if name in usual}
    special = {"pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 3}
    return transformers.AutoConfig.for_model(family, **sizes, **special, use_cache=False, **more)


def spec_of(config, folder, tokens=(5, 6, 7, 8, 9)):
    np.save(folder / "tokens.npy", tokens)
    return ModelSpec(config, None, True, 0, train_tokens=folder / "tokens.npy")


def train(model):
    """The losses of three steps, with dropout."""
    optimizer, losses = torch.optim.AdamW(model.parameters(), lr=0.01, eps=1e-4, weight_decay=5), []
    torch.manual_seed(1)
    for _ in range(3):
        logits = model(input_ids=TOKENS, attention_mask=MASK).logits
        loss = torch.nn.functional.cross_entropy(logits, torch.tensor([0, 1, 1]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return losses


def test_the_types_that_get_shortcuts_are_those_tested_here():
    assert (set(architecture.ENCODERS), set(architecture.CAUSAL)) == (set(ENCODERS), set(CAUSAL))


@pytest.mark.parametrize("family", [*ENCODERS, *CAUSAL_CLASSIFIERS])
def test_a_classifier_learns_the_same_from_the_used_rows_and_the_first_token(family, tmp_path):
    config = small_config(family)
    plain = (spec := spec_of(config, tmp_path)).build()
    ours = copy.deepcopy(plain)
    rows = train_used_rows(ours, spec)
    keep_first_token(ours, config)
    fuse_attention(ours, config)
    if ours.supports_gradient_checkpointing:
        ours.gradient_checkpointing_enable({"use_reentrant": False})
    assert rows.weight.shape == (7, 16)
    assert train(ours) == pytest.approx(train(plain), abs=1e-5)

    rows.decay = 0.95**3
    torch.testing.assert_close(rows.whole(), plain.get_input_embeddings().weight.detach())
    unseen = {"input_ids": torch.tensor([[5, 30, 6, 39]])}
    torch.testing.assert_close(ours.eval()(**unseen).logits, plain.eval()(**unseen).logits)
    assert ours.base_model(**unseen).last_hidden_state.shape[1] == (1 if family in ENCODERS else 4)


@pytest.mark.parametrize(("family", "tokens"), [("albert", [5]), ("gemma", [5]), ("bert", range(35))])
def test_a_table_that_is_unknown_or_mostly_used_stays(family, tokens, tmp_path):
    spec = spec_of(small_config(family), tmp_path, tokens)
    assert train_used_rows(spec.build(), spec) is None


@pytest.mark.parametrize("family", CAUSAL)
def test_a_language_model_needs_no_mask_and_no_logits_without_a_label(family):
    model = ModelSpec(small_config(family), None, False, 0).build().eval()
    labels = np.full((3, 5), IGNORED)
    labels[0, 3:], labels[1, 2] = [11, 12], 13
    plain = model(input_ids=TOKENS, attention_mask=MASK).logits[labels != IGNORED]

    batch = Batch(np.array([20, 21, 22]), {"labels": labels}).at_labels()
    assert (batch.rows.tolist(), batch.arrays["labels"].tolist()) == ([20, 20, 21], [[11], [12], [13]])
    LabelledPositions(model.get_output_embeddings()).places = torch.from_numpy(batch.arrays["places"])
    torch.testing.assert_close(model(input_ids=TOKENS).logits, plain[:, None])


@pytest.mark.parametrize(
    ("config", "needs_mask"),
    [
        ({"model_type": "llama"}, False),
        ({"model_type": "llama", "is_causal": False}, True),
        ({"model_type": "gemma3_text", "use_bidirectional_attention": True}, True),
        ({"model_type": "bert"}, True),
        ({"model_type": "mamba"}, True),
    ],
)
def test_a_model_that_may_look_ahead_keeps_its_mask(config, needs_mask):
    assert Architecture.of(config).ignores_what_follows != needs_mask
