"""A pruning policy around any Optuna pruner. A sweep and `sweep replay` both drive this code.

Its study lives in memory and is rebuilt from the journal at each start. The journal also holds trials that an
edit has removed, and those must not prune others.
"""

import enum
from collections.abc import Iterable, Iterator, Mapping

import optuna
from optuna.pruners import BasePruner, NopPruner
from optuna.samplers import RandomSampler
from optuna.trial import TrialState as OptunaState

from ..core.evaluations import EvaluationPlan
from ..core.rungs import Rungs, RungScores
from ..core.scoring.objective import Objective, is_feasible
from ..core.state import Pruned, Status, TrialState
from .costs import Costs
from .rivals import Rivals


class Action(enum.Enum):
    """What a trial that is not pruned does at a rung."""

    CONTINUE = enum.auto()
    PAUSE = enum.auto()


class Policy:
    """Decides which trials are pruned, and which runs next.

    This one stops a trial when its Optuna pruner says so, and never pauses one. Trials are known by their
    ids.
    """

    pauses = False

    def __init__(self, pruner: BasePruner | None, objective: Objective, name: str) -> None:
        self.prunes, self._objective = pruner is not None, objective
        self.study = optuna.create_study(
            direction="maximize" if objective.mode == "max" else "minimize",
            sampler=RandomSampler(0),
            pruner=pruner or NopPruner(),
            study_name=name,  # Hyperband deals its brackets by this name
        )
        self._unfinished: dict[str, optuna.Trial] = {}
        self._rungs: dict[str, dict[int, float]] = {}
        self._spared: set[str] = set()
        self._rivals = Rivals(objective)
        self._rows: int | None = None
        """Once it is set: the size of the sample that trials are compared on, or 0 for the whole set."""

    def __contains__(self, trial: object) -> bool:
        return trial in self._unfinished

    def enter(self, trial: str, asked: optuna.Trial | None = None, rate: float | None = None) -> None:
        """Makes a trial known.

        `asked` is the sampler's trial, whose parameters a pruner may read, and `rate` its learning rate.
        """
        if asked:
            self.study.enqueue_trial(asked.params)
        self._unfinished[trial] = self.study.ask(asked.distributions if asked else None)
        self._rungs[trial] = {}

    def evaluations(self, costs: Costs) -> EvaluationPlan:
        """Where trials are to be evaluated, and on what. The rows never change, once any score is in."""
        if self.prunes and not self.pauses:  # Optuna's pruners know nothing of a sample's error
            return EvaluationPlan(rows=self._rows or 0)
        if self._rows is None:
            self._rows = costs.sample_rows(self._objective)
        return costs.evaluations(self._rows, self._prunable_share)

    @property
    def _prunable_share(self) -> float:
        return 0

    def pausing_pays(self, costs: Costs) -> bool:
        return self.pauses and costs.pausing_pays

    def _comparable(self, scores: RungScores) -> Rungs:
        """A trial that was scored on other rows than the rest is not held against them."""
        if self._rows is None and scores.rungs:
            self._rows = scores.sample_rows
        return scores.rungs if scores.sample_rows == self._rows else {}

    def _report(self, trial: str, rungs: Rungs) -> Iterator[int]:
        """Tells the study of each new rung in turn."""
        for rung in sorted(rungs.keys() - self._rungs[trial].keys()):
            self._rungs[trial][rung] = rungs[rung]
            self._unfinished[trial].report(rungs[rung], rung)
            yield rung

    def observe(self, trial: str, scores: RungScores) -> Pruned | None:
        """Takes in a trial's scores, and returns the pruner's verdict on them."""
        rungs = self._comparable(scores)
        pruned_at = [rung for rung in self._report(trial, rungs) if self._unfinished[trial].should_prune()]
        if not self._objective.is_score_alone:
            pruned_at = [rung for rung in pruned_at if self._rivals.dominating(scores, rung)]
        if not pruned_at or trial in self._spared:
            return None
        return Pruned(pruned_at[-1], rungs[pruned_at[-1]], None)

    def judge(
        self, trial: str, scores: RungScores, can_pause: bool, waiting: Iterable[str], has_new: bool
    ) -> Pruned | Action:
        """The verdict on a trial at a rung.

        Its gang could also run one that is `waiting`, or a new one if `has_new`.
        """
        return self.observe(trial, scores) or Action.CONTINUE

    def choose(self, waiting: Iterable[str], has_new: bool) -> str | None:
        """The waiting trial that a free gang should take. None means a new one, if there is one."""
        return next(iter(waiting), None)

    def beaten(self, waiting: Iterable[str]) -> dict[str, Pruned]:
        """Those of the waiting trials that other trials' scores have pruned."""
        return {}

    def spare(self, trial: str, is_spared: bool = True) -> None:
        """Has a trial go on whatever the pruner says."""
        (self._spared.add if is_spared else self._spared.discard)(trial)

    def expect_no_more(self) -> None:
        """Notes that no further trial will enter, though more were planned."""

    def _can_win(self, status: Status) -> bool:
        return status.state is TrialState.COMPLETED and is_feasible(self._objective, status.metrics)

    def end(self, trial: str, status: Status) -> None:
        """Takes in a trial's final state.

        To the study, one that breaks a requirement has failed, and sets no bar.
        """
        asked = self._unfinished.pop(trial)
        if self._can_win(status) and status.score is not None:
            if not self._objective.is_score_alone and self._comparable(status):
                self._rivals.add(status)
            self.study.tell(asked, status.score)
        elif status.pruned:
            self.study.tell(asked, state=OptunaState.PRUNED)
        else:
            self.study.tell(asked, state=OptunaState.FAIL)

    def review(self, trials: Mapping[str, Status], rates: Mapping[str, float | None]) -> dict[str, Pruned]:
        """The stored trials that a new policy would prune, given the scores of them all."""
        verdicts = {}
        for trial, status in sorted(
            trials.items(), key=lambda item: item[1].state is not TrialState.COMPLETED
        ):
            if status.pruned or status.state in (TrialState.COMPLETED, TrialState.PAUSED):
                self.enter(trial, rate=rates[trial])
                verdicts[trial] = self.observe(trial, status)
                if status.state is TrialState.COMPLETED:
                    self.end(trial, status)
        return {trial: verdict for trial, verdict in verdicts.items() if verdict}

    def note_lost_rivals(self) -> None:
        """Notes that some trials which may have pruned others no longer count."""

    def rescue(self) -> str | None:
        """A pruned trial that is to run to its end after all, once all have ended."""
        return None
