"""Which trial a free gang takes, and what becomes of one at a rung."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence

from ..core.hardware import Shape
from ..core.ranking import likely_winner
from ..core.state import Pruned
from ..policies.base import Action
from .auto_layout import AutoLayout
from .registry import SweepTrial, TrialRegistry
from .sampler import Search
from .shared_prefix import SharedPrefix


class TrialQueue:
    def __init__(
        self,
        registry: TrialRegistry,
        missing: Sequence[SweepTrial],
        auto_layout: AutoLayout,
        note: Callable[[str], None],
    ) -> None:
        self._registry, self._plan, self._auto_layout, self._note = registry, registry.plan, auto_layout, note
        self._search = Search(
            registry.plan, len(registry.record.trials), len(registry.members) + registry.to_sample
        )
        self.policy = self._search.policy
        self.families = SharedPrefix(registry.plan.objective.at == "last")
        self._waiting: dict[str, None] = {}
        self._new: defaultdict[Shape, deque[SweepTrial]] = defaultdict(deque)
        self._to_sample = registry.to_sample
        self._finisher: str | None = None
        for member in registry.members.values():
            if member.status.too_big:
                auto_layout.note_too_big(member.status.too_big)
            if member.status.is_final:
                self._enter(member)
                self.end(member)
        for member in missing:
            self._add(member)

    def _add(self, member: SweepTrial) -> None:
        self.families.add(member)
        if member.status.checkpoint:
            self.put_back(member)
        else:
            self._new[self._fitted(member)].append(member)

    def _fitted(self, member: SweepTrial) -> Shape:
        """When nothing fits by the estimate, the trial still gets its chance."""
        member.fit = self._auto_layout.choose(member.trial) or member.fit
        return self._shape(member)

    def refit(self) -> None:
        """After something was learnt about layouts or memory."""
        members = [member for queue in self._new.values() for member in queue]
        self._new.clear()
        for member in members:
            self._new[self._fitted(member)].append(member)

    def _shape(self, member: SweepTrial) -> Shape:
        return self._plan.shape(member.fit.layout)

    def _enter(self, member: SweepTrial) -> None:
        self._search.enter(member.trial, member.status.rungs)

    def put_back(self, member: SweepTrial) -> None:
        """For a trial that has begun, and is to go on."""
        if member.trial.id not in self.policy:
            for queue in (queue for queue in self._new.values() if member in queue):
                queue.remove(member)
        self._enter(member)
        self._waiting[member.trial.id] = None

    def end(self, member: SweepTrial) -> None:
        if member.trial.id == self._finisher:
            self._finisher = None
        self._waiting.pop(member.trial.id, None)
        self.policy.end(member.trial.id, member.status)

    def beaten(self) -> dict[str, Pruned]:
        return self.policy.beaten(self._waiting)

    @property
    def has_work(self) -> bool:
        return bool(self._waiting or self._to_sample or any(self._new.values()))

    def demand(self) -> Mapping[Shape, int]:
        if self._plan.resolver.searches_layouts and not any(self._new.values()):
            self._sample()  # the shape is part of the point, so the point cannot wait for the gang
        wanted = Counter(self._shape(self._registry.members[trial]) for trial in self._waiting)
        wanted.update({shape: len(queue) for shape, queue in self._new.items() if queue})
        if self._to_sample and not self._plan.resolver.searches_layouts:
            wanted[self._sampled_shape] += self._to_sample
        return wanted

    @property
    def _sampled_shape(self) -> Shape:
        fit = self._auto_layout.choose(self._plan.example)
        return self._plan.shape(fit.layout if fit else self._plan.example.layout)

    def _may_run(self, shape: Shape) -> Callable[[str], bool]:
        def may_run(trial: str) -> bool:
            member = self._registry.members[trial]
            return self._shape(member) == shape and not self.families.must_wait(member)

        return may_run

    def _next_new(self, shape: Shape) -> SweepTrial | None:
        return next((member for member in self._new[shape] if not self.families.must_wait(member)), None)

    def _has_new(self, shape: Shape) -> bool:
        if self._finisher:
            return False
        can_sample = self._to_sample and (
            self._plan.resolver.searches_layouts or shape == self._sampled_shape
        )
        return bool(
            self._next_new(shape)
            or (can_sample and len(self._new[shape]) == sum(map(len, self._new.values())))
        )

    def take(self, shape: Shape) -> SweepTrial | None:
        may_run, has_new = self._may_run(shape), self._has_new(shape)
        is_due = self._finisher in self._waiting and may_run(self._finisher or "")
        if trial := self._finisher if is_due else self.policy.choose(filter(may_run, self._waiting), has_new):
            del self._waiting[trial]
            return self._registry.members[trial]
        if has_new and not self._next_new(shape):
            self._sample()
        if member := self._next_new(shape) if has_new else None:
            self._new[shape].remove(member)
            self._enter(member)
        return member

    def judge(self, member: SweepTrial, rungs: Mapping[int, float], can_pause: bool) -> Pruned | Action:
        shape = self._shape(member)
        may_run = self._may_run(shape)
        verdict = self.policy.judge(
            member.trial.id, rungs, can_pause, filter(may_run, self._waiting), self._has_new(shape)
        )
        is_in_the_way = can_pause and self._finisher in self._waiting and may_run(self._finisher or "")
        return Action.PAUSE if verdict is Action.CONTINUE and is_in_the_way else verdict

    def hurry(self, seconds_left: float) -> None:
        """Only a completed trial can win. So the leader goes first when there is just the time for it."""
        if self._finisher:
            return
        leader = likely_winner(
            {one: trial.status.rungs for one, trial in self._registry.members.items() if one in self.policy},
            self._plan.objective,
        )
        status = self._registry.members[leader].status if leader else None
        if leader and status and status.pace and seconds_left < 1.5 * status.pace * (1 - status.progress) + 2:
            self._finisher = leader
            self.policy.spare(leader)

    def _sample(self) -> None:
        """Raises InputError when the point's data or model turns out to be bad."""
        if not self._to_sample:
            return
        if trial := self._search.sample(self._registry.members):
            self._add(self._registry.enrol(trial))
            self._to_sample -= 1
        else:
            self._note(f"The space has no more points to try; {self._to_sample} trials are left out.")
            self._to_sample = 0
            self.policy.expect_no_more()
