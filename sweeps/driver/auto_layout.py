"""`parallel: auto`: the layout and the micro-batch of each trial.

More ranks make a trial faster by at most their number. So while there are trials for all devices, the
narrowest layout that fits gives the sweep the best throughput, and a probe only chooses between equals.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from search_spaces.layouts import Layout, divisors

from ..planning.plan import Plan
from ..planning.points import PlannedTrial

_USABLE = 0.85
"""The rest is for the libraries' buffers."""
_TINY_BYTES = 200e6
"""A smaller model has too little work in a step to share it out."""
_MAX_CONTENDERS = 4


@dataclass(frozen=True)
class LayoutChoice:
    layout: Layout
    overrides: dict[str, Any] = field(default_factory=dict)


class AutoLayout:
    def __init__(self, plan: Plan, memory: float | None) -> None:
        self._plan = plan
        self.is_auto = plan.settings.parallel == "auto"
        self._room = (plan.settings.resources.memory or memory or math.inf) * _USABLE
        self._paces: dict[Layout, float] = {}
        self._trials = len(plan.trials) or plan.to_sample

    def estimate(self, trial: PlannedTrial, fit: LayoutChoice) -> int:
        target = self._plan.resolver.target(fit.layout)
        return sum((self._plan.trainable.memory(trial.params | fit.overrides, target) or {}).values())

    def note_too_big(self, estimate: int) -> None:
        """No trial is given a fit whose estimate is as high as one that ran out of memory."""
        self._room = min(self._room, estimate - 1)

    def note_pace(self, layout: Layout, seconds: float) -> None:
        self._paces[layout] = seconds

    def choose(self, trial: PlannedTrial) -> LayoutChoice | None:
        """None when nothing fits."""
        if not self.is_auto:
            return LayoutChoice(trial.layout)
        probed = sorted(self._paces, key=self._sweep_seconds)
        return next(filter(None, (self._fit(trial, layout) for layout in self._layouts(probed))), None)

    def contenders(self, trial: PlannedTrial) -> list[LayoutChoice]:
        """The fits that only a probe can decide between."""
        found: list[LayoutChoice] = []
        for fit in filter(None, (self._fit(trial, layout) for layout in self._layouts([]))):
            if found and fit.layout.ranks > found[0].layout.ranks:
                has_spare = (
                    self._trials <= self._gangs(fit.layout) and self.estimate(trial, found[0]) > _TINY_BYTES
                )
                if not (has_spare or found[-1].overrides):
                    break
            found.append(fit)
        return found[:_MAX_CONTENDERS]

    def _gangs(self, layout: Layout) -> int:
        return max(1, self._plan.gangs_that_fit(self._plan.shape(layout)))

    def _sweep_seconds(self, layout: Layout) -> float:
        return self._paces[layout] * math.ceil(self._trials / self._gangs(layout))

    def _layouts(self, first: list[Layout]) -> Iterator[Layout]:
        yield from first
        plan, device = self._plan, self._plan.resolver.device
        devices = plan.hardware.counts()[f"{device}s"]
        zero = 3 if plan.settings.backend == "deepspeed" else 1
        for width in sorted({*(2**power for power in range(devices.bit_length())), *divisors(devices)}):
            for tensor in reversed(divisors(width)):
                rest = width // tensor
                others = [Layout(tensor, data=rest, zero=zero), Layout(tensor, pipeline=rest)]
                for layout in others if rest > 1 else [Layout(tensor)]:
                    if plan.hardware.shape(device, layout, plan.settings.resources.cpus_per_rank):
                        yield layout

    def _fit(self, trial: PlannedTrial, layout: Layout) -> LayoutChoice | None:
        trainable, target = self._plan.trainable, self._plan.resolver.target(layout)
        if layout != trial.layout and not all(
            one.is_harmless for one in trainable.check(trial.params, target)[1]
        ):
            return None
        fits = (
            LayoutChoice(layout, changes) for changes in ({}, *trainable.smaller_passes(trial.params, target))
        )
        return next((fit for fit in fits if self.estimate(trial, fit) <= self._room), None)
