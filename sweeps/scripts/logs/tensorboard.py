"""Reads the scalars of a TensorBoard event file as it grows."""

import math
import struct
from pathlib import Path
from typing import Any

from .formats.base import Reading
from .names import metric_name, with_synonyms

EVENT_FILES = "**/*tfevents*"

_HEADER, _CHECKSUM = 12, 4
_MAX_RECORD = 2**20
"""A larger record holds an image or a graph, and is passed over."""


def is_event_file(path: Path) -> bool:
    return "tfevents" in path.name


class EventReader:
    """Turns the bytes of an event file into readings, with the interface of a `LogReader`."""

    format = "tensorboard"
    memory_error = None

    def __init__(self) -> None:
        self._rest = b""
        self._to_skip = 0
        self.is_diverged = False

    def feed(self, data: bytes) -> list[Reading]:
        data, start, readings = self._rest + data, self._to_skip, []
        while start + _HEADER <= len(data):
            (length,) = struct.unpack_from("<Q", data, start)
            end = start + _HEADER + length + _CHECKSUM
            if length <= _MAX_RECORD:
                if end > len(data):
                    break
                readings += _scalars(data[start + _HEADER : end - _CHECKSUM])
            start = end
        self._rest, self._to_skip = data[start:], max(0, start - len(data))
        self.is_diverged |= any(not math.isfinite(one.metrics.get("loss", 0)) for one in readings)
        return readings

    def close(self) -> list[Reading]:
        return []


def _scalars(record: bytes) -> list[Reading]:
    from google.protobuf.message import DecodeError
    from tensorboardX.proto.event_pb2 import Event

    try:
        event = Event.FromString(record)
    except DecodeError:
        return []
    # Megatron writes each curve a second time, against the samples in place of the step.
    values = {one.tag: _number(one) for one in event.summary.value if not one.tag.endswith(" vs samples")}
    metrics = {_name(tag): value for tag, value in values.items() if value is not None}
    metrics.pop("step", None)
    return [Reading(with_synonyms(metrics), event.step)] if metrics else []


def _number(value: Any) -> float | None:
    if value.WhichOneof("value") == "simple_value":
        return float(value.simple_value)
    numbers = [*value.tensor.float_val, *value.tensor.double_val]
    return float(numbers[0]) if len(numbers) == 1 else None


def _name(tag: str) -> str:
    """
    >>> [_name(tag) for tag in ("train/loss", "Loss/train", "eval/loss", "lm loss validation")]
    ['loss', 'loss', 'eval_loss', 'eval_loss']
    """
    parts = [part for part in tag.replace(" validation", "/validation").split("/") if part.lower() != "train"]
    named = [part for part in parts if part.lower() not in ("eval", "val", "valid", "validation")]
    return "eval_" * (len(named) < len(parts)) + metric_name("/".join(named) or tag)
