"""TRL's SFTTrainer or DPOTrainer on a tiny model: `with_trl.py sft|dpo OUTPUT LR`."""

import hashlib
import json
import sys
from pathlib import Path

import datasets
import tokenizers
import transformers
import trl

method, out, rate = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
words = ["<pad>", "<end>", *"abcdef"]
model = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}, "<pad>"))
model.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=model, pad_token="<pad>", eos_token="<end>")
sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
config = transformers.LlamaConfig(vocab_size=len(words), pad_token_id=0, eos_token_id=1, **sizes)


def llama():
    transformers.set_seed(0)
    return transformers.LlamaForCausalLM(config)


pairs = [(first, second) for first in "abcdef" for second in "abcdef" if first != second] * 3
if method == "sft":
    rows = [{"prompt": f"{first} {second}", "completion": f" {first}"} for first, second in pairs]
    trainer, settings, models = trl.SFTTrainer, trl.SFTConfig, {"model": llama()}
else:
    rows = [{"prompt": f"{a} {b}", "chosen": f" {a}", "rejected": f" {b}"} for a, b in pairs]
    trainer, settings, models = trl.DPOTrainer, trl.DPOConfig, {"model": llama(), "ref_model": llama()}
plain = {"save_strategy": "no", "report_to": "none", "use_cpu": True, "bf16": False}
trainer = trainer(
    **models,
    args=settings(str(out), learning_rate=rate, num_train_epochs=3, eval_strategy="epoch", **plain),
    train_dataset=datasets.Dataset.from_list(rows[:80]),
    eval_dataset=datasets.Dataset.from_list(rows[80:]),
    processing_class=tokenizer,
)
trainer.train()
weights = b"".join(one.detach().numpy().tobytes() for one in trainer.model.parameters())
losses = [entry["eval_loss"] for entry in trainer.state.log_history if "eval_loss" in entry]
(out / "result.json").write_text(
    json.dumps({"weights": hashlib.sha256(weights).hexdigest(), "eval_loss": losses})
)
