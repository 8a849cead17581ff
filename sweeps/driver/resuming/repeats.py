"""What a run keeps of the last one's seeds and folds, and what it says when those have changed."""

from collections.abc import Callable

from ...store.manifest import Manifest
from ..registry import TrialRegistry


def carry_over(
    earlier: Manifest, registry: TrialRegistry, only_finishes: bool, note: Callable[[str], None]
) -> None:
    """Fills in the new manifest from the last run's, and says if further axes are averaged now."""
    manifest, plan = registry.manifest, registry.plan
    manifest.has_single_draws = earlier.has_single_draws and manifest.settings.search.sampler == "random"
    manifest.dropped = earlier.dropped if only_finishes and plan.repeats.are_raced else {}
    axes = {name for one in earlier.trials for name in one["point"]} & {*plan.example.point}
    if averaged := sorted(axes & {*manifest.objective.over} - {*earlier.objective.over}):
        manifest.notes.append(
            f"Trials that differ only in {' and '.join(averaged)} are now averaged, which can change the "
            f"winner. To rank them as before, set `objective.over: [{', '.join(earlier.objective.over)}]`."
        )
        note(manifest.notes[-1])


def note_excess(registry: TrialRegistry, note: Callable[[str], None]) -> None:
    """Says if a search has more trials than it asks for, since its settings have gained repeats."""
    asked, repeats = registry.plan.settings.search.trials, registry.plan.repeats.count
    if asked and repeats > 1 and len(registry.trials) > max(asked, repeats):
        note(
            "The settings of earlier runs stay in the sweep, each with all its repeats. That makes "
            f"{len(registry.trials)} trials, though search.trials is {asked}."
        )
