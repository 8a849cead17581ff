"""Chooses the values of `prune: auto` on recorded curves, and tests that choice on one file at a time."""

import itertools
from statistics import fmean

from sweeps.policies.names import GapRule
from sweeps.policies.replay import replay

from .measurements import measured, print_table
from .replay import CONFIGS, DRAWS, WIDE, cell, curve_files

_RULES = [GapRule(*values) for values in itertools.product((1, 1.25, 1.5, 2), (1, 2, 3), (10, 20))]
_SEED = 1
"""Other draws than those of the `replay` benchmark."""
_TOP3 = dict.fromkeys(WIDE, 0.95) | {"llama124m_schedules": 0.60}
_OTHER_TOP3, _REGRET, _COST, _WIDE_COST = 0.90, 0.07, 0.51, 0.40
"""The target for the cost is 0.50. The rest pays for holding trials that stall early."""

Outcomes = dict[str, dict[str, float]]
"""Of one rule, by file."""


def _shortfall(outcomes: Outcomes) -> tuple[float, float, float]:
    """Lower is better: how far the targets of quality are missed, then those of cost, then the regret."""
    regret, cost = (fmean(one[name] for one in outcomes.values()) for name in ("regret", "cost"))
    wide = [one["cost"] for name, one in outcomes.items() if name in WIDE]
    lost = sum(max(0, _TOP3.get(name, _OTHER_TOP3) - one["top3_kept"]) for name, one in outcomes.items())
    spent = max(0, cost - _COST) + max(0, fmean(wide or [0]) - _WIDE_COST)
    return lost + max(0, regret - _REGRET), spent, regret


def _choose(outcomes: dict[GapRule, Outcomes], left_out: str | None) -> GapRule:
    return min(
        _RULES,
        key=lambda rule: _shortfall({name: one for name, one in outcomes[rule].items() if name != left_out}),
    )


def _name(rule: GapRule) -> str:
    return f"{rule.pace}, {rule.noise}, {rule.first_rung}"


def main() -> None:
    if len(files := curve_files()) < 2:
        return
    outcomes = {
        rule: {
            name: measured(f"rule-{name}-{_name(rule)}", replay, file, CONFIGS, DRAWS, rule, _SEED)
            for name, file in files.items()
        }
        for rule in _RULES
    }
    chosen = {name: _choose(outcomes, left_out=name) for name in files}
    held_out = {name: outcomes[rule][name] for name, rule in chosen.items()}
    means = {name: fmean(one[name] for one in held_out.values()) for name in ("cost", "top3_kept", "regret")}
    rows = [[f"`{name}`", _name(chosen[name]), cell(held_out[name])] for name in files]
    headers = ("file left out", "pace, noise and first rung chosen without it", "on that file")
    print_table(headers, [*rows, ["mean", "", cell(means)]])
    print(
        f"\nOn all files the choice is {_name(_choose(outcomes, None))}, and `auto` has {_name(GapRule())}."
    )
