"""The formats of text logs. A new one is a file here, and an entry below."""

from .base import Format
from .deepspeed import DeepSpeed
from .fairseq import Fairseq
from .huggingface import HuggingFace
from .jsonl import JsonLines
from .keras import Keras
from .megatron import Megatron
from .mmengine import MMEngine
from .nemo import NeMo
from .paddlenlp import PaddleNlp
from .plain import Plain
from .ppfleetx import PpFleetX
from .tqdm import Tqdm

DETECTED: tuple[type[Format], ...] = (
    *(NeMo, Megatron, PpFleetX, PaddleNlp, HuggingFace, Fairseq, MMEngine, Keras),
    *(JsonLines, DeepSpeed, Plain),
)
"""Where a log has several, as when a Trainer runs on DeepSpeed, the earlier one counts."""

FORMATS = {kind.name: kind for kind in DETECTED} | {"mindspeed": Megatron, "tqdm": Tqdm}

NAMES = ("auto", *FORMATS, "tensorboard", "trainer_state", "csv")
