"""Stands between Ray Tune and the user's callbacks, so that they get one result for each report."""

import shutil
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ray.tune import Callback
from ray.tune.callback import CallbackList
from ray.tune.experiment import Trial
from ray.tune.result import DONE, TIMESTEPS_TOTAL, TRAINING_ITERATION

from ..core.scoring.curve import Report
from .scheduler import SweepScheduler
from .tune_results import EVENTS, as_result


class SweepCallbacks(CallbackList):
    """An actor sends reports in batches, so that ranks never wait for the driver. A batch may be empty."""

    def __init__(self, scheduler: SweepScheduler, callbacks: Sequence[Callback]) -> None:
        super().__init__(list(callbacks))
        self._scheduler = scheduler
        self._reports: Counter[Trial] = Counter()
        """Of each trial that has started and not ended."""
        self._metric_names: set[str] = set()

    def on_trial_start(self, trial: Trial, **info: Any) -> None:
        self._scheduler.on_trial_start(trial)  # a TrialScheduler has no such hook
        self._reports[trial] += 0
        super().on_trial_start(trial=trial, **info)

    def on_trial_result(self, trial: Trial, result: dict[str, Any], **info: Any) -> None:
        reports = [event for event in result.pop(EVENTS) if isinstance(event, Report)]
        for report in reports:
            self._metric_names.update(as_result(report.metrics))
        tunes_own = {name: value for name, value in result.items() if name not in self._metric_names}
        for report in reports:
            self._reports[trial] += 1
            own = {
                TRAINING_ITERATION: self._reports[trial],
                TIMESTEPS_TOTAL: report.step,
                DONE: result[DONE] and report is reports[-1],
            }
            super().on_trial_result(trial=trial, result=tunes_own | as_result(report.metrics) | own, **info)
        if not self._callbacks:  # Tune would keep statistics of each, 20 KB a trial, that nothing reads
            for name in tunes_own.keys() - {DONE}:
                del result[name]
        result[TRAINING_ITERATION] = self._reports[trial]

    def on_trial_complete(self, trial: Trial, **info: Any) -> None:
        if trial in self._scheduler.failed:
            self.on_trial_error(trial, **info)
        elif self._reports.pop(trial, None) is not None:
            super().on_trial_complete(trial=trial, **info)

    def on_trial_error(self, trial: Trial, **info: Any) -> None:
        if self._reports.pop(trial, None) is not None:  # a logger cannot end what it has not begun
            super().on_trial_error(trial=trial, **info)

    def on_experiment_end(self, trials: list[Trial], **info: Any) -> None:
        """Tune copies the loggers' files out of Ray's folder before this, while some are still writing."""
        super().on_experiment_end(trials=trials, **info)
        for trial in trials if self._callbacks else ():
            if trial.local_path:
                shutil.copytree(
                    trial.local_path, trial.path, ignore_dangling_symlinks=True, dirs_exist_ok=True
                )
