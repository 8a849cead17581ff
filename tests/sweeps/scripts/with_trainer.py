"""An ordinary script for Hugging Face's Trainer: a small BERT learns whether the first token is odd."""

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
)

(arguments,) = HfArgumentParser(TrainingArguments).parse_args_into_dataclasses()
torch.manual_seed(0)
rows = [{"input_ids": tokens, "labels": tokens[0] % 2} for tokens in torch.randint(8, (96, 4))]
sizes = {
    "vocab_size": 8,
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
trainer = Trainer(
    BertForSequenceClassification(BertConfig(**sizes)),
    arguments,
    train_dataset=rows[:64],
    eval_dataset=rows[64:],
)
trainer.train()
trainer.save_model()
