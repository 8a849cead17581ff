"""What `seq` and braces expand to."""

import re
from decimal import Decimal, InvalidOperation

from ..file.settings import MAX_TRIALS

_BRACES = re.compile(r"\{([^{}]*(?:,|\.\.)[^{}]*)\}")


def seq(arguments: list[str]) -> list[str] | None:
    """
    >>> seq(["3"]), seq(["0.1", "0.2", "0.5"]), seq(["-w", "9", "10"])
    (['1', '2', '3'], ['0.1', '0.3', '0.5'], ['09', '10'])
    """
    try:
        numbers = [Decimal(argument) for argument in arguments if argument != "-w"]
    except InvalidOperation:
        return None
    if not 1 <= len(numbers) <= 3 or not all(number.is_finite() for number in numbers):
        return None
    first, step = (
        (numbers[0] if len(numbers) > 1 else Decimal(1)),
        (numbers[1] if len(numbers) > 2 else Decimal(1)),
    )
    if not step or (count := (numbers[-1] - first) / step) > MAX_TRIALS:
        return None
    values = [f"{first + step * place:f}" for place in range(int(count) + 1 if count >= 0 else 0)]
    width = max(map(len, values), default=0) if "-w" in arguments else 0
    return [value.zfill(width) for value in values]


def braces(text: str) -> list[str]:
    """
    >>> braces("{1,3}e-5"), braces("{08..12..2}"), braces("{3..1}"), braces("{x}")
    (['1e-5', '3e-5'], ['08', '10', '12'], ['3', '2', '1'], ['{x}'])
    """
    match = _BRACES.search(text)
    items = match and (match[1].split(",") if "," in match[1] else _range(match[1]))
    if not (match and items):
        return [text]
    words: list[str] = []
    for item in items:
        words += braces(text[: match.start()] + item + text[match.end() :])
        if len(words) > MAX_TRIALS:
            return [text]
    return words


def _range(text: str) -> list[str] | None:
    if not (match := re.fullmatch(r"(-?\d+)\.\.(-?\d+)(?:\.\.-?(\d+))?", text)):
        return None
    step = (int(match[3] or 1) or 1) * (1 if int(match[2]) >= int(match[1]) else -1)
    is_padded = any(re.match(r"0\d", end) for end in (match[1], match[2]))
    return seq([*["-w"] * is_padded, match[1], str(step), match[2]])
