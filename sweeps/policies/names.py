"""The values of `prune` that are sweep's own: settings of one rule. Checking them needs no Optuna."""

from dataclasses import dataclass
from typing import Any

GRID_COHORT = 64
"""Trials start in cohorts, and a paused trial waits only for its own. That bounds the paused checkpoints."""
SAMPLED_COHORT = 12
"""Small, so that the sampler soon has finished trials to learn from."""


@dataclass(frozen=True)
class GapRule:
    """How far behind a trial may be, in multiples of three measures. `benchmarks/gap_rule.py` tries more."""

    pace: float = 1.5
    """Of what it would gain at its present pace."""
    noise: float = 1
    """Of the largest setback in its own curve or in the best one."""
    first_rung: int = 10
    """No trial is pruned earlier."""
    first_pause: int = 20
    """Where trials pause, they do so at their first rung from here on."""
    error: float = 1.5
    """Of the standard error of its gap, where that was measured on a sample of the dev rows."""
    least_chance: float = 0.07
    """A setting gets further seeds and folds while it has this chance of ending ahead of the leader."""


RULES = {
    "auto": GapRule(),
    "cautious": GapRule(pace=3, noise=2, first_rung=20, error=2.5, least_chance=0.02),
    "moderate": GapRule(pace=0.75, noise=0.5, first_pause=10, error=1, least_chance=0.12),
    "aggressive": GapRule(pace=0.3, noise=0, first_pause=10, error=0.5, least_chance=0.2),
}
NAMES = (*RULES, "none")


def is_off(prune: Any) -> bool:
    return prune is None or prune is False or prune == "none"


def is_auto(prune: Any) -> bool:
    return prune is True or prune == "auto"


def rule_of(prune: Any) -> GapRule | None:
    """The settings that `prune` names. None for `none`, and for a pruner of Optuna's."""
    if isinstance(prune, GapRule):
        return prune
    return RULES["auto"] if prune is True else RULES.get(prune) if isinstance(prune, str) else None
