"""`Trainer.hyperparameter_search` with Optuna's default pruner, in a process on each core over one study.

The Trainer gives the pruner its step count, so it evaluates once an epoch, where most trials' steps agree.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage

_STUDY = "finetune"
_NAMES = ("learning_rate", "per_device_train_batch_size", "num_train_epochs")


def _storage() -> JournalStorage:
    return JournalStorage(JournalFileBackend("study.log"))


class _Queued(optuna.samplers.RandomSampler):
    """Stops a process when no point is waiting. With `GridSampler`, two may both run the last point."""

    def after_trial(self, study: optuna.Study, *_: Any, **__: Any) -> None:
        if not study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.WAITING]):
            study.stop()


def _search(points: list[list[Any]]) -> None:
    from .script import make_trainer

    axes = {name: sorted(set(values)) for name, values in zip(_NAMES, zip(*points, strict=True), strict=True)}
    make_trainer(Path(), eval_strategy="epoch").hyperparameter_search(
        hp_space=lambda trial: {name: trial.suggest_categorical(name, axis) for name, axis in axes.items()},
        compute_objective=lambda metrics: metrics["eval_accuracy"],
        n_trials=len(points),
        direction="maximize",
        backend="optuna",
        sampler=_Queued(),
        storage=_storage(),
        study_name=_STUDY,
        load_if_exists=True,
    )


def _start(points: list[list[Any]], cores: int) -> None:
    study = optuna.create_study(storage=_storage(), study_name=_STUDY, direction="maximize")
    for point in points:
        study.enqueue_trial(dict(zip(_NAMES, point, strict=True)))
    workers = [subprocess.Popen([sys.executable, "-m", __spec__.name, "--worker"]) for _ in range(cores)]
    sys.exit(max(abs(worker.wait()) for worker in workers))


if __name__ == "__main__":
    setup = json.loads(Path("setup.json").read_bytes())
    if "--worker" in sys.argv:
        _search(setup["points"])
    else:
        _start(setup["points"], setup["cores"])
