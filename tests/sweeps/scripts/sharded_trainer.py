"""A Trainer script whose weights are split over its ranks, and whose own saves do not gather them.

Its arguments are an output folder, `fsdp` or `zero`, and a `save_strategy`.
"""

import json
import sys
from pathlib import Path

import accelerate
import torch
import transformers

out, sharding, save_strategy = sys.argv[1:]
transformers.set_seed(0)
rows = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(8, (64, 4))]
sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
zero = {"train_micro_batch_size_per_gpu": "auto", "zero_optimization": {"stage": 3}}
arguments = transformers.TrainingArguments(
    out,
    learning_rate=1e-2,
    save_strategy=save_strategy,
    report_to="none",
    use_cpu=True,
    deepspeed=zero if sharding == "zero" else None,
)
model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=8, **sizes))
trainer = transformers.Trainer(model, arguments, train_dataset=rows)
if sharding == "fsdp":  # accelerate turns it on only for devices, though torch's runs on CPU ranks too
    state = trainer.accelerator.state
    state.distributed_type = accelerate.PartialState().distributed_type = accelerate.DistributedType.FSDP
    trainer.is_fsdp_enabled = True
    state.fsdp_plugin = accelerate.FullyShardedDataParallelPlugin(
        fsdp_version=2, state_dict_type="SHARDED_STATE_DICT"
    )
trainer.train()
weight = trainer.model.classifier.weight
assert hasattr(weight, "ds_tensor" if sharding == "zero" else "placements")
logits = trainer.model.eval()(torch.arange(8)[None]).logits
if trainer.is_world_process_zero():
    Path(out, "result.json").write_text(json.dumps(logits.tolist()))
