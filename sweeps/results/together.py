"""Whether the scores of several sweeps compare, and what to call each sweep among the others."""

from collections import Counter
from collections.abc import Sequence

from ..core.errors import InputError, Problem
from ..own.search_spaces import canonical
from .loading import FolderReader

_RUN_AGAIN = "Run one of them again with the other's `objective`, which ranks its stored curves anew."


def names_of(sweeps: Sequence[FolderReader]) -> list[str]:
    """Their names, or their folders where two have the same."""
    counts = Counter(one.manifest.name for one in sweeps)
    return [str(one.folder.shown) if counts[one.manifest.name] > 1 else one.manifest.name for one in sweeps]


def check_comparable(sweeps: Sequence[FolderReader]) -> list[str]:
    """Raises InputError where scores are known not to compare. Returns notes where that cannot be known."""
    first, is_unknown = sweeps[0], False
    for place, one in enumerate(sweeps):
        for other in sweeps[:place]:
            _check_pair(other, one)
        is_checked = bool(first.manifest.scored_on and one.manifest.scored_on)
        is_unknown |= not is_checked and _what_runs(first) != _what_runs(one)
    advice = f"Check that {first.objective.metric} is measured alike in each."
    return [f"These sweeps run different code or `params`. {advice}"] * is_unknown


def _what_runs(sweep: FolderReader) -> str:
    settings, trial = sweep.manifest.settings, next(iter(sweep.stored.values()), None)
    return canonical(
        [
            *(settings[key] for key in ("trainable", "command", "params")),
            trial and trial.definition.fingerprint,
        ]
    )


def _check_pair(one: FolderReader, other: FolderReader) -> None:
    here, there = one.folder.shown, other.folder.shown
    mine, theirs = one.objective, other.objective
    if mine.scoring != theirs.scoring:
        cause = (
            f"{here} ranks by {mine.scoring} and {there} by {theirs.scoring}, so their scores do not compare"
        )
        raise InputError(Problem(cause, _RUN_AGAIN))
    for key in ("require", "also"):
        if {*getattr(mine, key)} != {*getattr(theirs, key)}:
            cause = f"{here} and {there} differ in objective.{key}, so they have no common ranking"
            raise InputError(Problem(cause, _RUN_AGAIN))
    for name, hashes in one.manifest.scored_on.items():
        if {*hashes}.isdisjoint(other.manifest.scored_on.get(name, hashes)):
            cause = f"{here} and {there} differ in their {name}, so their {mine.metric} does not compare"
            raise InputError(Problem(cause, "Look at them one at a time."))
