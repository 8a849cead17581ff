"""The tokenizer of a trial: the model's own, a WordPiece vocabulary file, or one made from the data."""

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from sweeps.core.errors import InputError, Problem

from .files import Stamp, read_text, stamp

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")
_MAX_WORDS = 30_000
_FILES = (
    *("tokenizer.*", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("vocab.*", "merges.txt", "s*piece*.model", "chat_template.jinja", "additional_chat_templates/*.jinja"),
)


@dataclass(frozen=True, eq=False)
class Loaded:
    """A tokenizer with what transformers keeps beside it."""

    tokenizer: Tokenizer
    pad: int | None
    end: int | None
    special_tokens: dict[str, str]
    """By names such as `eos_token`."""
    chat_template: str | None

    @property
    def end_of_text(self) -> int:
        return next(one for one in (self.end, self.pad, 0) if one is not None)


def vocab_size(tokenizer: Tokenizer) -> int:
    """The embeddings that it needs, which is more than its count of tokens where ids have gaps."""
    ids: Iterable[int] = tokenizer.get_vocab().values()
    return max(ids) + 1


def read_vocabulary(path: Path) -> list[str]:
    """A token's id is its line number, so blank lines inside the file keep their place."""
    tokens = [line.strip(" \t") for line in read_text(path).rstrip("\n").split("\n")]
    if missing := [token for token in _SPECIAL if token not in tokens]:
        fix = "Give a BERT vocabulary, with one token on each line."
        raise InputError(Problem(f"the vocabulary lacks {', '.join(missing)}", fix, place=str(path)))
    return tokens


def make_vocabulary(texts: Iterable[str], lowercase: bool) -> list[str]:
    """Every character, and the common words. The library's trainer gives another result each time."""
    normalizer, splitter = normalizers.BertNormalizer(lowercase=lowercase), pre_tokenizers.BertPreTokenizer()
    words = Counter(
        word for text in texts for word, _ in splitter.pre_tokenize_str(normalizer.normalize_str(text))
    )
    starts = sorted({word[0] for word in words})
    continuations = sorted({f"##{letter}" for word in words for letter in word[1:]})
    repeated = [word for word, count in words.items() if count > 1 and len(word) > 1]
    common = sorted(repeated, key=lambda word: (-words[word], word))[:_MAX_WORDS]
    return [*_SPECIAL, *starts, *continuations, *common]


def wordpiece(vocabulary: list[str], lowercase: bool) -> Tokenizer:
    ids = {token: index for index, token in enumerate(vocabulary)}
    tokenizer = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    return tokenizer


def pretrained(folder: Path, lowercase: bool | None) -> Loaded:
    """The tokenizer that a model folder holds."""
    from transformers import AutoTokenizer

    fix = "Save the tokenizer into that folder, or give `vocab_file`."
    refusal = InputError(Problem(f"{folder} has no tokenizer that can be loaded", fix, ("params", "model")))
    try:
        loaded = AutoTokenizer.from_pretrained(folder, local_files_only=True)
        tokenizer: Tokenizer = loaded.backend_tokenizer
    except (OSError, ValueError, TypeError, AttributeError):
        raise refusal from None
    if tokenizer.get_vocab_size() <= len(loaded.all_special_ids):  # transformers makes up an empty one
        raise refusal
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and lowercase is not None:
        tokenizer.normalizer.lowercase = lowercase
    elif lowercase:
        steps = [normalizers.Lowercase(), tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([step for step in steps if step is not None])
    tokenizer.no_padding()
    tokenizer.no_truncation()
    template = loaded.chat_template
    default = template.get("default") if isinstance(template, dict) else template
    return Loaded(tokenizer, loaded.pad_token_id, loaded.eos_token_id, loaded.special_tokens_map, default)


def for_language_model(folder: Path | None, lowercase: bool | None) -> Loaded:
    """The folder's tokenizer, or else one with a token for each byte. Do not change it: it is cached."""
    return _cached(folder, lowercase, tuple(map(stamp, tokenizer_files(folder))) if folder else ())


def tokenizer_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _FILES for file in folder.glob(pattern))


@functools.lru_cache(maxsize=2)
def _cached(folder: Path | None, lowercase: bool | None, stamps: tuple[Stamp, ...]) -> Loaded:
    if folder:
        return pretrained(folder, lowercase)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end|>"])
    return Loaded(tokenizer, None, len(alphabet), {"eos_token": "<|end|>"}, None)
