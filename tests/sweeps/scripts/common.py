"""What the training scripts for the four launchers share. They know nothing of sweep."""

import argparse
import os
import subprocess
import time
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int)
parser.add_argument("--lr", type=float)
arguments = parser.parse_args()
STEPS = 10


def train(rank, take_step):
    """The last rank prints. In the trial that learns, it crashes once; the other one never gets far."""
    subprocess.Popen("setsid sleep 600 &", shell=True)
    for step in range(1, STEPS + 1):
        loss = take_step()
        if rank == 1:
            print(f"step {step}/{STEPS} | loss {loss}")
            if step == 3 and arguments.lr > 0.01 and not Path("crashed").exists():
                Path("crashed").touch()
                os._exit(7)
        time.sleep(600 if step == 6 and arguments.lr < 0.01 else 0)
