"""Times the commands that must feel instant."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 10
TARGET_SECONDS = {
    "--help": 0.5,
    "plan afqmc.yaml": 2.0,
    "plan afqmc.yaml --profile gpu": 2.0,
}


def seconds(arguments: list[str], folder: str) -> float:
    began = time.perf_counter()
    command = [str(Path(sys.executable).with_name("sweep")), *arguments]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began


def main() -> None:
    print(f"| command | median of {RUNS} | slowest | target |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for command, target in TARGET_SECONDS.items():
            seconds(command.split(), folder)  # warms the file cache
            times = [seconds(command.split(), folder) for _ in range(RUNS)]
            median = statistics.median(times)
            print(f"| `sweep {command}` | {median:.2f} s | {max(times):.2f} s | under {target:g} s |")
