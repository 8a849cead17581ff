"""The formats of text logs. A new one is a file here, and an entry below."""

from .base import Format
from .deepspeed import DeepSpeed
from .huggingface import HuggingFace
from .jsonl import JsonLines
from .megatron import Megatron
from .paddlenlp import PaddleNlp
from .plain import Plain
from .ppfleetx import PpFleetX

DETECTED: tuple[type[Format], ...] = (Megatron, PpFleetX, PaddleNlp, HuggingFace, JsonLines, DeepSpeed, Plain)
"""Where a log has several, as when a Trainer runs on DeepSpeed, the earlier one counts."""

FORMATS = {kind.name: kind for kind in DETECTED} | {"mindspeed": Megatron}

NAMES = ("auto", *FORMATS, "tensorboard")
