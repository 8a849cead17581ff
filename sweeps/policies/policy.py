"""Which trials stop, wait and go on. A sweep and `sweep replay` both drive this code.

Its study lives in memory and is rebuilt from the record at each start. The record also holds trials that an
edit has removed, and those must neither guide the sampler nor set the bar for pruning.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal

import optuna
from optuna.trial import TrialState

from ..core.objective import Objective
from ..core.state import Pruned
from .promotion import CUTS, Out, Promotion
from .pruning import HalvingPruner, make_pruner

GRID_COHORT = 64


class Policy:
    def __init__(
        self,
        prune: Any,
        objective: Objective,
        expected: int,
        cohort: int = GRID_COHORT,
        sampler: optuna.samplers.BaseSampler | None = None,
        name: str = "sweep",
    ) -> None:
        self._objective = objective
        self._pruner = make_pruner(prune)
        self._cuts = CUTS[self._pruner.level] if isinstance(self._pruner, HalvingPruner) else ()
        self.promotion = Promotion(self._cuts, expected, cohort)
        self.study = optuna.create_study(
            direction="maximize" if objective.mode == "max" else "minimize",
            sampler=sampler or optuna.samplers.RandomSampler(0),
            pruner=self._pruner,
            study_name=name,  # Hyperband deals its brackets by this name
        )
        self._trials: dict[str, optuna.Trial] = {}
        self._judged: dict[str, int] = {}
        self._spared: set[str] = set()
        self._pruned: dict[str, tuple[int, float]] = {}
        self._has_completed = False

    @property
    def prunes(self) -> bool:
        return self._pruner is not None

    @property
    def pauses(self) -> bool:
        return bool(self._cuts)

    def __contains__(self, trial: object) -> bool:
        return trial in self._trials

    def enter(self, trial: str, asked: optuna.Trial | None = None) -> None:
        self._trials[trial], self._judged[trial] = asked or self.study.ask(), 0
        self.promotion.enter(trial)

    def observe(self, trial: str, rungs: Mapping[int, float]) -> Pruned | None:
        """Takes in a trial's scores by rung, and returns what the pruner makes of those that are new."""
        asked, verdict = self._trials[trial], None
        for rung, value in rungs.items():
            if rung > self._judged[trial]:
                self._judged[trial] = rung
                asked.report(value, rung)
                if self._pruner and asked.should_prune():
                    bar = self._pruner.bar(rung) if isinstance(self._pruner, HalvingPruner) else None
                    verdict = Pruned(rung, value, None if bar is None else self._objective.cost(bar))
        if trial not in self._spared:
            self.promotion.score(trial, {rung: self._objective.cost(value) for rung, value in rungs.items()})
        return verdict

    def judge(
        self,
        trial: str,
        rungs: Mapping[int, float],
        can_pause: bool,
        may_run: Callable[[str], bool],
        has_new: bool,
    ) -> Pruned | Literal["go", "pause"]:
        """For a trial at a rung. `may_run` and `has_new` say what else its gang could do."""
        is_at_cut = any(cut.rung > self._judged[trial] and cut.rung in rungs for cut in self._cuts)
        stop = self.observe(trial, rungs)
        if trial in self._spared:
            return "go"
        if not self._cuts:
            return stop or "go"
        standing = self.promotion.standing(trial)
        if isinstance(standing, Out):
            return self._reason(standing)
        if standing == "in":
            return "go"
        if not can_pause:
            return stop or "go"
        return "pause" if is_at_cut and self.promotion.should_yield(trial, may_run, has_new) else "go"

    def _reason(self, out: Out) -> Pruned:
        value = self._objective.cost  # its own inverse
        return Pruned(out.rung, value(out.cost), value(out.bar))

    def beaten(self) -> Iterator[tuple[str, Pruned]]:
        """The paused trials that can no longer make their cut."""
        return (
            (trial, self._reason(out)) for trial, out in self.promotion.beaten() if trial not in self._spared
        )

    def spare(self, trial: str) -> None:
        """Lets it run to its end."""
        self._spared.add(trial)

    def end(self, trial: str, state: str, score: float | None) -> None:
        """A diverged trial counts as pruned for the sampler, which so learns to avoid its region."""
        asked = self._trials.pop(trial)
        self.promotion.end(trial, counts=state in ("completed", "pruned"))
        self._has_completed |= state == "completed"
        if state == "completed" and score is not None:
            self.study.tell(asked, score)
        else:
            self.study.tell(
                asked, state=TrialState.PRUNED if state in ("pruned", "diverged") else TrialState.FAIL
            )
        if state == "pruned" and score is not None and self._cuts:
            self._pruned[trial] = -self._judged[trial], self._objective.cost(score)

    def rescue(self) -> str | None:
        """When all the trials that were preferred have come to nothing, the best pruned one, to run anew."""
        if self._has_completed or self._trials or not self._pruned:
            return None
        trial = min(self._pruned, key=self._pruned.__getitem__)
        del self._pruned[trial]
        self.spare(trial)
        return trial
