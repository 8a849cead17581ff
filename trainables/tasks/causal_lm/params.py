"""The parameters of `causal_lm`."""

from typing import Annotated

from pydantic import Field

from sweeps.core.validation import Count, Natural, Section

from ..language import LanguageParams


class Columns(Section):
    text: str = "text"
    """The column of a document to pretrain on."""
    messages: str | None = None
    """The column of a chat. By default `messages`, `conversations` or `conversation`."""
    instruction: str | None = None
    """The column of a user's request, which goes through the chat template. By default `instruction`."""
    prompt: str | None = None
    """The column of a text that is given as it stands, and not learnt. By default `prompt`."""
    response: str | None = None
    """The column that is learnt. By default `response`, `completion` or `output`."""


class LmParams(LanguageParams):
    columns: Columns = Columns()
    """Which columns of a table to read."""
    chat_template: Annotated[str, Field(min_length=1)] = "auto"
    """`auto` is the tokenizer's. `none` leaves instructions as plain text. Or else a Jinja file."""
    wikitext: str | None = None
    """A text file for `wikitext_perplexity`, or `generated`."""
    eval_stride: Count | None = None
    """How far apart the windows on that text start. By default half of `max_length`."""
    lambada: str | None = None
    """A file of passages for `lambada_accuracy`, or `generated`."""
    prompts: list[str] = []
    """Texts to continue or answer at the step that gives the score, into the artifact `samples.json`."""
    sample_tokens: Natural = 20
    """The most tokens that each is continued by."""
