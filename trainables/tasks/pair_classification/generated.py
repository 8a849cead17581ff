"""A toy task in AFQMC's format: do two questions to a help desk ask for the same thing?"""

import functools
import json
import random
from pathlib import Path

from ...data.cache import building
from ...data.tables import Row
from .labels import ProblemType

ROWS = {"train": 768, "dev": 400, "test": 200}

_OPENINGS = ("", "", "请问", "你好", "我想问")
_PRODUCTS = ("会员卡", "电子钱包", "月票", "储值卡", "云盘")
_REQUESTS = (
    ("怎么开通", "如何开通", "在哪里申请", "能申请吗"),
    ("怎么注销", "如何注销", "在哪里关闭", "能关闭吗"),
    ("怎么退款", "如何退款", "在哪里退钱", "能退钱吗"),
)
_NAMES = ("open", "close", "refund")
_WEIGHTS = (3, 2, 1)
_OTHER_MATTERS = ("有什么优惠", "多久到期", "丢了怎么办", "收不收年费")
_SHARE_ALIKE = 0.5


def _pair(generator: random.Random, is_alike: bool) -> tuple[str, str]:
    """Half of the unlike pairs are told by their second question alone, so learning starts early."""
    (first,) = generator.choices(_REQUESTS, _WEIGHTS)
    others = [request for request in _REQUESTS if request is not first]
    second = first if is_alike else generator.choice([_OTHER_MATTERS, generator.choice(others)])
    product = generator.choice(_PRODUCTS)
    one, two = (f"{generator.choice(_OPENINGS)}{product}{generator.choice(ask)}" for ask in (first, second))
    return one, two


def _label(problem: ProblemType, pair: tuple[str, str], is_alike: bool) -> object:
    """Whether the two are alike. Or that and how many characters they share, or what each asks for."""
    if problem == "regression":
        return 2 * is_alike + len({*pair[0]} & {*pair[1]}) / 4
    if problem == "multi_label":
        return [
            name
            for name, asks in zip(_NAMES, _REQUESTS, strict=True)
            if any(one.endswith(asks) for one in pair)
        ]
    return str(int(is_alike))


@functools.cache
def generated_rows(problem: ProblemType) -> dict[str, list[Row]]:
    """The rows of each split. They are the same every time, and share no pair."""
    generator = random.Random(0)
    seen: set[tuple[str, str]] = set()
    splits: dict[str, list[Row]] = {split: [] for split in ROWS}
    for split, rows in splits.items():
        while len(rows) < ROWS[split]:
            is_alike = generator.random() < _SHARE_ALIKE
            pair = _pair(generator, is_alike)
            if pair not in seen:
                seen.add(pair)
                texts = {"sentence1": pair[0], "sentence2": pair[1]}
                label = _label(problem, pair, is_alike)
                rows.append(({"id": len(rows)} if split == "test" else {}) | {**texts, "label": label})
    return splits


def write_generated(folder: Path, problem: ProblemType = "single_label") -> None:
    """Writes train.json, dev.json and test.json."""
    with building(folder) as draft:
        for split, rows in generated_rows(problem).items():
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            (draft / f"{split}.json").write_text("".join(lines), encoding="utf-8")
