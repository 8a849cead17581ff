"""Builds the Hugging Face model of a trial, and writes one out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from ..params import TrainingParams
from .architecture import Architecture

_DROPOUTS = (
    *("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout"),
    *("embd_pdrop", "attn_pdrop", "resid_pdrop"),
)


@dataclass(frozen=True)
class ModelSpec:
    """What a backend builds its model from."""

    config: Any
    folder: str | None
    """Where the pretrained weights are. A fresh model has none."""
    is_classifier: bool
    seed: int

    @classmethod
    def of(cls, params: TrainingParams, inputs: dict[str, Any]) -> "ModelSpec":
        transformers.logging.disable_progress_bar()
        if inputs["model"]:
            config = transformers.AutoConfig.from_pretrained(inputs["model"], local_files_only=True)
        else:
            config = transformers.AutoConfig.for_model(**inputs["config"])
        if labels := dict(enumerate(inputs.get("labels", ()))):
            names = {name: index for index, name in labels.items()}
            config.update({"id2label": labels, "label2id": names, "pad_token_id": inputs["pad_id"]})
        if params.dropout is not None:
            config.update({name: params.dropout for name in _DROPOUTS if hasattr(config, name)})
        config.use_cache = False
        return cls(config, inputs["model"], bool(labels), params.seed)

    @property
    def architecture(self) -> Architecture:
        return Architecture.of(self.config.to_dict())

    @property
    def _factory(self) -> Any:
        if self.is_classifier:
            return transformers.AutoModelForSequenceClassification
        return transformers.AutoModelForCausalLM

    def build(self, dtype: torch.dtype | str = torch.float32) -> Any:
        """The same weights on every rank. Pretrained ones that are stored as `dtype` stay memory-mapped."""
        torch.manual_seed(self.seed)
        if self.folder is None:
            return self._factory.from_config(self.config)
        return self._factory.from_pretrained(
            self.folder, config=self.config, dtype=dtype, ignore_mismatched_sizes=True, local_files_only=True
        )

    def export(self, weights: dict[str, torch.Tensor], tokens: Path, folder: Path) -> None:
        """Writes whole `weights`, with the tokenizer, as a folder that plain transformers loads."""
        with torch.device("meta"):
            model = self._factory.from_config(self.config)
        model.load_state_dict(weights, strict=False, assign=True)
        model.tie_weights()
        if missing := [name for name, parameter in model.named_parameters() if parameter.is_meta]:
            raise RuntimeError(f"the backend gave no weights for {', '.join(missing)}")
        model.save_pretrained(folder)
        names = [
            "input_ids",
            "attention_mask",
            *(["token_type_ids"] if self.architecture.segments > 1 else []),
        ]
        tokenizer = transformers.PreTrainedTokenizerFast(
            tokenizer_file=str(tokens / "tokenizer.json"), model_input_names=names
        )
        if self.is_classifier:
            tokenizer.pad_token = tokenizer.convert_ids_to_tokens(self.config.pad_token_id)
        tokenizer.save_pretrained(folder)
