"""Builds a Hugging Face model with a classification head."""

from typing import Any

import torch
import transformers

from ..params import ModelSizes, TrainingParams

_DROPOUTS = ("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout")


def build_classifier(params: TrainingParams, inputs: dict[str, Any]) -> torch.nn.Module:
    """The same weights on every rank, which then keeps its shard. Pretrained ones are memory-mapped."""
    transformers.logging.disable_progress_bar()
    labels = dict(enumerate(inputs["labels"]))
    head = {"id2label": labels, "label2id": {name: index for index, name in labels.items()}}
    if isinstance(params.model, ModelSizes):
        config = transformers.BertConfig(
            vocab_size=inputs["vocab_size"],
            hidden_size=params.model.hidden,
            num_hidden_layers=params.model.layers,
            num_attention_heads=params.model.heads,
            intermediate_size=params.model.ffn or 4 * params.model.hidden,
            max_position_embeddings=params.max_length,
            pad_token_id=inputs["pad_id"],
            **head,
        )
    else:
        config = transformers.AutoConfig.from_pretrained(inputs["model"], local_files_only=True)
        config.update(head)
    if params.dropout is not None:
        config.update({name: params.dropout for name in _DROPOUTS if hasattr(config, name)})
    torch.manual_seed(params.seed)
    factory = transformers.AutoModelForSequenceClassification
    model: torch.nn.Module = (
        factory.from_config(config)
        if isinstance(params.model, ModelSizes)
        else factory.from_pretrained(
            inputs["model"],
            config=config,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            local_files_only=True,
        )
    )
    return model
