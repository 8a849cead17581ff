"""What flushing and checksums add to the real finetune. It needs strace.

Two runs differ by more than 2% anyway. So this times the flushes inside one run, and not two whole runs.
"""

import json
import re
import time
from pathlib import Path

from sweeps import Results
from sweeps.core.durability import checksums

from . import finetune, measurements
from .measurements import measured
from .programs import SWEEP, timed
from .race import CORES

_STRACE = ["strace", "-f", "--seccomp-bpf", "-c", "-w", "-e", "trace=fsync,fdatasync", "-o", "calls"]


def _count_saves(journal: Path) -> int:
    statuses = (
        json.loads(line).get("user_attr", {}).get("status") for line in journal.read_text().splitlines()
    )
    return len({(one["id"], one["checkpoint"]["step"]) for one in statuses if one and one["checkpoint"]})


def _measure() -> dict[str, float]:
    race = finetune.race()
    with race.folder(0, race.task_keys(0)) as folder:
        seconds = timed([*_STRACE, *SWEEP, "run", "sweep.yaml", "--dir", "out"], folder)
        flushing = re.search(r"100.00 +([\d.]+) .* total", (folder / "calls").read_text())
        results = Results.load(folder / "out")
        assert flushing and results.best
        began = time.perf_counter()
        checksums(results.best.dir / "checkpoints")
        one_pass = time.perf_counter() - began
        saves = _count_saves(folder / "out/study.journal")
        resumes = sum(len(trial.details.status.spans) - 1 for trial in results.trials)
    return {
        "seconds": seconds,
        "saves": saves,
        "flushes": float(flushing[1]),
        "checksums": one_pass * (saves + resumes),
    }


def main() -> None:
    if not measurements.has_data("banking77"):
        return
    run = measured("flushing", _measure)
    print(f"The sweep takes {run['seconds']:.0f} s on {CORES} gangs, and saves {run['saves']} checkpoints.")
    for name in ("flushes", "checksums"):
        print(f"Its {name} take {run[name]:.1f} s: {run[name] / run['seconds'] / CORES:.1%} of their time.")
