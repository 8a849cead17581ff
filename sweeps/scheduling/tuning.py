"""Runs jobs as one Ray Tune experiment on the connected cluster."""

import contextlib
import secrets
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.tune import Callback
from ray.tune.callback import CallbackList
from ray.tune.experiment import Trial
from ray.tune.progress_reporter import TrialProgressCallback
from ray.tune.result import DONE, TIMESTEPS_TOTAL, TRAINING_ITERATION
from ray.tune.search import SearchAlgorithm

from ..core.scoring.curve import Report
from ..core.secrets.redaction import redacted
from ..driver.trial_source import Reservation
from ..own.search_spaces import point_name
from . import cluster, ray_internals
from .actor import EVENTS, GangActor, as_result
from .gang_pool import Gang, GangPool
from .scheduler import SweepScheduler
from .tune_job import TuneJob

_NEVER = "1000000000"
_SETTINGS = {
    "TUNE_MAX_PENDING_TRIALS_PG": _NEVER,  # the scheduler names no more trials than there is room for
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "RAY_TRAIN_COUNT_PREEMPTION_AS_FAILURE": "1",  # or Tune would start the trial again by itself
    "RAY_AIR_NEW_OUTPUT": "0",
}


class SweepCallbacks(CallbackList):
    """Passes each report on to the user's callbacks.

    An actor sends them in batches, which may be empty, so that ranks never wait for the driver.
    """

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
        """Copies the loggers' files out of Ray's folder again. Tune did so while some were still writing."""
        super().on_experiment_end(trials=trials, **info)
        for trial in trials if self._callbacks else ():
            if trial.local_path:
                shutil.copytree(
                    trial.local_path, trial.path, ignore_dangling_symlinks=True, dirs_exist_ok=True
                )


class _SilentProgress(TrialProgressCallback):
    """Takes the place of Tune's own, which prints that a trial has completed whatever its verbosity."""

    def on_trial_complete(self, *arguments: Any, **info: Any) -> None:
        pass


class _SweepSearch(SearchAlgorithm):
    """Makes a Tune trial of each new point. Tune's own state is never restored: the journal is."""

    def __init__(self, scheduler: SweepScheduler) -> None:
        self._scheduler = scheduler

    def add_configurations(self, experiments: Any) -> None:
        self._spec = experiments[0].spec

    def next_trial(self) -> Trial | None:
        return self._scheduler.next_trial(self._create)

    def is_finished(self) -> bool:
        return self._scheduler.is_finished

    def _create(self, reserved: Reservation, gang: Gang) -> Trial:
        point = redacted(reserved.point)
        return Trial(
            self._spec["run"],
            config=point,
            evaluated_params=point,
            trial_id=f"{reserved.id}_{secrets.token_hex(3)}",
            trial_name_creator=lambda trial: point_name(trial.config),
            trial_dirname_creator=lambda trial: trial.trial_id,
            storage=self._spec["storage"],
            placement_group_factory=gang,
        )


def run_jobs(
    open_jobs: Callable[[], Sequence[TuneJob]],
    callbacks: Sequence[tune.Callback] = (),
    logs: Path | None = None,
    name: str = "sweep",
    note: Callable[[str], None] | None = None,
) -> None:
    """Runs as many trials at once as fit, until `open_jobs` gives none.

    What callbacks write goes to `logs`.
    """
    with (
        tempfile.TemporaryDirectory(prefix="sweep-tune-") as scratch,
        # Tune copies what loggers have written each time that it saves its state.
        cluster.environment(_SETTINGS | {"TUNE_GLOBAL_CHECKPOINT_S": "auto" if callbacks else _NEVER}),
        contextlib.closing(GangPool(cluster.find_hardware())) as pool,
        ray_internals.surviving_lost_actors(),
    ):
        scheduler = SweepScheduler(open_jobs, pool, note)
        tune.run(
            GangActor,
            name=f"{name}_{time.strftime('%Y-%m-%d_%H-%M-%S')}",
            search_alg=_SweepSearch(scheduler),
            scheduler=scheduler,
            callbacks=[SweepCallbacks(scheduler, callbacks), _SilentProgress()],
            reuse_actors=True,
            storage_path=str(logs) if logs and callbacks else scratch,
            storage_filesystem=LocalFileSystem(),
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks draws even when it is told not to
        )
