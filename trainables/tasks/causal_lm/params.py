"""The parameters of `causal_lm`."""

from sweeps.core.validation import Count, Natural, Section

from ..language import LanguageParams


class Columns(Section):
    text: str = "text"
    """The column of a document to pretrain on."""
    prompt: str | None = None
    """The column that is given and not learnt. By default `prompt`, or `instruction` with any `input`."""
    response: str | None = None
    """The column that is learnt. By default `response`, `completion` or `output`."""


class LmParams(LanguageParams):
    columns: Columns = Columns()
    """Which columns of a JSON Lines, CSV or TSV file to read."""
    wikitext: str | None = None
    """A text file for `wikitext_perplexity`, or `generated`."""
    eval_stride: Count | None = None
    """How far apart the windows on that text start. By default half of `max_length`."""
    lambada: str | None = None
    """A file of passages for `lambada_accuracy`, or `generated`."""
    prompts: list[str] = []
    """Texts to continue at the step that gives the score, into the artifact `samples.json`."""
    sample_tokens: Natural = 20
    """How many tokens each is continued by."""
