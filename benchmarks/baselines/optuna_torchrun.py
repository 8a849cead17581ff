"""Baseline (c): Optuna with its median pruner, and a torchrun process for each trial.

The study reads the job's output, so the ranks import no more than in the shell loop.
"""

import subprocess
import sys
import time
from pathlib import Path

import optuna

from .job import MARK, read_jobs, torchrun, write_outcome


def main(folder: Path) -> None:
    jobs = read_jobs(folder)
    first = next(iter(jobs.values()))
    scores: dict[str, float] = {}

    def objective(trial: optuna.Trial) -> float:
        name = trial.suggest_categorical("job", list(jobs))
        command = [*torchrun(folder / f"{name}.json", first["ranks"]), "--rungs"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as launcher:
            assert launcher.stdout
            for _, tenths, value in (line.split() for line in launcher.stdout if line.startswith(MARK)):
                trial.report(float(value), int(tenths))
                if tenths == "10":
                    scores[name] = float(value)
                elif trial.should_prune():
                    launcher.terminate()
                    raise optuna.TrialPruned
        return scores[name]

    study = optuna.create_study(
        direction="maximize" if first["objective"]["mode"] == "max" else "minimize",
        sampler=optuna.samplers.GridSampler({"job": list(jobs)}, seed=first["seed"]),
        pruner=optuna.pruners.MedianPruner(),
    )
    began = time.perf_counter()
    study.optimize(objective)
    write_outcome(folder, scores, first["ranks"] * (time.perf_counter() - began))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
