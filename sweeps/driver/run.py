"""Builds the driver of one run from a plan, with the trials that belong to the sweep and those missing."""

import contextlib
import dataclasses
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import counted
from ..core.quiet import quiet_optuna
from ..core.state import Status
from ..own.search_spaces import Point
from ..planning.earlier_sweeps import EarlierSweep
from ..planning.plan import Plan
from ..planning.sampling import DefinedSpace, Params, with_secrets
from ..planning.starts import among
from ..policies.base import Policy
from ..policies.names import GRID_COHORT, SAMPLED_COHORT
from ..policies.per_repeat import PerRepeatPolicy, Repeats
from ..policies.registry import describe, make_policy
from ..results import Results
from ..store.checkpoints import open_store
from ..store.folder import SweepFolder
from ..store.manifest import Manifest
from ..store.mending import lost_trials, mend
from ..store.project import identity_of, refuse_another_project, store_identity
from .auto_layout import AutoLayout
from .controller import Controller
from .observer import Announcer, Mirror, Observer
from .queue.additions import Additions
from .queue.sampler import TrialSampler
from .queue.stopping import has_stopping_rule
from .queue.trial_queue import TrialQueue
from .registry import TrialRegistry
from .resuming.changes import OnChange
from .resuming.repeats import carry_over, note_excess
from .resuming.resume import Resume
from .sweep_trial import SweepTrial


@dataclass(frozen=True)
class RunOptions:
    """What a run is asked for besides its plan."""

    on_change: OnChange | None = None
    retry_failed: bool = False
    mirrors: Sequence[Mirror] = ()
    finish: Sequence[str] | None = None
    """The ids of trials to run to their end. No others run, but for those left from such a request."""


@contextlib.contextmanager
def open_registry(plan: Plan, folder: SweepFolder, note: Callable[[str], None]) -> Iterator[TrialRegistry]:
    """Locks and mends the sweep folder, and yields its registry, which has no trials yet."""
    with folder.locked(note), quiet_optuna():
        mend(folder, note)
        earlier = folder.read_manifest()
        identity = identity_of(folder, earlier)
        manifest = Manifest(
            name=plan.settings.name,
            profile=plan.profile,
            objective=plan.objective,
            trials=[],
            to_sample=plan.to_sample,
            notes=[str(note) for note in plan.notes if note.kind == "note"] + plan.exclusion_notes(),
            settings=plan.public_settings(),
            uid=identity.uid,
            source=dataclasses.replace(plan.source(), dir=str(folder.path)),
            policy=describe(plan.prune) + f" over {[*plan.repeats.listed]}" * plan.repeats.are_raced,
            runs=earlier.runs if earlier else [],
        )
        folder.trials.mkdir(exist_ok=True)
        store = open_store(plan.checkpoint_storage, folder.trials, manifest.uid)
        registry = TrialRegistry(folder, manifest, store, plan)
        if identity.copied_from and plan.checkpoint_storage:
            note(
                "This folder is a copy, and gets copies of its checkpoints. If the original is gone, you may "
                f"delete {identity.copied_from}/ from storage.checkpoints."
            )
            registry.copy_checkpoints(
                open_store(plan.checkpoint_storage, folder.trials, identity.copied_from)
            )
        store_identity(folder, identity)
        yield registry


def make_controller(
    registry: TrialRegistry,
    observer: Observer,
    options: RunOptions,
    is_folder_shared: bool,
    rank_memory: float | None,
) -> Controller:
    """Works out what is missing, and builds what runs it. After an InputError the journal is unchanged."""
    plan, settings, folder = registry.plan, registry.plan.settings, registry.folder
    announcer = Announcer(registry, observer, options.mirrors)
    earlier, file = folder.read_manifest(), registry.manifest.source.file
    if earlier and file and options.on_change != "keep":
        refuse_another_project(folder, earlier, Path(file))
    for note in (*map(str, plan.notes), *plan.exclusion_notes()):
        observer.note(note)
    listed = {one["id"]: one["point"] for one in earlier.trials} if earlier else {}
    if lost := lost_trials(folder, listed, registry.journal.trials):
        observer.note(f"{counted(len(lost), 'trial')}: to start again, since {folder.journal} has lost them.")
    if earlier:
        carry_over(earlier, registry, options.finish is not None, observer.note)
    add_trials(plan, registry, [listed[one] for one in lost])
    note_excess(registry, observer.note)
    additions = Additions(registry, observer.note)
    added = additions.take_in()
    starts = unmet_starts(plan, registry)
    registry.sample_at_least(len(starts) * plan.repeats.count)
    only_finishes = options.finish is not None
    earlier_sweeps = plan.earlier_sweeps() if registry.to_sample and not only_finishes else {}
    count = len(registry.trials) + registry.to_sample
    racing = None
    if plan.repeats.are_raced:
        from .queue.racing import Racing  # SciPy takes a while to import

        racing = Racing(registry)
    reviewer = _policy(plan, racing, count, count)
    Resume(registry, earlier, reviewer, options.on_change, options.retry_failed).reconcile(observer.note)
    for trial in (one for one in added if one.is_added and one.status.pruned):
        registry.record(trial, Status(), anew=True)
    for trial_id in options.finish or ():
        registry.spare(trial_id)
    if racing:
        racing.take_all()
        registry.record_dropped(registry.manifest.dropped | racing.dropped)
    registry.update_manifest()
    observer.begin(Results.load(folder.shown))
    for stored in registry.journal.trials.values():  # mends what a crash or a lost server left out
        announcer.mirror(stored)

    def new_policy() -> Policy:
        policy = policy_of(plan, count, racing)
        if registry.journal.trials.keys() - registry.trials.keys():
            policy.note_lost_rivals()
        return policy

    sampler = TrialSampler(plan) if plan.to_sample else None
    if sampler:
        sampler.starts.extend(starts)
        for path, other in earlier_sweeps.items():
            sampler.learn_from(other, registry.trials)
            observer.note(_learning_note(path, other))
    missing = missing_trials(
        list(registry.trials.values()), settings.search.seed if reviewer.prunes else None
    )
    if only_finishes:
        missing = [trial for trial in missing if trial.status.is_spared]
        registry.end_search(earlier.ended if earlier else None)

    auto_layout = AutoLayout(plan, rank_memory)
    queue = TrialQueue(
        registry, missing, new_policy, sampler, racing, auto_layout, only_finishes, announcer.note_once
    )
    return Controller(
        registry, queue, None if only_finishes else additions, announcer, options.on_change, is_folder_shared
    )


