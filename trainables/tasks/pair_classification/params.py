"""The parameters of `pair_classification`."""

from typing import TYPE_CHECKING, Annotated

from pydantic import BeforeValidator, Field

from sweeps.core.validation import Section, short_or_section

from ...params import TrainingParams


class DataFiles(Section):
    train: str
    """The file to train on."""
    dev: str
    """The file to evaluate on."""
    test: str | None = None
    """A file to predict labels for."""


class Columns(Section):
    text: str | None = None
    """The column of the first sentence. By default `sentence1`, `sentence` or `text`."""
    pair: str | None = None
    """The column of the second sentence. By default `sentence2`, if `text` is not given."""
    label: str = "label"
    """The column of the label."""
    id: str | None = None
    """The column that names a test row. By default `id`, or else rows are numbered from 0."""


if TYPE_CHECKING:
    Data = str | DataFiles
else:
    Data = short_or_section(Annotated[str, Field(min_length=1)], DataFiles)


class PairParams(TrainingParams):
    data: Data
    """`afqmc`, `generated`, a folder with train, dev and test files, or `{train: FILE, dev: FILE}`."""
    columns: Columns = Columns()
    """Which columns of the files to read."""
    positive_label: Annotated[str, BeforeValidator(str)] | None = None
    """Of two labels, the one that F1 is about. By default the later in sorted order."""
