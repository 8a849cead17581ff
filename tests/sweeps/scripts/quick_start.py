"""Halves the start of a test's script, which imports it before its libraries.

transformers and Lightning import every optional library that they find, so those are hidden from them. The
scripts that do not import this, such as the manual's, run with all that is installed.
"""

import atexit
import gc
import sys
import time

_OPTIONAL = ("boto3", "deepspeed", "kernels", "mlflow", "peft", "sklearn", "wandb")

sys.modules.update({name: None for name in _OPTIONAL if name not in " ".join(sys.argv[2:])})
gc.set_threshold(1_000_000)
atexit.register(gc.freeze)


@atexit.register
def _let_gloo_finish():
    """Its threads take the GIL to free their last tensors, and abort if Python has begun to shut down."""
    if (distributed := sys.modules.get("torch.distributed")) and distributed.is_initialized():
        time.sleep(0.2)
