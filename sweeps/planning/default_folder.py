"""The folder of a sweep that is given neither `dir` nor `name`, as only Python can leave it.

All such sweeps would share `runs/sweep`, where each would push the last one's trials out of the ranking. So
that folder stays with the first trainable, and each other gets one beside it.
"""

import itertools
import re
from pathlib import Path

from ..store.folder import SweepFolder
from .plan import Plan


def default_folder(plan: Plan) -> Path:
    usual = plan.default_dir
    if "name" in plan.document.tree:
        return usual
    label = re.sub(r"\W+", "_", plan.source()["origin"]["name"].rpartition("<locals>")[2]).strip("_")[:60]

    def numbered(number: int) -> Path:
        return usual.with_name(f"{usual.name}-{label}{f'-{number}' * (number > 1)}")

    taken = list(itertools.takewhile(Path.exists, map(numbered, itertools.count(1))))
    own = next((path for path in (*taken, usual) if _is_own(SweepFolder(path), plan)), None)
    return own or (numbered(len(taken) + 1) if SweepFolder(usual).last_manifest() else usual)


def _is_own(folder: SweepFolder, plan: Plan) -> bool:
    if (manifest := folder.last_manifest()) is None:
        return folder.is_ours()
    now, then = plan.source()["origin"], manifest.source.get("origin")
    if then is None:  # a folder of format 1, which may also hold trials that another has pushed out
        key = "command" if plan.settings.command else "trainable"
        is_same = manifest.settings[key] == plan.public_settings()[key]
        return is_same or any(folder.trial(trial.id).path.exists() for trial in plan.trials)
    has_both = then["file"] and now["file"] and (plan.document.folder / then["file"]).is_file()
    return bool(then["name"] == now["name"] and not (has_both and then["file"] != now["file"]))
