"""What a plan says about trials that could train their common start once."""

from collections import defaultdict
from collections.abc import Sequence

from ..core.scoring.objective import Objective
from ..core.task import SchedulePrefix
from ..kinds.base import Trainable
from .points import PlannedTrial


def sharing_hint(trainable: Trainable, trials: Sequence[PlannedTrial], objective: Objective) -> str | None:
    groups: defaultdict[object, list[SchedulePrefix]] = defaultdict(list)
    is_shared = objective.at == "last"
    for trial in trials:
        if found := trainable.prefix(trial.params):
            groups[found[0].group, trial.layout].append(found[0])
            is_shared &= found[1]
    separate = sum(prefix.total for group in groups.values() for prefix in group)
    trained = sum(
        max(prefix.shared for prefix in group) + sum(prefix.total - prefix.shared for prefix in group)
        for group in groups.values()
    )
    if len(groups) in (0, len(trials)) or not separate:
        return None
    unit = "epochs" if trials[0].params.get("steps") is None else "steps"
    amounts = f"{trained:g} {unit} in place of {separate:g}, before pruning"
    if is_shared:
        return f"Trials that differ only in length train their common start once: {amounts}."
    needs = "`schedule: wsd` and `warmup_steps`" + ", and `at: last`" * (objective.at != "last")
    return f"With {needs}, trials that differ only in length would share their start: {amounts}."
