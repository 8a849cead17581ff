"""The parameters of `pair_classification`."""

from typing import Annotated

from pydantic import BeforeValidator

from sweeps.core.validation import Section

from ...data.splits import Data
from ...params import TrainingParams


class Columns(Section):
    text: str | None = None
    """The column of the first sentence. By default `sentence1`, `sentence` or `text`."""
    pair: str | None = None
    """The column of the second sentence. By default `sentence2`, if `text` is not given."""
    label: str = "label"
    """The column of the label."""
    id: str | None = None
    """The column that names a test row. By default `id`, or else rows are numbered from 0."""


class PairParams(TrainingParams):
    data: Data
    """`afqmc`, `generated`, a folder with train, dev and test files, or `{train: FILE, dev: FILE}`."""
    columns: Columns = Columns()
    """Which columns of the files to read."""
    positive_label: Annotated[str, BeforeValidator(str)] | None = None
    """Of two labels, the one that F1 is about. By default the later in sorted order."""
