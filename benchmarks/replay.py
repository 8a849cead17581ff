"""The pruning policies on recorded curves."""

from statistics import fmean

from sweeps.policies.curve_files import read_curves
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
    most = {file: max(map(len, read_curves(file).values())) for file in files}
    for configs in (18, 64):
        for prune in ("auto", "cautious", "aggressive", "median"):
            found = {
                name: measured(f"replay-{name}-{configs}-{prune}", replay, file, configs, _DRAWS, prune)
                for name, file in zip(names, files, strict=True)
                if most[file] >= configs
            }
            cells = {
                name: f"{one['cost']:.2f} / {one['winner_kept']:.2f} / {one['top3_kept']:.3f}"
                for name, one in found.items()
            }
            mean = f"{fmean(one['cost'] for one in found.values()):.3f}" if found else ""
            rows.append([configs, f"`{prune}`", *(cells.get(name, "too few runs") for name in names), mean])
    print_table(("runs", "policy", *names, "mean cost"), rows)
