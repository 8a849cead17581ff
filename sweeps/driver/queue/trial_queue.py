"""The trials that wait for a gang, and which of them a free gang takes."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from ...core.errors import counted
from ...core.hardware import Shape
from ...core.rungs import RungScores
from ...core.scoring.repeats import Dropped, mean_status
from ...core.state import Pruned, Status
from ...policies.base import Action, Policy
from ..auto_layout import AutoLayout
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial
from .sampler import TrialSampler
from .shared_prefix import SharedPrefix
from .stopping import Stop, has_stopping_rule, stop_of

if TYPE_CHECKING:
    from .racing import Racing


class TrialQueue:
    """Holds new trials by the shape of gang that they need, and those that have begun and are to go on.

    With `racing`, only a setting's first trial counts as new, and the race offers the others.
    A run that `only_finishes` the `missing` trials draws no others, and heeds no stopping rule.
    """

    def __init__(
        self,
        registry: TrialRegistry,
        missing: Sequence[SweepTrial],
        make_policy: Callable[[], Policy],
        sampler: TrialSampler | None,
        racing: "Racing | None",
        auto_layout: AutoLayout,
        only_finishes: bool,
        note: Callable[[str], None],
    ) -> None:
        self._registry, self.missing, self._sampler = registry, missing, sampler
        self._make_policy, self.policy = make_policy, make_policy()
        self.lessons = {lesson: None for one in registry.trials.values() for lesson in one.status.lessons}
        """What trials have shown of their script's log."""
        self.auto_layout, self._placement, self._note = auto_layout, registry.plan.placement, note
        self._racing, self._only_finishes = racing, only_finishes
        self.prefixes = SharedPrefix(registry.objective.at == "last", self.why_dropped)
        self.begun: dict[str, SweepTrial] = {}
        self._new: defaultdict[Shape, deque[SweepTrial]] = defaultdict(deque)
        self._to_sample = 0 if only_finishes else registry.to_sample
        self._may_stop = has_stopping_rule(registry.plan.settings.search) and not only_finishes
        self._stop: Stop | None = None
        self.urgent: SweepTrial | None = None
        """It goes before all others, since the budget has only just enough left for it."""
        self.runs_only_urgent = False
        """The others wait until it has ended, even while gangs are free."""
        self.spares_all = False
        for trial in registry.trials.values():
            if trial.status.too_big:
                auto_layout.note_too_big(trial.status.too_big)
            if trial.status.is_final:
                self._enter(trial)
                self._end_in_policy(trial)
        for trial in missing:
            self._add(trial)
        self._tell_sampler()
        self._apply_stopping_rule()
        if sampler and self.to_sample and sampler.is_used_up(registry.trials):
            self._end_sampling()
        self.record_dropped()

    def _add(self, trial: SweepTrial) -> None:
        self.prefixes.add(trial)
        if trial.status.checkpoint:
            self.put_back(trial)
        elif trial.is_added:
            self._choose_layout(trial)
            self.put_back(trial)
        elif self._racing and self._racing.hold(trial):
            self._choose_layout(trial)
        else:
            self._add_new(trial)

    def take_added(self, trial: SweepTrial, is_new: bool) -> None:
        """Queues a trial that `sweep add` names while the sweep runs. It goes first, and is not pruned."""
        if self._racing:
            self._racing.update(trial)
        if trial.status.is_final:
            if is_new:
                self._enter(trial)
                self.end(trial)
        elif trial.id in self.policy:
            self.policy.spare(trial.id)
        else:
            self._add(trial)

    def _choose_layout(self, trial: SweepTrial) -> None:
        """When no layout fits by the estimate, the trial still gets its chance."""
        trial.choice = self.auto_layout.choose(trial.planned) or trial.choice

    def _add_new(self, trial: SweepTrial) -> None:
        self._choose_layout(trial)
        self._new[self.shape(trial)].append(trial)

    def choose_layouts_again(self) -> None:
        """Chooses the new trials' layouts again, after something was learnt about layouts or memory."""
        trials = [trial for queue in self._new.values() for trial in queue]
        self._new.clear()
        for trial in trials:
            self._add_new(trial)
        for trial in self._racing.held if self._racing else ():
            self._choose_layout(trial)

    def shape(self, trial: SweepTrial) -> Shape:
        return self._placement.shape(trial.choice.layout)

    def _enter(self, trial: SweepTrial) -> None:
        """Makes a trial known to the policy, with the rungs that it has passed."""
        if trial.id not in self.policy:
            asked = self._sampler.enter(trial.planned) if self._sampler else None
            self.policy.enter(trial.id, asked, trial.prepared.rate.peak)
            if self._racing:
                self._racing.release(trial)
        if trial.is_spared or self.spares_all:
            self.policy.spare(trial.id)
        if not self.is_misread(trial):
            self.policy.observe(trial.id, trial.status)

    def _end_in_policy(self, trial: SweepTrial) -> None:
        """A misread trial is no longer pruned, or is about to run again."""
        self.policy.end(trial.id, Status() if self.is_misread(trial) else trial.status)

    def is_misread(self, trial: SweepTrial) -> bool:
        """Whether its log was read without a lesson that its rungs depend on."""
        objective, own = self._registry.objective, trial.status.lessons
        return any(one.bears_on(objective) and one not in own for one in self.lessons)

    def judge_anew(self) -> None:
        """Has a new policy take over, which knows nothing of the trials' misread rungs."""
        trials, earlier = self._registry.trials.values(), self.policy
        self.policy = self._make_policy()
        for trial in (one for one in trials if one.status.is_final or one.id in earlier):
            self.policy.enter(trial.id, rate=trial.prepared.rate.peak)
            self._enter(trial)
            if trial.status.is_final:
                self._end_in_policy(trial)

    def spare_all(self) -> None:
        """Keeps all trials from being pruned from now on."""
        self.spares_all = True
        for trial_id in self._registry.trials:
            self.policy.spare(trial_id)

    def put_back(self, trial: SweepTrial) -> None:
        """Queues a trial that has begun, and is to go on."""
        if trial.id not in self.policy:
            for queue in (queue for queue in self._new.values() if trial in queue):
                queue.remove(trial)
            if self._racing:
                self._racing.update(trial)
        self._enter(trial)
        self.begun[trial.id] = trial

    def end(self, trial: SweepTrial) -> None:
        """Removes a trial that was put back and has ended, and tells the policy and the sampler."""
        if trial is self.urgent:
            self.urgent, self.runs_only_urgent = None, False
        self.begun.pop(trial.id, None)
        self._end_in_policy(trial)
        if self._racing:
            self._racing.update(trial)
        self._tell_sampler()
        self._apply_stopping_rule()

    def _tell_sampler(self) -> None:
        if self._sampler:
            self._sampler.learn(self._outcome_of)

    def _outcome_of(self, repeats: list[str]) -> Status | None:
        """The mean of these trials, once they have all ended or their setting is dropped."""
        trials = [self._registry.trials[one] for one in repeats if one in self._registry.trials]
        statuses, dropped = [one.status for one in trials], self.why_dropped(trials[0]) if trials else None
        have_ended = all(one.is_final and not (self._racing and one.pruned) for one in statuses)
        return mean_status(statuses, dropped) if trials and (dropped or have_ended) else None

    def why_dropped(self, trial: SweepTrial) -> Dropped | None:
        """The evidence, if the race has dropped its setting for now."""
        return self._racing.why_dropped(trial) if self._racing else None

    def record_dropped(self) -> None:
        """Has the manifest show the dropped settings. A run that only finishes some brings no other back."""
        if self._racing:
            earlier = self._registry.manifest.dropped if self._only_finishes else {}
            self._registry.record_dropped(earlier | self._racing.dropped)

    def rescue(self) -> str | None:
        """A pruned trial that is to run to its end after all."""
        if not self._racing:
            return None if self.has_work else self.policy.rescue()
        is_over = self._only_finishes or (self._stop and self._stop.holds_paused)
        return (
            None
            if is_over or self._offered or (self._is_breadth_first and self.has_work)
            else self._racing.rescue()
        )

    @property
    def _is_breadth_first(self) -> bool:
        """Whether all settings start before any is repeated. Samplers and stopping rules need means."""
        return not (self._sampler or self._may_stop)

    @property
    def _offered(self) -> Collection[SweepTrial]:
        """The further repeats that are to run."""
        return self._unheld(self._racing.offered) if self._racing else ()

    def _apply_stopping_rule(self) -> None:
        if not self._may_stop:
            return
        registry, before = self._registry, self._stop
        search, trials = registry.plan.settings.search, list(registry.trials.values())
        self._stop = stop = stop_of(search, registry.objective, trials, registry.journal.order)
        waiting = (*self.begun.values(), *(trial for queue in self._new.values() for trial in queue))
        waiting += tuple(self._racing.offered if self._racing else ())
        if stop and (self._to_sample > self.to_sample or any(map(self._is_held, waiting))):
            self._note(stop.reason)
            registry.end_search(stop.reason)
        elif before and registry.manifest.ended == before.reason:
            registry.end_search(None)

    def _is_held(self, trial: SweepTrial) -> bool:
        """Whether the end of the search keeps it from running."""
        if not self._stop or trial.is_spared or trial is self.urgent:
            return False
        return self._stop.holds_paused if self._registry.has_begun(trial) else not trial.is_wanted

    @property
    def to_sample(self) -> int:
        starts = len(self._sampler.starts) * self._registry.plan.repeats.count if self._sampler else 0
        return min(starts, self._to_sample) if self._stop else self._to_sample

    def _unheld(self, trials: Collection[SweepTrial]) -> Collection[SweepTrial]:
        return [one for one in trials if not self._is_held(one)] if self._stop else trials

    def _waiting(self, shape: Shape) -> Collection[SweepTrial]:
        """The new trials that are to run."""
        return self._unheld(self._new.get(shape, ()))

    def hurry(self, trial: SweepTrial, is_spared: bool) -> None:
        """Makes it the urgent trial. If it `is_spared`, it is not pruned for as long as it stays that."""
        if self.urgent:
            self.policy.spare(self.urgent.id, self.urgent.is_spared or self.spares_all)
        self.urgent = trial
        self.policy.spare(trial.id, is_spared or trial.is_spared or self.spares_all)

    @property
    def has_work(self) -> bool:
        has_new = self.to_sample or any(map(self._waiting, self._new))
        return bool(has_new or self._unheld(self.begun.values()) or self._offered)

    def demand(self) -> Mapping[Shape, int]:
        """How many trials wait for each shape of gang. Raises InputError, as `take` does."""
        if self._sampler and self._sampled_shape is None and not any(map(self._waiting, self._new)):
            self._sample()  # the shape is part of the point, so the point cannot wait for the gang
        wanted = Counter(map(self.shape, self._unheld(self.begun.values())))
        wanted.update(map(self.shape, self._offered))
        wanted.update({shape: len(queue) for shape in self._new if (queue := self._waiting(shape))})
        if self.to_sample and (shape := self._sampled_shape):
            wanted[shape] += self.to_sample
        return wanted

    @property
    def _sampled_shape(self) -> Shape | None:
        """That of the trials which are still to be sampled, unless the layout is part of the point."""
        plan = self._registry.plan
        if not self._sampler or plan.resolver.searches_layouts:
            return None
        return self._placement.shape((self.auto_layout.choose(plan.example) or plan.example).layout)

    def _may_run(self, trial: SweepTrial, shape: Shape) -> bool:
        return self.shape(trial) == shape and not (self._is_held(trial) or self.prefixes.must_wait(trial))

    def _runnable(self, shape: Shape) -> Iterator[str]:
        return (trial.id for trial in self.begun.values() if self._may_run(trial, shape))

    def _urgent_waits_for(self, shape: Shape) -> SweepTrial | None:
        urgent = self.urgent
        return urgent if urgent and urgent.id in self.begun and self._may_run(urgent, shape) else None

    def _next_new(self, shape: Shape) -> SweepTrial | None:
        return next((trial for trial in self._waiting(shape) if not self.prefixes.must_wait(trial)), None)

    def _has_new(self, shape: Shape) -> bool:
        can_sample = self.to_sample and self._sampled_shape in (shape, None)
        others_wait = any(self._waiting(other) for other in self._new if other != shape)
        return bool(self._next_new(shape) or (can_sample and not others_wait))

    def take(self, shape: Shape) -> SweepTrial | None:
        """The next trial for a free gang. Raises InputError when a sampled point's data or model is bad."""
        if urgent := self._urgent_waits_for(shape):
            return self.begun.pop(urgent.id)
        if self.runs_only_urgent:
            return None
        if added := next(
            (one for one in self.begun.values() if one.is_added and self._may_run(one, shape)), None
        ):
            return self.begun.pop(added.id)
        repeat = next((one for one in self._offered if self._may_run(one, shape)), None)
        goes_first = repeat and self._racing and self._racing.has_score(repeat) and not self._is_breadth_first
        if not goes_first and (trial := self._take_paused_or_new(shape)):
            return trial
        if repeat:
            self._enter(repeat)
        return repeat

    def _take_paused_or_new(self, shape: Shape) -> SweepTrial | None:
        has_new = self._has_new(shape)
        if chosen := self.policy.choose(self._runnable(shape), has_new):
            return self.begun.pop(chosen)
        if has_new and not self._next_new(shape):
            self._sample()
        if trial := self._next_new(shape):
            self._new[shape].remove(trial)
            self._enter(trial)
        return trial

    def judge(self, trial: SweepTrial, scores: RungScores, can_pause: bool) -> Pruned | Action:
        """Whether a running trial that has reached a rung is pruned, pauses or goes on."""
        if self.is_misread(trial):
            return Action.CONTINUE
        shape = self.shape(trial)
        verdict = self.policy.judge(trial.id, scores, can_pause, self._runnable(shape), self._has_new(shape))
        is_in_the_way = can_pause and self._urgent_waits_for(shape)
        return Action.PAUSE if verdict is Action.CONTINUE and is_in_the_way else verdict

    def _sample(self) -> None:
        if not (self._sampler and self.to_sample):
            return
        if planned := self._sampler.sample(self._registry.trials):
            trials = self._registry.add_repeats(planned)
            if self._racing:
                self._racing.update(trials[0])
            for trial in trials:
                trial.is_wanted = True
                self._add(trial)
            self._to_sample = min(self._to_sample - len(trials), self._registry.to_sample)
        else:
            self._end_sampling()

    def _end_sampling(self) -> None:
        told = f"The space has no more points to try; {counted(self.to_sample, 'trial')} left out."
        self._to_sample = 0
        self.policy.expect_no_more()
        self._note(told)
        self._registry.end_search(told)
