"""Builds the Hugging Face model of a trial."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from ..devices import DTYPES
from ..params import TrainingParams
from . import sources
from .architecture import Architecture

_DROPOUTS = (
    *("hidden_dropout_prob", "attention_probs_dropout_prob", "dropout", "attention_dropout"),
    *("embd_pdrop", "attn_pdrop", "resid_pdrop"),
)
_PROBLEM_TYPES = {
    "single_label": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
}


def is_stand_in(tensor: torch.Tensor) -> bool:
    """Whether the tensor is a stand-in: it has a weight's shape and dtype, and takes no memory."""
    return tensor.ndim > 0 and not any(tensor.stride())


@dataclass
class LoadedModel:
    """A Hugging Face model, and the stand-ins with which it can be built again without its weights."""

    model: Any
    is_classifier: bool
    new: set[str] = field(default_factory=set)
    """The weights that the folder lacked, and which start anew."""
    stored: dict[str, torch.Tensor] = field(default_factory=dict)
    """For `use_stored`: the body's weights as the folder has them, memory-mapped."""

    @functools.cached_property
    def task_modules(self) -> list[str]:
        """The names of a classifier's head, and of any other module that starts anew."""
        head = {
            name.partition(".")[0]
            for name, _ in self.model.named_parameters()
            if self.is_classifier and not name.startswith(f"{self.model.base_model_prefix}.")
        }
        others = {name.rpartition(".")[0] for name in self.new if name.partition(".")[0] not in head}
        return sorted(head | others)

    @functools.cached_property
    def body(self) -> dict[str, torch.nn.Parameter]:
        """The parameters outside the `task_modules`."""
        return {
            name: parameter
            for name, parameter in self.model.named_parameters()
            if not any(name.startswith(f"{module}.") for module in self.task_modules)
        }

    def state_with_stand_ins(self, dtype: torch.dtype) -> dict[str, torch.Tensor]:
        """A state dict to build the model from. Only its buffers and the head have values."""
        state = {name: torch.zeros((), dtype=dtype).expand(one.shape) for name, one in self.body.items()}
        named = self.model.named_parameters
        left_out = {*state, *self.new, *(dict(named(remove_duplicate=False)).keys() - dict(named()))}
        rest = self.model.state_dict().items()
        return state | {name: value.clone() for name, value in rest if name not in left_out}

    def use_stored(self) -> None:
        """Puts the stored weights into the body, which must then be cast before it computes."""
        while self.stored:
            name, tensor = self.stored.popitem()
            self.body[name].data = tensor


@dataclass(frozen=True)
class ModelSpec:
    """What a backend builds its model from."""

    config: Any
    folder: str | None
    """Where the pretrained weights are. A fresh model has none."""
    is_classifier: bool
    seed: int
    cache: Path | None = None
    """The sweep's."""
    train_tokens: Path | None = None
    """For a classifier, the file with all tokens of the training data."""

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
            config.problem_type = _PROBLEM_TYPES[inputs["problem"]]
        if params.dropout is not None:
            config.update({name: params.dropout for name in _DROPOUTS if hasattr(config, name)})
        config.use_cache = False
        tokens = Path(inputs["tokens"]) if "tokens" in inputs else None
        train_tokens = tokens / "train" / "tokens.npy" if tokens and labels else None
        return cls(config, inputs["model"], bool(labels), params.seed, tokens and tokens.parent, train_tokens)

    @property
    def architecture(self) -> Architecture:
        return Architecture.of(self.config.to_dict())

    @property
    def _factory(self) -> Any:
        if self.is_classifier:
            return transformers.AutoModelForSequenceClassification
        return transformers.AutoModelForCausalLM

    @property
    def stored_dtype(self) -> torch.dtype:
        """The weights' dtype, which a configuration may misstate. Of several, one that holds them all."""
        if self.folder is None:
            return torch.float32
        files = sources.weight_files(Path(self.folder))
        states = (transformers.modeling_utils.load_state_dict(str(file), "meta") for file in files)
        dtypes = {one.dtype for state in states for one in state.values() if one.is_floating_point()}
        usual: set[torch.dtype] = dtypes & set(DTYPES.values())
        return functools.reduce(torch.promote_types, usual or {torch.float32})

    def build(self, dtype: torch.dtype = torch.float32) -> Any:
        return self.load(dtype).model

    def load(self, dtype: torch.dtype, weights: dict[str, torch.Tensor] | None = None) -> LoadedModel:
        """Loads the model from the folder, or from `weights` in its place, alike on every rank.

        Weights that are stored as `dtype` stay memory-mapped. A fresh model is always in fp32.
        """
        torch.manual_seed(self.seed)
        if self.folder is None:
            return LoadedModel(self._factory.from_config(self.config), self.is_classifier)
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
        new = {*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])}
        return LoadedModel(model, self.is_classifier, new)

    def load_unconverted(self, dtype: torch.dtype) -> LoadedModel:
        """As `load`, but with no converted copy of the whole: its body has stand-ins until `use_stored`."""
        if self.folder is None:
            return self.load(dtype)
        mapped = self.load(self.stored_dtype)
        loaded = self.load(dtype, mapped.state_with_stand_ins(dtype))
        loaded.stored = {name: parameter.data for name, parameter in mapped.body.items()}
        return loaded

    def holding(self, weights: dict[str, torch.Tensor]) -> Any:
        """The model with these whole weights, which are not copied."""
        with torch.device("meta"):
            model = self._factory.from_config(self.config)
        model.load_state_dict(weights, strict=False, assign=True)
        model.tie_weights()
        if missing := [name for name, parameter in model.named_parameters() if parameter.is_meta]:
            raise RuntimeError(f"the backend gave no weights for {', '.join(missing)}")
        return model
