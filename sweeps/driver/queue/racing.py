"""The race over a sweep's seeds and folds, in the driver: the repeats that wait, and which is to run next."""

from collections import defaultdict
from collections.abc import Iterator

from ...core.scoring.repeats import Dropped, repeat_of
from ...core.state import Pruned
from ...policies.names import RULES, rule_of
from ...policies.race import Race
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial

_FIRST_TO_REPEAT = 3
"""Until the noise is known, only so many of the best settings are repeated. They would be in any case."""


class Racing:
    """Holds each setting's trials beyond its first, and offers those of the settings that can still win."""

    def __init__(self, registry: TrialRegistry) -> None:
        self._registry, self._over = registry, registry.objective.over
        self._race = Race(registry.objective, (rule_of(registry.plan.prune) or RULES["auto"]).least_chance)
        repeats = (repeat_of(one, self._over) for one in registry.plan.repeats.in_order)
        self._places = {repeat: place for place, repeat in enumerate(repeats)}
        self.first = next(iter(self._places))
        self._repeats: dict[str, str] = {}
        self._held: defaultdict[str, list[SweepTrial]] = defaultdict(list)
        self._offered: list[SweepTrial] | None = None

    def repeat_of(self, trial: str) -> str:
        if trial not in self._repeats:
            self._repeats[trial] = repeat_of(self._registry.trials[trial].point, self._over)
        return self._repeats[trial]

    def _place(self, trial: SweepTrial) -> int:
        return self._places.get(self.repeat_of(trial.id), len(self._places))

    def _setting(self, trial: SweepTrial) -> str:
        return self._registry.repeats_of(trial)[0].id

    def _trials(self, setting: str) -> list[SweepTrial]:
        return self._registry.repeats_of(self._registry.trials[setting])

    def take_all(self) -> None:
        """Takes in the trials as a run finds them."""
        for setting in dict.fromkeys(map(self._setting, self._registry.trials.values())):
            self.update(self._registry.trials[setting])

    def update(self, trial: SweepTrial) -> None:
        """Takes in a trial that is new, that has ended, or that is to run again."""
        statuses = {self.repeat_of(one.id): one.status for one in self._registry.repeats_of(trial)}
        self._race.update(self._setting(trial), statuses)
        self._offered = None

    def hold(self, trial: SweepTrial) -> bool:
        """Keeps a trial that has not begun, unless its setting starts with it. Returns whether it did."""
        own = self._registry.repeats_of(trial)
        if trial.is_spared or (
            trial is min(own, key=self._place) and not any(one.status.is_final for one in own)
        ):
            return False
        held = self._held[self._setting(trial)]
        held[:] = sorted({*held, trial}, key=self._place)
        self._offered = None
        return True

    def release(self, trial: SweepTrial) -> None:
        """Notes that a trial has begun."""
        if trial in (held := self._held[self._setting(trial)]):
            held.remove(trial)
        self._offered = None

    @property
    def held(self) -> Iterator[SweepTrial]:
        return (trial for own in self._held.values() for trial in own)

    @property
    def offered(self) -> list[SweepTrial]:
        """The held trials of the settings that have begun and can still win, in the order to run them.

        Settings take turns, the likeliest first. Those that have no score yet come last.
        """
        if self._offered is None:
            standings, turns = self._race.standings, []
            for place, setting in enumerate(standings.contenders):
                if (held := self._held.get(setting)) and self._registry.has_begun(held[0]):
                    group = 0 if standings.knows_noise else place // _FIRST_TO_REPEAT
                    is_untried, done = setting in standings.untried, len(self._trials(setting)) - len(held)
                    turns += [((is_untried, group, turn, place), one) for turn, one in enumerate(held, done)]
            self._offered = [trial for _, trial in sorted(turns, key=lambda pair: pair[0])]
        return self._offered

    def has_score(self, trial: SweepTrial) -> bool:
        """Whether its setting has one."""
        return self._setting(trial) not in self._race.standings.untried

    def why_dropped(self, trial: SweepTrial) -> Dropped | None:
        """The evidence, if its setting is dropped and lacks a repeat."""
        why, own = self._race.standings.dropped.get(self._setting(trial)), self._registry.repeats_of(trial)
        return why if why and any(map(_is_left_out, own)) else None

    @property
    def dropped(self) -> dict[str, Dropped]:
        settings = map(self._registry.trials.__getitem__, self._race.standings.dropped)
        return {one.id: why for one in settings if (why := self.why_dropped(one))}

    def allows_pruning(self, trial: str, why: Pruned) -> bool:
        """A setting's first trial is pruned like any other. A later one only if that drops the setting."""
        own = self._registry.trials[trial]
        is_first = not any(one.status.is_final for one in self._registry.repeats_of(own))
        if is_first and own is min(self._registry.repeats_of(own), key=self._place):
            return True
        return self._race.would_drop(self._setting(own), self.repeat_of(trial), own.status, why)

    def rescue(self) -> str | None:
        """A pruned trial whose setting has run all its other repeats and can still win.

        It comes last, since a new repeat tells more than the end of a curve.
        """
        for setting in self._race.standings.contenders:
            own = self._trials(setting)
            if all(one.status.is_final for one in own) and (
                pruned := [one for one in own if one.status.pruned]
            ):
                return pruned[0].id
        return None


def _is_left_out(trial: SweepTrial) -> bool:
    return bool(trial.status.pruned) or not (trial.status.is_final or trial.is_spared)
