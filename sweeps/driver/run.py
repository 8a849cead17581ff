"""Builds the driver of one run from a plan. Each of its parts gets only the values that it needs."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import counted
from ..core.quiet import quiet_optuna
from ..core.secrets.redaction import redacted
from ..core.state import Status
from ..planning.earlier_sweeps import EarlierSweep
from ..planning.plan import Plan
from ..policies.base import Policy
from ..policies.cohorts import GRID_COHORT, SAMPLED_COHORT
from ..policies.registry import describe, make_policy
from ..results import Results
from ..store.checkpoints import open_store
from ..store.folder import Manifest, SweepFolder
from ..store.identity import identity_of, store_identity
from ..store.mending import lost_trials, mend
from ..store.project import refuse_another_project
from .activity import Activity
from .additions import Additions
from .advice import ScoreAdvice
from .auto_layout import AutoLayout
from .budget import Budget
from .changes import OnChange
from .checkpoints import Checkpoints
from .controller import Controller
from .cost_meter import CostMeter
from .earlier_releases import Review
from .edit_watch import EditWatch
from .failures import Failures
from .file_sync import FileSync
from .host_memory import HostMemory
from .observer import Announcer, Mirror, Observer
from .registry import TrialRegistry
from .resume import Resume
from .sampler import TrialSampler
from .stopping import StoppingRule
from .sweep_trial import SweepTrial
from .trial_files import TrialFiles
from .trial_list import add_trials, missing_trials, unmet_starts
from .trial_queue import Sampling, TrialQueue


@dataclass(frozen=True)
class RunOptions:
    on_change: OnChange | None = None
    retry_failed: bool = False
    mirrors: Sequence[Mirror] = ()
    finish: Sequence[str] | None = None
    """The ids of trials to run to their end. No others run, but for those left from such a request."""


@dataclass(frozen=True)
class ClusterFacts:
    """What only the nodes can tell."""

    is_folder_shared: bool = True
    rank_memory: float | None = None


@dataclass(frozen=True)
class Driver:
    controller: Controller
    auto_layout: AutoLayout
    missing: list[SweepTrial]
    """The trials that were unfinished when the run began, in the order in which they were queued."""


@contextlib.contextmanager
def open_registry(plan: Plan, folder: SweepFolder, note: Callable[[str], None]) -> Iterator[TrialRegistry]:
    """Locks the folder. The registry has no trials yet."""
    with folder.locked(note), quiet_optuna():
        mend(folder, note)
        identity = identity_of(folder, folder.read_manifest())
        manifest = Manifest(
            name=plan.settings.name,
            profile=plan.profile,
            objective=plan.objective.to_json(),
            trials=[],
            to_sample=plan.to_sample,
            notes=[str(note) for note in plan.notes if note.kind == "note"] + plan.exclusion_notes(),
            settings=plan.public_settings(),
            uid=identity.uid,
            source=plan.source() | {"dir": str(folder.path)},
            policy=describe(plan.prune),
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


def make_driver(
    plan: Plan, registry: TrialRegistry, observer: Observer, options: RunOptions, cluster: ClusterFacts
) -> Driver:
    """Works out what is missing. Raises InputError, and then has written nothing to the journal."""
    settings, folder = plan.settings, registry.folder
    announcer = Announcer(registry, observer, options.mirrors)
    earlier, file = folder.read_manifest(), registry.manifest.source["file"]
    if earlier and file and options.on_change != "keep":
        refuse_another_project(folder, earlier, Path(file))
    for note in (*map(str, plan.notes), *plan.exclusion_notes()):
        observer.note(note)
    listed = {one["id"]: one["point"] for one in earlier.trials} if earlier else {}
    if lost := lost_trials(folder, listed, registry.journal.trials):
        observer.note(f"{counted(len(lost), 'trial')}: to start again, since {folder.journal} has lost them.")
    add_trials(plan, registry, [listed[one] for one in lost])
    additions = Additions(registry, plan.space, plan.resolver, observer.note)
    added = additions.take_in()
    starts = unmet_starts(plan, registry)
    registry.sample_at_least(len(starts))
    earlier_sweeps = plan.earlier_sweeps() if registry.to_sample and options.finish is None else {}
    count = len(registry.trials) + registry.to_sample
    reviewer = make_policy(plan.prune, plan.objective, count, count, name=settings.name)
    placed = plan.document.placed
    resume = Resume(
        registry,
        earlier and dataclasses.replace(earlier, settings=redacted(earlier.settings)),  # format 1 hid fewer
        reviewer,
        options.on_change,
        options.retry_failed,
        placed,
        plan.trainable.watched_settings,
        plan.trainable.is_built_in,
        lambda: Review.of(
            plan.trainable, plan.cwd, next(iter(registry.trials.values())).prepared.fingerprint
        ),
    )
    resume.reconcile(observer.note)
    for trial in (one for one in added if one.status.pruned):
        registry.record(trial, Status(), anew=True)
    for trial_id in options.finish or ():
        registry.spare(trial_id)
    registry.update_manifest()
    observer.begin(Results.load(folder.shown))
    for stored in registry.journal.trials.values():  # mends what a crash or a lost server left out
        announcer.mirror(stored)

    policy, sampling = policy_of(plan, len(registry.journal.trials), count)
    if sampling:
        sampling.sampler.starts.extend(starts)
        for path, other in earlier_sweeps.items():
            sampling.sampler.learn_from(other, registry.trials)
            observer.note(_learning_note(path, other))
    if registry.journal.trials.keys() - registry.trials.keys():
        policy.note_lost_rivals()
    auto_layout = auto_layout_of(plan, cluster.rank_memory)
    missing = missing_trials(list(registry.trials.values()), settings.search.seed if policy.prunes else None)
    to_sample, stopping = registry.to_sample, _stopping_rule(plan)
    if options.finish is not None:
        missing, to_sample = [trial for trial in missing if trial.status.is_spared], 0
        stopping = StoppingRule(plan.objective, None, None)
        registry.end_search(earlier.ended if earlier else None)

    def checkpoint_bytes(trial: SweepTrial) -> int:
        memory = auto_layout.memory(trial.planned, trial.choice)
        return (memory.get("weights", 0) + memory.get("optimizer", 0)) * trial.ranks

    trials, devices = registry.trials.values(), plan.placement.device_count
    trainable = plan.trainable
    advice = ScoreAdvice(placed, trainable.objective_fix, trainable.progress_fix, trainable.evaluation_fix)
    stay_warm = trainable.is_built_in or settings.reuse_ranks
    controller = Controller(
        registry,
        TrialQueue(
            registry,
            missing,
            policy,
            sampling,
            to_sample,
            stopping,
            auto_layout,
            plan.placement,
            announcer.note_once,
        ),
        TrialFiles(
            registry,
            plan.trainable,
            FileSync(registry.store, not cluster.is_folder_shared),
            plan.redactor,
            announcer.note,
        ),
        Checkpoints(
            registry,
            settings.checkpoint.model_copy(update={"pause": plan.pauses}),
            settings.limits.free_disk,
            checkpoint_bytes,
            announcer.note_once,
        ),
        CostMeter(policy, bool(settings.checkpoint.pause), stay_warm, announcer.note_once),
        auto_layout,
        Budget(settings.budget, settings.limits.grace, plan.made_at, trials, devices),
        Failures(settings.limits.retries, settings.limits.time),
        HostMemory(settings.limits.concurrent),
        Activity(plan.placement, folder, announcer.note_once),
        announcer,
        EditWatch(registry, options.on_change, announcer.note_once),
        additions if options.finish is None else None,
        advice if plan.needs_score else None,
    )
    return Driver(controller, auto_layout, missing)


def _learning_note(path: Path, earlier: EarlierSweep) -> str:
    if not earlier.observations:
        return f"{path} has no finished trial within this space, so it does not guide the sampler."
    return (
        f"The sampler learns from {counted(len(earlier.observations), 'trial')} of {path}. They are not "
        "ranked here, and those that completed are not run again: give both folders to `sweep results`."
    )


def _stopping_rule(plan: Plan) -> StoppingRule:
    return StoppingRule(plan.objective, plan.settings.search.target, plan.settings.search.patience)


def policy_of(plan: Plan, trials_so_far: int, expected: int) -> tuple[Policy, Sampling | None]:
    """The pruning policy, and an adaptive sampler if there is one."""
    seed = (
        plan.settings.search.seed + trials_so_far
    ) % 2**32  # or a resumed search would draw the same again
    sampler = plan.settings.search.sampler
    gangs = plan.gangs_at_once(plan.example.layout)
    cohort = max(SAMPLED_COHORT if plan.to_sample or _stopping_rule(plan).is_set else GRID_COHORT, 2 * gangs)
    policy = make_policy(plan.prune, plan.objective, expected, cohort, plan.settings.name)
    if not plan.to_sample:
        return policy, None
    like = None if plan.resolver.searches_layouts else plan.example
    return policy, Sampling(
        TrialSampler(sampler, plan.objective, plan.space, plan.admit, seed, plan.settings.name), like
    )


def auto_layout_of(plan: Plan, rank_memory: float | None) -> AutoLayout:
    settings = plan.settings
    memory, is_auto = settings.resources.memory or rank_memory, settings.parallel == "auto"
    return AutoLayout(plan.trainable, settings.backend, plan.placement, plan.size, is_auto, memory)
