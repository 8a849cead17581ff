"""Baseline (a): bash runs torchrun for each point in turn, and the scores are searched for in the logs."""

import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from .job import MARK, read_jobs, torchrun, write_outcome


def main(folder: Path) -> None:
    jobs = read_jobs(folder)
    (ranks,) = {job["ranks"] for job in jobs.values()}
    launch = shlex.join(torchrun(folder, ranks)[:-1])
    script = f'for job in job-*.json; do {launch} "$job" > "${{job%.json}}.log" 2>&1; done'
    began = time.perf_counter()
    subprocess.run(["bash", "-c", script], cwd=folder)
    seconds = time.perf_counter() - began
    logs = {name: (folder / f"{name}.log").read_text() for name in jobs}
    for log in logs.values():
        assert f"{MARK} 10" in log, log
    scores = {name: float(re.findall(rf"{MARK} 10 (\S+)", log)[-1]) for name, log in logs.items()}
    write_outcome(folder, scores, ranks * seconds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
