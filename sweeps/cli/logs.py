"""`sweep logs`."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError, Problem
from ..core.secrets.redaction import Redactor, encoded, without
from ..core.state import TrialState
from ..decision.trial_secrets import redactor_of
from ..results import Results, TrialResult
from ..store.secrets.record import read_fingerprints
from ..store.trial_folder import TrialFolder

_BLOCK = 2**20


def print_log(folder: Path, wanted: str | None, rank: int, follow: bool) -> None:
    """Prints a rank's log without its secrets."""
    results = Results.load(folder)
    trial = _choose(results, wanted)
    log = trial.log(rank)
    if not log.exists():
        ranks = len(list(trial.dir.glob("rank-*.log")))
        fix = f"Use a --rank from 0 to {ranks - 1}." if ranks else "It has not started yet."
        raise InputError(Problem(f"trial {trial.id} has no log for rank {rank}", fix))
    redact = redactor_of(results, trial)
    print(redact(str(trial)), file=sys.stderr)
    for text, places in redact.stream(_blocks(folder, trial, log, follow, redact)):
        sys.stdout.buffer.write(encoded(without(text, places)))
        sys.stdout.flush()


def _blocks(folder: Path, trial: TrialResult, log: Path, follow: bool, redact: Redactor) -> Iterator[bytes]:
    """The last word of a running trial is held back, since it may be the start of a secret."""
    word = b""
    with log.open("rb") as file:
        while True:
            while block := file.read(_BLOCK):
                redact.expect(read_fingerprints(TrialFolder(trial.dir)) or ())  # a new attempt may add some
                block = word + block
                cut = max(len(block) - _BLOCK, *(block.rfind(gap) + 1 for gap in b" \r\n"))
                yield block[:cut]
                word = block[cut:]
            if trial.state != TrialState.RUNNING:
                yield word
            if not follow or trial.state != TrialState.RUNNING:
                return
            time.sleep(1)
            trial = _choose(Results.load(folder), trial.id)


def _choose(results: Results, wanted: str | None) -> TrialResult:
    if wanted is not None:
        return results.find(wanted)
    if started := [trial for trial in results.trials if trial.log().exists()]:
        return started[0]
    raise InputError(Problem(f"no trial of {results.dir} has started", "Look again once one has."))
