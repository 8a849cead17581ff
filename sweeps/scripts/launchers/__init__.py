"""The launchers, which start a script's ranks. A new one is a `Launcher` here, and an entry below."""

from .accelerate import Accelerate
from .base import Launcher
from .frameworks import DeepSpeed, Msrun, Paddle, Torchrun

LAUNCHERS: dict[str, Launcher] = {
    kind.name: kind() for kind in (Torchrun, DeepSpeed, Paddle, Msrun, Accelerate)
}

OWNED_VARIABLES = tuple(start for launcher in LAUNCHERS.values() for start in launcher.variables)
