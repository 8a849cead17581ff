"""`parallel: auto`: the layout and the micro-batch of each trial.

More ranks make a trial faster by at most their number. So while there are trials for all devices, the
narrowest layout that fits gives the sweep the best throughput, and a probe only chooses between equals.
"""

import math
from collections.abc import Iterator

from ..own.search_spaces import Layout, divisors
from ..planning.plan import Plan
from ..planning.points import PlannedTrial
from .sweep_trial import LayoutChoice, SweepTrial

_USABLE = 0.85
"""The rest is for the libraries' buffers."""
_TINY_BYTES = 200e6
"""A smaller model has too little work in a step to share it out."""
_MAX_CONTENDERS = 4


class AutoLayout:
    """Chooses each trial's layout under `parallel: auto`. Otherwise a trial keeps the one that was declared.

    `rank_memory` is what the nodes say that one device has.
    """

    def __init__(self, plan: Plan, rank_memory: float | None) -> None:
        settings, placement = plan.settings, plan.placement
        self._task, self._backend, self._placement = plan.built_in, settings.backend, placement
        self._target = plan.resolver.target
        self._trials, self.is_auto = plan.size, settings.parallel == "auto"
        memory = settings.resources.memory or rank_memory
        self._usable, self._too_big = (memory or math.inf) * _USABLE, math.inf
        self.is_in_host_memory = placement.device == "cpu"
        self._paces: dict[Layout, float] = {}

    def _memory(self, trial: PlannedTrial, choice: LayoutChoice) -> dict[str, int]:
        """The estimate for its fullest rank, in bytes by kind. Empty if there is none."""
        params, target = trial.params | choice.overrides, self._target(choice.layout)
        return (self._task and self._task.memory(params, target)) or {}

    def checkpoint_bytes(self, trial: SweepTrial) -> int:
        """An estimate of the size of its checkpoint, or 0."""
        memory = self._memory(trial.planned, trial.choice)
        return (memory.get("weights", 0) + memory.get("optimizer", 0)) * trial.ranks

    def estimate(self, trial: PlannedTrial, choice: LayoutChoice) -> int:
        return sum(self._memory(trial, choice).values())

    def note_too_big(self, estimate: int) -> None:
        """Rules out the choices whose estimate is as high as this one, which ran out of memory."""
        self._too_big = min(self._too_big, estimate)

    def note_pace(self, layout: Layout, seconds: float) -> None:
        self._paces[layout] = seconds

    def choose(self, trial: PlannedTrial) -> LayoutChoice | None:
        """The best choice that fits, or None."""
        if not self.is_auto:
            return LayoutChoice(trial.layout)
        probed = sorted(self._paces, key=self._sweep_seconds)
        return next(filter(None, (self._fit(trial, layout) for layout in self._layouts(probed))), None)

    def contenders(self, trial: PlannedTrial) -> list[LayoutChoice]:
        """The choices that only a probe can decide between."""
        found: list[LayoutChoice] = []
        for choice in filter(None, (self._fit(trial, layout) for layout in self._layouts([]))):
            if found and choice.layout.ranks > found[0].layout.ranks:
                has_spare = (
                    self._trials <= self._gangs(choice.layout)
                    and self.estimate(trial, found[0]) > _TINY_BYTES
                )
                if not (has_spare or found[-1].overrides):
                    break
            found.append(choice)
        return found[:_MAX_CONTENDERS]

    def _gangs(self, layout: Layout) -> int:
        return max(1, self._placement.gangs_that_fit(layout))

    def _sweep_seconds(self, layout: Layout) -> float:
        return self._paces[layout] * math.ceil(self._trials / self._gangs(layout))

    def _layouts(self, first: list[Layout]) -> Iterator[Layout]:
        yield from first
        devices = self._placement.devices
        zero = 3 if self._backend == "deepspeed" else 1
        for width in sorted({*(2**power for power in range(devices.bit_length())), *divisors(devices)}):
            for tensor in reversed(divisors(width)):
                rest = width // tensor
                others = [Layout(tensor, data=rest, zero=zero), Layout(tensor, pipeline=rest)]
                for layout in others if rest > 1 else [Layout(tensor)]:
                    if self._placement.fits(layout):
                        yield layout

    def _fit(self, trial: PlannedTrial, layout: Layout) -> LayoutChoice | None:
        task, target = self._task, self._target(layout)
        assert task
        if layout != trial.layout and not all(one.is_harmless for one in task.check(trial.params, target)[1]):
            return None
        choices = (
            LayoutChoice(layout, changes) for changes in ({}, *task.smaller_passes(trial.params, target))
        )
        room = min(self._usable * self._placement.share(layout.ranks), self._too_big - 1)
        return next((choice for choice in choices if self.estimate(trial, choice) <= room), None)
