"""`sweep clean`: finds the weights in the folders of trials that have lost, and deletes them."""

import contextlib
import os
import re
import stat
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..core.durability import write_json
from ..core.state import TrialState
from ..results import Results, TrialResult, settings_in
from ..results.confirmation import confirmed_instead
from ..store.checkpoints import CHECKPOINTS
from ..store.trial_folder import TrialFolder
from .rerun import require_best
from .weights import WEIGHT_SUFFIXES

_MAY_BE_DATA = {".bin", ".npz", ".h5", ".pkl", ".msgpack"}
_SAYS_WEIGHTS = re.compile(r"(?i)model|weight|ckpt|checkpoint|adapter|optim|param|best|last|final")
_SAYS_DATA = re.compile(
    r"(?i)(?<![a-z])(?:pred|logit|result|metric|feature|score|label|history|curve|vocab|tokeni"
    r"|logs?(?![a-z]))|_args"
)


def clean(results: Results, deletes: bool) -> dict[str, Any]:
    """What `sweep clean --json` prints. To delete, it takes the folder's lock. Raises InputError."""
    with results.details.folder.locked(is_brief=True) if deletes else contextlib.nullcontext():
        results = Results.load(results.dir) if deletes else results
        require_best(results)
        found = losers_weights(results)
        for trial, files in found if deletes else ():
            with results.details.folder.writing():
                write_json(TrialFolder(trial.dir).cleaned, {"date": datetime.now(UTC).date().isoformat()})
                for file in files:
                    file.unlink(missing_ok=True)
    trials: list[dict[str, Any]] = [
        {"id": trial.id, "name": trial.name, "bytes": sum(files.values()), "files": list(map(str, files))}
        for trial, files in found
    ]
    return {"is_deleted": deletes, "bytes": sum(one["bytes"] for one in trials), "trials": trials}


def losers_weights(results: Results) -> list[tuple[TrialResult, dict[Path, int]]]:
    """Each trial that has lost and has weights, with the bytes that deleting each file frees."""
    return [(trial, files) for trial in _losers(results) if (files := dict(_weights_in(trial.dir)))]


def _losers(results: Results) -> Iterator[TrialResult]:
    """A setting that may yet win keeps all its trials, and a trial that may go on keeps its own."""
    kept = [
        results.best,
        confirmed_instead(results),
        *results.tied,
        *results.pareto_front,
        *results.could_still_win,
    ]
    ids = {one.id for one in kept if one}
    for setting in settings_in(results) if results.best else ():
        if all(one.is_finished and one.id not in ids for one in setting.trials):
            for trial in setting.trials:
                status = trial.details.status
                may_go_on = trial.state == TrialState.FAILED or status.is_stopped_by_user
                if not (may_go_on or (trial.pruned and status.checkpoint and trial.checkpoint)):
                    yield trial


def _weights_in(folder: Path) -> Iterator[tuple[Path, int]]:
    """No link is followed. The sweep's own checkpoints are left to `checkpoint.keep`."""
    if folder.is_symlink() or folder.parent.is_symlink():
        return
    for parent, inner, names in os.walk(folder):
        if parent == str(folder) and CHECKPOINTS in inner:
            inner.remove(CHECKPOINTS)
        for file in (Path(parent, name) for name in sorted(names)):
            if _is_of_weights(file.relative_to(folder)) and stat.S_ISREG((found := file.lstat()).st_mode):
                yield file, found.st_size * (found.st_nlink == 1)


def _is_of_weights(path: Path) -> bool:
    """Predictions and the like are saved in the same formats, so where those allow it, the name decides."""
    if path.suffix not in WEIGHT_SUFFIXES or _SAYS_DATA.search(path.name):
        return False
    return path.suffix not in _MAY_BE_DATA or bool(_SAYS_WEIGHTS.search(str(path)))
