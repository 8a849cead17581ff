"""The parameters of `process_reward`."""

from typing import Annotated

from pydantic import Field

from ..language import LanguageParams


class RewardParams(LanguageParams):
    placeholder: Annotated[str, Field(min_length=1)] = "ки"
    """The text that ends each step of a solution."""
    reward_tokens: Annotated[list[str], Field(min_length=2)] = ["+", "-"]
    """The verdicts on a step. Each must be one token."""
