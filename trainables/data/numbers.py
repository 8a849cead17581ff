"""Reads the numbers in a column of a table, whether it has decimal points or decimal commas."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

_THOUSANDS = {".": ",", ",": "."}
"""By the decimal mark, the other one. Spaces and apostrophes may stand between thousands with either."""
_SIGNS = str.maketrans("\u2212－＋．，", "--+.,")


def readings(cell: Any) -> dict[str, float]:
    """The cell's finite value under each decimal mark that can read it.

    >>> readings("4,75"), readings("1,234.5"), readings("1,234"), readings("four")
    ({',': 4.75}, {'.': 1234.5}, {'.': 1234.0, ',': 1.234}, {})
    """
    if type(cell) in (int, float, Decimal):
        return dict.fromkeys(_THOUSANDS, float(cell)) if abs(cell) < 1e300 else {}
    text = str(cell).strip().strip("\ufeff\u200b").removeprefix("'").translate(_SIGNS)
    found = {}
    for mark, other in _THOUSANDS.items():
        between = rf"[{other}'\u2019\s]"
        whole = rf"\d*|[1-9]\d{{0,2}}({between}\d{{3}})+"
        if re.fullmatch(rf"[-+]?(?=[{mark}]?\d)({whole})([{mark}]\d*)?([eE][-+]?\d+)?", text):
            found[mark] = float(re.sub(between, "", text).replace(mark, "."))
    return {mark: value for mark, value in found.items() if math.isfinite(value)}


def decimal_marks(cells: Iterable[Any]) -> set[str]:
    """The marks that some cell can only be read with."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}
