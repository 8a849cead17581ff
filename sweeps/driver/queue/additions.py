"""Takes the trials of `sweep add` into a sweep, when a run starts and while it goes on."""

from collections.abc import Callable

from ...core.errors import InputError
from ...core.secrets.redaction import HIDDEN
from ...core.state import Status, TrialState
from ...own.search_spaces import ExpressionError, Point, at_every_depth, point_name
from ...store.added import AddedTrial, read_added
from ..registry import TrialRegistry
from ..sweep_trial import SweepTrial


class Additions:
    """Reads the trials that `sweep add` has stored.

    Each point is resolved anew in each run, so it follows the edits of `params` like any other.
    """

    def __init__(self, registry: TrialRegistry, note: Callable[[str], None]) -> None:
        self._registry, self._space, self._note = registry, registry.plan.space, note

    def take_in(self) -> list[SweepTrial]:
        """Adds or marks the trials of the files that are new, and returns them. Writes nothing.

        A new setting brings its other seeds and folds as ordinary trials, since only a whole mean can win.
        """
        manifest, trials = self._registry.manifest, []
        for name, added in read_added(self._registry.folder, manifest.added).items():
            file = self._registry.folder.added / name
            try:
                trial = added and self._trial_of(added)
                repeats = self._registry.add_repeats(trial.planned) if trial else []
                cause = "" if added else "it is damaged"
            except InputError as error:
                trial, cause = None, error.problems[0].cause
            except ExpressionError as error:
                trial, cause = None, str(error)
            manifest.added[name] = trial.id if trial else None
            if trial:
                trials += [trial, *repeats]
                self._registry.extra.update(one.id for one in repeats)
            else:
                what = f"The added trial {point_name(added.listing['point'])}" if added else "An added trial"
                manifest.notes.append(f"{what} is left out, since {cause}. To drop it, delete {file}.")
                self._note(manifest.notes[-1])
            self._registry.mark_manifest_stale()
        return trials

    def _point_of(self, added: AddedTrial) -> Point:
        """A parameter that has since become an axis keeps the value that it had."""
        point, then = dict(added.listing["point"]), at_every_depth(added.listing["params"])
        for axis in (one for one in self._space.axes if one.name in then.keys() - point.keys()):
            if self._space.is_active(axis, point) and HIDDEN not in str(then[axis.name]):
                point[axis.name] = then[axis.name]
        return point

    def _trial_of(self, added: AddedTrial) -> SweepTrial:
        planned, problems = self._registry.plan.resolver.resolve(self._point_of(added))
        if obstacles := [problem for problem in problems if not problem.is_harmless]:
            raise InputError(*obstacles)
        registry = self._registry
        is_extra = added.is_extra or planned.id not in registry.trials
        trial = registry.trials.get(planned.id) or registry.add(planned)
        trial.is_added = True
        if is_extra:
            registry.extra.add(trial.id)
        return trial

    def take_in_while_running(self) -> list[tuple[SweepTrial, bool]]:
        """The newly added trials, each with whether it is new to this run.

        A pruned one, and one with stale results, starts again.
        """
        registry, before = self._registry, len(self._registry.trials)
        trials = [(trial, trial.position >= before) for trial in dict.fromkeys(self.take_in())]
        for trial, is_new in trials:
            if (trial.is_added and trial.status.pruned) or (
                is_new and trial.stored and not self._still_stands(trial)
            ):
                registry.record(trial, Status(), anew=True)
        registry.update_manifest(at_once=bool(trials))
        return trials

    def _still_stands(self, trial: SweepTrial) -> bool:
        """For one that an edit had removed, and that this run has not looked at."""
        assert trial.stored
        definition = trial.stored.definition
        changes = definition.doubts or self._registry.inputs.changes(definition, trial.prepared)
        has_changed = definition.objective != self._registry.manifest.objective or changes
        return trial.state is TrialState.COMPLETED and not has_changed
