"""The tokenizer of a trial: the model's own, a WordPiece vocabulary file, or one made from the data."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from sweeps.core.errors import InputError, Problem

from .files import read_text

_SPECIAL = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")
_MAX_WORDS = 30_000


class SpecialIds(NamedTuple):
    pad: int | None
    end: int | None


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


def pretrained(folder: Path, lowercase: bool | None) -> tuple[Tokenizer, SpecialIds]:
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
    return tokenizer, SpecialIds(loaded.pad_token_id, loaded.eos_token_id)


def for_language_model(folder: Path | None, lowercase: bool | None) -> tuple[Tokenizer, int]:
    """The folder's tokenizer, or else one with a token for each byte; and the id that ends a text."""
    if folder:
        tokenizer, special = pretrained(folder, lowercase)
        return tokenizer, next(one for one in (special.end, special.pad, 0) if one is not None)
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|end|>"])
    return tokenizer, len(alphabet)
