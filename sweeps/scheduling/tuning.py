"""Runs jobs as one Ray Tune experiment on the connected cluster."""

import contextlib
import secrets
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pyarrow.fs import LocalFileSystem
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.search import SearchAlgorithm

from ..core.secrets.redaction import redacted
from ..driver.trial_source import Reservation
from ..own.search_spaces import point_name
from . import cluster, ray_internals
from .actor import GangActor
from .callbacks import SweepCallbacks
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
    """As many trials at once as fit, until `open_jobs` gives none. What callbacks write goes to `logs`."""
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
            callbacks=[SweepCallbacks(scheduler, callbacks)],
            reuse_actors=True,
            storage_path=str(logs) if logs and callbacks else scratch,
            storage_filesystem=LocalFileSystem(),
            raise_on_failed_trial=False,
            verbose=0,
            progress_reporter=tune.CLIReporter(),  # the one for notebooks draws even when it is told not to
        )


def run_job(
    job: TuneJob,
    callbacks: Sequence[tune.Callback] = (),
    logs: Path | None = None,
    name: str = "sweep",
    note: Callable[[str], None] | None = None,
) -> None:
    run_jobs(lambda: [] if job.source.is_done else [job], callbacks, logs, name, note)
