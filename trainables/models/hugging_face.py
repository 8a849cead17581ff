"""Builds the Hugging Face model of a trial."""

from dataclasses import dataclass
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
        if self.folder is not None:
            return self.load(dtype)[0]
        torch.manual_seed(self.seed)
        return self._factory.from_config(self.config)

    def load(
        self, dtype: torch.dtype | str, weights: dict[str, torch.Tensor] | None = None
    ) -> tuple[Any, set[str]]:
        """From the folder, or from `weights` in its place. Also names the weights that start anew."""
        torch.manual_seed(self.seed)
        classes = transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        if self.is_classifier:
            classes = transformers.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING
        factory = classes[type(self.config)] if weights else self._factory  # which needs a folder
        model, report = factory.from_pretrained(
            None if weights else self.folder,
            state_dict=weights,
            config=self.config,
            dtype=dtype,
            ignore_mismatched_sizes=True,
            local_files_only=True,
            output_loading_info=True,
        )
        return model, {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}

    def holding(self, weights: dict[str, torch.Tensor]) -> Any:
        """The model with these whole weights, which are not copied."""
        with torch.device("meta"):
            model = self._factory.from_config(self.config)
        model.load_state_dict(weights, strict=False, assign=True)
        model.tie_weights()
        if missing := [name for name, parameter in model.named_parameters() if parameter.is_meta]:
            raise RuntimeError(f"the backend gave no weights for {', '.join(missing)}")
        return model
