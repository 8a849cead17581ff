"""Stands in for your training script. It knows nothing of sweep."""

import argparse
import os

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--steps", type=int)
parser.add_argument("--out")
arguments = parser.parse_args()

position = 1.0
for step in range(1, arguments.steps + 1):
    position -= arguments.lr * 2 * position
    if os.environ["RANK"] == "0":
        print(f"step {step}/{arguments.steps} | loss {position**2:.6g}")
