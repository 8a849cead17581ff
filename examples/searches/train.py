"""A stand-in for a finetune: a wider model is more accurate and slower, and the best rate is near 3e-4."""

import math

from sweeps import Trial


def train(trial: Trial) -> None:
    lr, width = trial.params["lr"], trial.params["width"]
    ceiling = 0.95 - 8 / width - 0.05 * math.log10(lr / 3e-4) ** 2
    for step in range(1, 21):
        metrics = {"accuracy": ceiling - 0.01 / step, "latency_ms": width / 10}
        trial.report(metrics, step=step, total=20)
