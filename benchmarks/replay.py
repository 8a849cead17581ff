"""The pruning policies on recorded curves."""

from statistics import fmean

from sweeps.policies.replay import replay

from . import measurements
from .measurements import measured, print_table

_DRAWS = 200


def main() -> None:
    files = sorted(measurements.data.glob("curves/*.csv*"))
    if not files:
        print(f"There are no curve files in {measurements.data / 'curves'}.")
        return
    names, rows = [file.name.partition(".")[0] for file in files], []
    for configs in (18, 64):
        for prune in ("auto", "cautious", "aggressive", "median"):
            found = [
                measured(f"replay-{name}-{configs}-{prune}", replay, file, configs, _DRAWS, prune)
                for name, file in zip(names, files, strict=True)
            ]
            cells = [
                f"{one['cost']:.2f} / {one['winner_kept']:.2f} / {one['top3_kept']:.3f}" for one in found
            ]
            rows.append([configs, f"`{prune}`", *cells, f"{fmean(one['cost'] for one in found):.3f}"])
    print_table(("runs", "policy", *names, "mean cost"), rows)
