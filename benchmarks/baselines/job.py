"""One point of a grid on one rank: the built-in trainable with no orchestrator around it.

Under torchrun: `job.py JOB [--rungs]`. Without `--rungs` it evaluates only where the recipe asks.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sweeps.core.curve import Report
from sweeps.core.objective import Objective
from sweeps.core.own_packages import built_in_trainables
from sweeps.core.trial import Trial

ENVIRONMENT = {
    "DS_ACCELERATOR": "cpu",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONUNBUFFERED": "1",
}
MARK = "SCORE"


class _AtTenths(Trial):
    def should_evaluate(self, step: int, total: int) -> bool:
        return step * 10 // total != (step - 1) * 10 // total


class _Unpruned(Trial):
    def should_evaluate(self, step: int, total: int) -> bool:
        return step >= total


def read_jobs(folder: Path) -> dict[str, dict[str, Any]]:
    return {path.stem: json.loads(path.read_bytes()) for path in sorted(folder.glob("job-*.json"))}


def torchrun(job: Path, ranks: int) -> list[str]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    return [*launcher, "--nproc-per-node", str(ranks), "-m", __name__, str(job)]


def write_outcome(folder: Path, scores: dict[str, float], rank_seconds: float) -> None:
    """`scores` are those of the jobs that ran to their end."""
    (folder / "outcome.json").write_text(json.dumps({"scores": scores, "rank_seconds": rank_seconds}))


def train(
    job: dict[str, Any], rank: int, at_rungs: bool, scored: Callable[[int, float], None]
) -> list[Report]:
    """Calls `scored` with the tenths of the schedule that are done and the objective, at each evaluation."""
    objective = Objective(**job["objective"])

    reports = []

    def deliver(report: Report, save: object) -> None:
        reports.append(report)
        if objective.metric in report.metrics and report.total:
            scored(report.step * 10 // report.total, report.metrics[objective.metric])

    folder = Path(job["dir"])
    folder.mkdir(exist_ok=True)
    trial = (_AtTenths if at_rungs else _Unpruned)(
        job["id"], job["params"], rank, job["ranks"], folder, None, job["layout"], "cpu", objective, deliver
    )
    built_in_trainables().TASKS[job["task"]].train(trial, job["inputs"])
    return reports


if __name__ == "__main__":
    import os

    own_rank = int(os.environ["RANK"])
    os.environ["LOCAL_SIZE"] = os.environ["LOCAL_WORLD_SIZE"]
    train(
        json.loads(Path(sys.argv[1]).read_bytes()),
        own_rank,
        "--rungs" in sys.argv,
        lambda tenths, value: None if own_rank else print(MARK, tenths, value),
    )
    sys.modules["torch.distributed"].destroy_process_group()
