"""An exported model is its base with new weights."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from sweeps.own.trainables.data import tokenising
from sweeps.own.trainables.models.export import export
from sweeps.own.trainables.models.hugging_face import ModelSpec

from sweeps.own.search_spaces import Layout
from sweeps.own.trainables import TASKS
from tests.support import write_rows

from .test_chats import MESSAGES, SHORT, SMOLLM

SIZES = {"vocab_size": 260, "hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
DECODERS = ("llama", "qwen2", "qwen3", "mistral", "gemma", "gemma2", "gemma3_text")
CLASSIFIER = {"architectures", "id2label", "label2id", "problem_type", "pad_token_id"}


def read(file):
    return json.loads(Path(file).read_bytes())


def save_base(family, template=SHORT, stops=(256, 0), **settings):
    own = {"intermediate_size": 16, "num_key_value_heads": 2, "head_dim": 8} if family in DECODERS else {}
    config = transformers.AutoConfig.for_model(family, **SIZES | own | settings)
    factory = transformers.AutoModelForMaskedLM if "bert" in family else transformers.AutoModelForCausalLM
    model = factory.from_config(config, dtype=torch.bfloat16)
    if model.can_generate():
        model.generation_config = transformers.GenerationConfig(
            eos_token_id=list(stops), do_sample=True, top_k=7
        )
    model.save_pretrained("base")
    tokenizer = tokenising.for_language_model(None, None).tokenizer
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|end|>", chat_template=template
    ).save_pretrained("base")
    return str(Path("base").absolute())


def chats():
    return {"data": str(write_rows("d.jsonl", [{"messages": MESSAGES}]).absolute()), "split": "1,0"}


def exported(runner, task, **params):
    inputs, checked = runner.prepare(task, params), TASKS[task].params(**params)
    spec = ModelSpec.of(checked, inputs)
    export(spec.holding(spec.build().state_dict()), checked, inputs, Path("model"))
    return transformers.AutoTokenizer.from_pretrained("model")


def differences():
    """By file, the keys that differ, or whether it is missing or new."""
    found = {}
    for name in {file.name for folder in ("base", "model") for file in Path(folder).iterdir()}:
        base, own = Path("base", name), Path("model", name)
        if not (base.exists() and own.exists()):
            found[name] = "missing" if base.exists() else "new"
        elif name.endswith(".json"):
            base, own = read(base), read(own)
            found[name] = {key for key in {*base, *own} if base.get(key) != own.get(key)}
        else:
            found[name] = base.read_bytes() != own.read_bytes() and "content"
    return {name: what for name, what in found.items() if what}


@pytest.mark.parametrize("family", ["gpt2", *DECODERS])
def test_a_language_model_differs_in_its_weights_alone(runner, family):
    exported(runner, "causal_lm", model=save_base(family), **chats())
    assert differences() == {"model.safetensors": "content", "config.json": {"dtype"}}
    assert len({file.stat().st_mode for file in Path("model").iterdir()}) == 1


@pytest.mark.parametrize("family", ["bert", "megatron-bert", "gpt2", *DECODERS])
def test_a_classifier_differs_in_its_head_its_padding_and_its_length(runner, family):
    tokenizer = exported(
        runner, "pair_classification", model=save_base(family), data="generated", max_length=20
    )
    pad = [] if family == "qwen2" else ["pad_token"]  # its tokenizer class brings one
    assert differences() == {
        "model.safetensors": "content",
        "config.json": {"dtype", *CLASSIFIER},
        "tokenizer_config.json": {"model_max_length", "truncation_side", *pad},
        **({} if "bert" in family else {"generation_config.json": "missing"}),
    }
    batch = tokenizer(["word " * 600, "a"], truncation=True, padding=True, return_tensors="pt")
    assert batch.input_ids.shape == (2, 20)
    assert transformers.AutoModelForSequenceClassification.from_pretrained("model")(**batch).logits.shape == (
        2,
        2,
    )


def test_a_base_that_did_not_chat_gets_the_template_and_its_stop_token(runner):
    tokenizer = exported(runner, "causal_lm", model=save_base("llama", None, stops=[3]), **chats())
    assert tokenizer.apply_chat_template(MESSAGES[:1], tokenize=False, add_generation_prompt=True) == (
        "User:\nHi<|end|>\nAssistant:\n"
    )
    generation = transformers.AutoModelForCausalLM.from_pretrained("model").generation_config
    assert (generation.eos_token_id, generation.top_k) == ([3, 256], 7)


def test_a_lowercased_tokenizer_keeps_its_template_and_special_tokens(runner):
    tokenizer = exported(runner, "causal_lm", model=save_base("llama"), lowercase=True, **chats())
    assert (tokenizer("AB").input_ids, tokenizer.eos_token) == (tokenizer("ab").input_ids, "<|end|>")
    assert tokenizer.chat_template == SHORT


@pytest.mark.heavy
def test_a_fresh_model_learns_to_answer_and_stop(runner):
    model = {"layers": 1, "hidden": 32, "heads": 2}
    params = chats() | {
        "model": model,
        "steps": 60,
        "lr": 1e-2,
        "dropout": 0,
        "prompts": ["Hi"],
        "save_model": True,
    }
    outcome = runner.run("causal_lm", params, "deepspeed", Layout())
    assert read(outcome.dir / "artifacts/samples.json") == [{"prompt": "Hi", "text": "Yes?"}]
    chat = transformers.pipeline("text-generation", str(outcome.dir / "model"))
    assert chat(MESSAGES[:1], do_sample=False, max_new_tokens=20)[0]["generated_text"] == MESSAGES[:2]


@pytest.mark.heavy
def test_a_finetuned_smollm_chats_pads_and_stops(runner):
    question = "What is the capital of France?"
    params = chats() | {"model": SMOLLM, "steps": 1, "prompts": [question], "save_model": True}
    outcome = runner.run("causal_lm", params, "deepspeed", Layout())
    tokenizer = transformers.AutoTokenizer.from_pretrained(outcome.dir / "model")
    model = transformers.AutoModelForCausalLM.from_pretrained(outcome.dir / "model")
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, padding=True, return_tensors="pt"
    )
    *answer, last = model.generate(**prompt, max_new_tokens=20)[0, prompt.input_ids.shape[1] :].tolist()
    assert (last, model.config.use_cache, "Paris" in tokenizer.decode(answer)) == (2, True, True)
    assert read(outcome.dir / "artifacts/samples.json")[0]["text"] == tokenizer.decode(answer)


@pytest.mark.heavy
def test_megatron_honours_llama3_rope_scaling(runner):
    rope = {"rope_type": "llama3", "rope_theta": 100.0, "factor": 8.0, "original_max_position_embeddings": 16}
    rope |= {"low_freq_factor": 2.0, "high_freq_factor": 3.0}
    base = save_base("llama", rope_parameters=rope, initializer_range=0.5)
    params = {"model": base, "data": "generated", "steps": 0, "eval_examples": 2}
    (ours,), (theirs,) = (
        runner.run("causal_lm", params, backend, Layout()).series("eval_loss")
        for backend in ("deepspeed", "megatron")
    )
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_weights_are_not_rounded_to_the_dtype_that_a_configuration_misstates():
    config = transformers.LlamaConfig(**SIZES)
    model = transformers.AutoModelForCausalLM.from_config(config)
    model.save_pretrained("base")
    config.dtype = torch.bfloat16
    spec = ModelSpec(config, "base", is_classifier=False, seed=0)
    loaded = spec.load_unconverted(torch.bfloat16)
    loaded.use_stored()
    torch.testing.assert_close(loaded.model.state_dict(), model.state_dict(), atol=0, rtol=0)
