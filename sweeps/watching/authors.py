"""Tells what the trials have written from what somebody else has changed while they ran.

Their Python processes log what they write. For other programs and compiled code, the name decides.
"""

import os
import re
from collections.abc import Collection
from pathlib import PurePath

from ..scripts.write_log import WriteLog

_LIKE_OUTPUT = re.compile(
    r"(?i)(?<![a-z])(?:out(?:puts?)?|results?|logs?|metrics|history|preds?|predictions|cached?|te?mp|ckpt"
    r"|checkpoints?)(?![a-z])"
)
_BY_LIBRARIES = re.compile(r"\.(?:h5|hdf5|keras|parquet|arrow|feather|mdb|onnx|pdparams|ubj|cbm)$")
"""Files that compiled code opens by itself."""


class Authors:
    """Says whether a change to a path was the trials' doing."""

    def __init__(self, log: WriteLog) -> None:
        self.log = log
        self.is_log_whole = False
        """Whether the trials run only Python, and it keeps the log."""
        self.declared: set[str] = set()
        """The paths that flags such as `--output_dir` name."""

    def logged(self, path: str) -> int | None:
        """How many folders above it the path is that trials wrote or made. None if there is none."""
        real, written = PurePath(os.path.realpath(path)), self.log.paths()
        found = [place for place, one in enumerate((real, *real.parents)) if str(one) in written]
        return max(found, default=None)

    def seems_output(self, path: str, shown: str, shapes: Collection[str] | None) -> bool:
        """Judges a change that the log does not explain. For a new file, `shapes` has those of the inputs."""
        is_compiled = bool(_BY_LIBRARIES.search(path))
        if self.is_log_whole and not (is_compiled or path.endswith(".log")):
            return shapes is not None and PurePath(path).suffix not in shapes
        if _LIKE_OUTPUT.search(shown) or not self.declared.isdisjoint(map(str, PurePath(path).parents)):
            return True
        return shapes is not None and shapes_of(path)[is_compiled] not in shapes


def shapes_of(path: str) -> tuple[str, str]:
    """What a further file of a data set has in common with it: its suffix, and its name less the numbers.

    >>> shapes_of("data/train-00012.parquet")
    ('.parquet', 'train-#.parquet')
    """
    name = path.rpartition("/")[2]
    return os.path.splitext(name)[1], re.sub(r"\d+", "#", name)  # noqa: PTH122 - far quicker
