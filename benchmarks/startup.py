"""Times the commands that must feel instant. Run it on a quiet machine: `make bench`."""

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


def main() -> int:
    print(f"| command | median of {RUNS} | slowest | target |\n| --- | --- | --- | --- |")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for command, target in TARGET_SECONDS.items():
            seconds(command.split(), folder)  # warms the file cache
            times = [seconds(command.split(), folder) for _ in range(RUNS)]
            median = statistics.median(times)
            missed |= median >= target
            print(f"| `sweep {command}` | {median:.2f} s | {max(times):.2f} s | under {target:g} s |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
