"""`make bench`, or `make bench ARGS='race replay'` for some. Run it on a quiet machine."""

import argparse
import importlib
from pathlib import Path

from . import measurements

NAMES = (
    "startup",
    "finetune",
    "flushing",
    "race",
    "release",
    "levers",
    "gangs",
    "afqmc",
    "overhead",
    "scale",
    "throughput",
    "hook",
    "lora",
    "peak_memory",
    "replay",
    "gap_rule",
    "rung_cost",
    "requirements",
    "learn_from",
    "report",
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
parser.add_argument("--resume", action="store_true", help="keep what an interrupted run has measured")
parser.add_argument(
    "--data", type=Path, default=Path("../shared/data"), help="a folder with afqmc/, banking77/ and curves/"
)
arguments = parser.parse_args()
if unknown := set(arguments.names) - set(NAMES):
    parser.error(f"there is no benchmark {min(unknown)}")
measurements.begin(arguments.resume, arguments.data.resolve())
for name in arguments.names or NAMES:
    print(f"\n## {name}\n", flush=True)
    importlib.import_module(f".{name}", __package__).main()
