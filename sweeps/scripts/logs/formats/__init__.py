"""The formats of text logs. A new one is a `Format` in this package, and an entry below."""

from .base import Format
from .frameworks import DeepSpeed, Fairseq, Keras, Megatron, MMEngine, NeMo, PpFleetX
from .generic import JsonLines, Tqdm
from .plain import Plain
from .trainers import HuggingFace, PaddleNlp

DETECTED: tuple[type[Format], ...] = (
    *(NeMo, Megatron, PpFleetX, PaddleNlp, HuggingFace, Fairseq, MMEngine, Keras),
    *(JsonLines, DeepSpeed, Plain),
)
"""Where a log has several, as when a Trainer runs on DeepSpeed, the earlier one counts."""

FORMATS = {kind.name: kind for kind in DETECTED} | {"mindspeed": Megatron, "tqdm": Tqdm}

NAMES = ("auto", *FORMATS, "tensorboard", "trainer_state", "csv")