def _learning_note(path: Path, earlier: EarlierSweep) -> str:
    if not earlier.observations:
        return f"{path} has no finished trial within this space, so it does not guide the sampler."
    return (
        f"The sampler learns from {counted(len(earlier.observations), 'trial')} of {path}. They are not "
        "ranked here, and those that completed are not run again: give both folders to `sweep results`."
    )


def _policy(plan: Plan, repeats: Repeats | None, expected: int, cohort: int) -> Policy:
    def make(expected: int) -> Policy:
        return make_policy(plan.prune, plan.objective, expected, cohort, plan.settings.name)

    return (
        PerRepeatPolicy(lambda: make(math.ceil(expected / plan.repeats.count)), repeats)
        if repeats
        else make(expected)
    )


def policy_of(plan: Plan, expected: int, repeats: Repeats | None = None) -> Policy:
    """A new pruning policy for a run of so many trials."""
    search, gangs = plan.settings.search, plan.gangs_at_once(plan.example.layout)
    cohort = max(SAMPLED_COHORT if plan.to_sample or has_stopping_rule(search) else GRID_COHORT, 2 * gangs)
    return _policy(plan, repeats, expected, cohort)


def add_trials(plan: Plan, registry: TrialRegistry, lost: list[Point]) -> None:
    """Fills the registry with the plan's trials.

    A search goes on from every stored trial that it could have drawn itself, and from those `lost`.
    Each brings the other repeats of its setting.
    """
    for planned in plan.samples:
        plan.prepare(planned, registry.folder.cache)
    keeps_stored = plan.to_sample or registry.manifest.has_single_draws
    for stored in registry.journal.trials.values() if keeps_stored else ():
        point = with_secrets(plan.space, stored.definition.point, stored.params)
        if isinstance(plan.space, DefinedSpace):
            plan.space.recall(stored.params)
        admitted = plan.admit(point) if point in plan.space else None
        if admitted and admitted.id == stored.definition.id:
            registry.add_repeats(admitted)
    for point in lost if keeps_stored else ():
        if point in plan.space and (admitted := plan.admit(point)):
            registry.add_repeats(admitted)
    for place, planned in enumerate(plan.trials):
        if not keeps_stored:
            registry.add(planned).is_wanted = place < plan.first
        elif len(registry.trials) + plan.repeats.count <= len(plan.trials):
            registry.add_repeats(planned)


def unmet_starts(plan: Plan, registry: TrialRegistry) -> list[Params]:
    """Under an adaptive sampler, the points of `search.start` that no trial is at."""
    if not (plan.to_sample and plan.starts):
        return []
    matched = among(plan.starts, plan.space, [trial.planned for trial in registry.trials.values()], 0)
    return [start for start, trial in zip(plan.starts, matched, strict=True) if trial is None]


def missing_trials(trials: list[SweepTrial], shuffle_seed: int | None) -> list[SweepTrial]:
    """The unfinished trials in the order in which they are to run.

    The starts come first. Others of one layout are kept together, since another layout needs new ranks.
    """
    if shuffle_seed is not None:
        # Where an axis runs from bad to good, each trial in file order would lead, and none be pruned.
        random.Random(shuffle_seed).shuffle(trials)
    unfinished = [trial for trial in trials if not trial.status.is_final]
    return sorted((one for one in unfinished if one.is_wanted), key=lambda one: one.position) + sorted(
        (one for one in unfinished if not one.is_wanted),
        key=lambda one: dataclasses.astuple(dataclasses.replace(one.planned.layout, zero=0)),
    )
