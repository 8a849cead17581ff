"""`make bench`, or `make bench ARGS='finetune replay'` for some. Run it on a quiet machine."""

import argparse
import importlib
from pathlib import Path

from . import measurements

NAMES = (
    "startup",
    "finetune",
    "lora_race",
    "flushing",
    "gangs",
    "afqmc",
    "overhead",
    "scale",
    "throughput",
    "hook",
    "lora",
    "regression",
    "generation",
    "peak_memory",
    "racing",
    "racing_curves",
    "repeats",
    "replay",
    "gap_rule",
    "chances",
    "requirements",
    "learn_from",
    "report",
    "live",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--resume", action="store_true", help="keep what an interrupted run has measured")
parser.add_argument(
    "--data",
    type=Path,
    default=Path("../shared/data"),
    help="a folder with afqmc/, banking77/, curves/, instructions/ and stsb/",
)
parser.add_argument(
    "--seeds", type=int, default=3, metavar="N", help="of finetune, lora_race, regression and afqmc"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)}")
if arguments.seeds < 1:
    parser.error("--seeds must be at least 1")
measurements.begin(arguments.resume, arguments.data.resolve(), arguments.seeds)
for name in arguments.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f".{name}", __package__).main()
