"""A model's sizes under one set of names, whatever its Hugging Face configuration calls them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from sweeps.own.search_spaces import ModelShape

from ..params import LLAMA_LIKE, ModelSizes, TrainingParams

FAMILIES = ("bert", "megatron-bert", "gpt2", "llama", "qwen2", "qwen3", "mistral")
"""The model types that every backend and layout knows."""

BERT_LIKE = ("bert", "megatron-bert", "camembert", "electra", "ernie", "roberta", "xlm-roberta")

ENCODERS = {
    **dict.fromkeys((*BERT_LIKE, "deberta-v2"), "attention.output"),
    "distilbert": "sa_layer_norm",
    "mpnet": "attention.LayerNorm",
}
"""The encoders that are known to classify by their first token, each with the module of a layer from which
on no token reads another."""

CAUSAL = (
    *LLAMA_LIKE,
    *("gpt2", "gpt_neox", "granite", "mixtral", "olmo2", "opt", "phi", "phi3", "qwen3_moe", "smollm3"),
)
"""The model types in which a token is known to read only those before it."""

WITHOUT_KV_CACHE = ("falcon_mamba", "mamba", "mamba2", "openai-gpt", "recurrent_gemma", "rwkv", "xlstm")


class LinearLayer(NamedTuple):
    """A linear layer's two sizes, of which tensor ranks split one."""

    whole: int
    split: int


@dataclass(frozen=True)
class Architecture:
    """A model's type and sizes, with the Hugging Face `config` that they were read from."""

    family: str
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head_size: int
    ffn: int
    vocab: int
    positions: int
    segments: int
    tied: bool
    config: dict[str, Any]

    @classmethod
    def of(cls, config: dict[str, Any]) -> "Architecture":
        """Reads a configuration. Absent keys take the defaults that BERT and GPT-2 share."""

        def first(*names: str, default: int) -> int:
            return next((config[name] for name in names if isinstance(config.get(name), int)), default)

        family = config["model_type"]
        hidden = first("hidden_size", "n_embd", "dim", default=768)
        heads = first("num_attention_heads", "n_head", "n_heads", default=12)
        return cls(
            family=family,
            layers=first("num_hidden_layers", "n_layer", "n_layers", default=12),
            hidden=hidden,
            heads=heads,
            kv_heads=first("num_key_value_heads", default=heads),
            head_size=first("head_dim", default=hidden // heads),
            ffn=first("intermediate_size", "n_inner", "hidden_dim", default=4 * hidden),
            vocab=first("vocab_size", default=0),
            positions=first("max_position_embeddings", "n_positions", default=2**31),
            segments=first("type_vocab_size", default=0),
            tied=config.get("tie_word_embeddings", family not in LLAMA_LIKE or "gemma" in family),
            config=config,
        )

    @property
    def is_causal(self) -> bool:
        return self.family == "gpt2" or self.is_llama_like

    @property
    def ignores_what_follows(self) -> bool:
        """Whether padding on the right is known to change nothing, even without a mask."""
        is_turned = self.config.get("use_bidirectional_attention") or self.config.get("is_causal") is False
        return self.family in CAUSAL and not is_turned

    def unfit_for(self, classifier: bool) -> str | None:
        """Why it cannot be trained as a classifier, or else as a causal language model."""
        if self.family in CAUSAL or (classifier and self.family in ENCODERS):
            return None
        if self.config.get("is_encoder_decoder") and not classifier:
            return "it has an encoder and a decoder"
        if not classifier and (self.family in ENCODERS or self.family.endswith("bert")):
            return "it is an encoder, and a causal model is needed"
        from transformers.models.auto import modeling_auto  # it takes seconds, so the known types go first

        if classifier and self.family not in modeling_auto.MODEL_FOR_SEQUENCE_CLASSIFICATION_MAPPING_NAMES:
            return "transformers has no text classifier of that type"
        if not classifier and self.family not in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            return "transformers has no causal language model of that type"
        return None

    @property
    def is_llama_like(self) -> bool:
        return self.family in LLAMA_LIKE

    @property
    def linear_layers(self) -> dict[str, LinearLayer] | None:
        """The linear layers of one block, by how their names end. None for a type that is not known."""
        width, ffn = self.hidden, self.ffn
        if self.is_llama_like:
            queries, keys = self.heads * self.head_size, self.kv_heads * self.head_size
            outputs = {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}
            outputs |= {"mlp.gate_proj": ffn, "mlp.up_proj": ffn}
            inputs = {"self_attn.o_proj": queries, "mlp.down_proj": ffn}
        elif self.family == "gpt2":
            outputs = {"attn.c_attn": 3 * width, "mlp.c_fc": ffn}
            inputs = {"attn.c_proj": width, "mlp.c_proj": ffn}
        elif self.family in FAMILIES:
            outputs = {f"attention.self.{name}": width for name in ("query", "key", "value")}
            outputs["intermediate.dense"] = ffn
            inputs = {"attention.output.dense": width, "output.dense": ffn}
        else:
            return None
        return {name: LinearLayer(width, size) for name, size in (outputs | inputs).items()}

    def window_within(self, length: int) -> int | None:
        """The sliding window of its attention, if that is shorter than `length` and so has an effect."""
        is_on = self.family == "mistral" or self.config.get("use_sliding_window")
        window = self.config.get("sliding_window", 4096) if is_on else None
        return window if window and window < length else None

    @property
    def shape(self) -> ModelShape:
        return ModelShape(self.layers, self.heads, self.kv_heads, self.ffn)


def fresh_config(params: TrainingParams, default_family: str, vocab: int) -> dict[str, Any]:
    """The Hugging Face configuration of a model that is given by its sizes. `vocab` is the tokenizer's."""
    sizes = params.model
    assert isinstance(sizes, ModelSizes)
    family, ffn = sizes.family or default_family, sizes.ffn or 4 * sizes.hidden
    positions = sizes.positions or params.max_length
    config: dict[str, Any] = {"model_type": family, "vocab_size": sizes.vocab or vocab}
    if sizes.tied is not None:
        config["tie_word_embeddings"] = sizes.tied
    if family in ("gpt2", *LLAMA_LIKE):
        config |= {"bos_token_id": None, "eos_token_id": None}
    if family in ("qwen3", "gemma"):  # these do not derive it
        config |= {"head_dim": sizes.hidden // sizes.heads, "pad_token_id": None}
    if family == "mistral":
        config["sliding_window"] = None
    if family == "gpt2":
        names = ("n_layer", "n_embd", "n_head", "n_inner", "n_positions")
    else:
        names = (
            "num_hidden_layers",
            "hidden_size",
            "num_attention_heads",
            "intermediate_size",
            "max_position_embeddings",
        )
        config |= (
            {"num_key_value_heads": sizes.kv_heads or sizes.heads}
            if family in LLAMA_LIKE
            else {"type_vocab_size": 2}
        )
    return config | dict(zip(names, (sizes.layers, sizes.hidden, sizes.heads, ffn, positions), strict=True))
