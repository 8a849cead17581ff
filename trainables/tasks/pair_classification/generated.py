"""A toy task in AFQMC's format: do two questions to a help desk ask for the same thing?"""

import json
import random
from pathlib import Path

from ...data.sequences import building

ROWS = {"train": 1024, "dev": 400, "test": 200}

_OPENINGS = ("", "", "请问", "你好", "我想问")
_PRODUCTS = ("会员卡", "电子钱包", "月票", "储值卡", "云盘")
_REQUESTS = (
    ("怎么开通", "如何开通", "在哪里申请", "能申请吗"),
    ("怎么注销", "如何注销", "在哪里关闭", "能关闭吗"),
    ("怎么退款", "如何退款", "在哪里退钱", "能退钱吗"),
    ("怎么充值", "如何充值", "在哪里续费", "能续费吗"),
)
_SHARE_ALIKE = 0.4


def _question(generator: random.Random, product: str, request: int) -> str:
    return f"{generator.choice(_OPENINGS)}{product}{generator.choice(_REQUESTS[request])}"


def write_generated(folder: Path) -> None:
    """Writes train.json, dev.json and test.json. They are the same every time, and share no pair."""
    generator = random.Random(0)
    seen: set[tuple[str, str]] = set()
    with building(folder) as draft:
        for split, count in ROWS.items():
            rows: list[dict[str, object]] = []
            while len(rows) < count:
                first, other = generator.sample(range(len(_REQUESTS)), 2)
                is_alike = generator.random() < _SHARE_ALIKE
                product = generator.choice(_PRODUCTS)
                pair = (
                    _question(generator, product, first),
                    _question(generator, product, first if is_alike else other),
                )
                if pair not in seen:
                    seen.add(pair)
                    texts = {"sentence1": pair[0], "sentence2": pair[1]}
                    is_test = split == "test"
                    rows.append(
                        {"id": len(rows), **texts} if is_test else {**texts, "label": str(int(is_alike))}
                    )
            lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
            (draft / f"{split}.json").write_text("".join(lines), encoding="utf-8")
