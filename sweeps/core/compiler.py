"""Whether this machine can build the kernels of `torch.compile` for a GPU."""

import os
import shutil
import sysconfig
from pathlib import Path


def c_compiler() -> str | None:
    """The one that Triton would build its launchers with. It is of no use without Python's headers."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return next(filter(None, map(shutil.which, names)), None) if has_headers else None
