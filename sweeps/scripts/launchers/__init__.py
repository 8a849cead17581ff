"""The launchers. A new one is a file here, and an entry below."""

from .accelerate import Accelerate
from .base import Launcher
from .deepspeed import DeepSpeed
from .msrun import Msrun
from .paddle import Paddle
from .torchrun import Torchrun

LAUNCHERS: dict[str, Launcher] = {
    kind.name: kind() for kind in (Torchrun, DeepSpeed, Paddle, Msrun, Accelerate)
}

OWNED_VARIABLES = tuple(start for launcher in LAUNCHERS.values() for start in launcher.variables)
