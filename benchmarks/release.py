"""The `demo` grid with this tree and with the first release, in turns. It needs the git history.

Pruning is off, since their defaults differ: both so train the same steps.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from sweeps.core.own_packages import ROOT

from .contestants import run_ours
from .measurements import measured, print_table

RELEASE = "73e71a2"
_ROUNDS = 3


def main() -> None:
    with tempfile.TemporaryDirectory() as released:
        archive = subprocess.run(
            ["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True
        ).stdout
        subprocess.run(["tar", "-xC", released], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", released], check=True)
        roots = {RELEASE: Path(released), "now": ROOT}
        rounds = [
            {
                name: measured(f"release-{name}-{n}", run_ours, 0, ["prune=none"], root=root)
                for name, root in roots.items()
            }
            for n in range(_ROUNDS)
        ]
    seconds = {name: [one[name]["seconds"] for one in rounds] for name in roots}
    rows = (
        [
            name,
            f"{median(own):.1f} ({min(own):.1f} to {max(own):.1f})",
            f"{median(own) / median(seconds[RELEASE]):.2f}",
            max(one[name]["gang_starts"] for one in rounds),
            all(one[name]["trials"] == rounds[0][RELEASE]["trials"] for one in rounds),
        ]
        for name, own in seconds.items()
    )
    print_table(("code", "median seconds", "against the release", "gang starts", "the same scores"), rows)
