"""`sweep logs`."""

import shutil
import sys
import time
from pathlib import Path

from ..core.errors import InputError, Problem
from ..core.state import TrialState
from ..results import Results, TrialResult


def print_log(folder: Path, wanted: str | None, rank: int, follow: bool) -> None:
    trial = _choose(Results.load(folder), wanted)
    log = trial.log(rank)
    if not log.exists():
        ranks = len(list(trial.dir.glob("rank-*.log")))
        fix = f"Use a --rank from 0 to {ranks - 1}." if ranks else "It has not started yet."
        raise InputError(Problem(f"trial {trial.id} has no log for rank {rank}", fix))
    print(trial, file=sys.stderr)
    with log.open("rb") as file:
        while True:
            shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()
            if not follow or trial.state != TrialState.RUNNING:
                return
            time.sleep(1)
            trial = _choose(Results.load(folder), trial.id)


def _choose(results: Results, wanted: str | None) -> TrialResult:
    if wanted is None:
        started = [trial for trial in results.trials if trial.log().exists()]
        if not started:
            raise InputError(Problem(f"no trial of {results.dir} has started", "Look again once one has."))
        return started[0]
    return results._find(wanted)
