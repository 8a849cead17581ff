"""The keys of a sweep file."""

import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from ..core.errors import Problem
from ..core.scoring.objective import REPEATED
from ..core.secrets.redaction import HIDDEN
from ..core.validation import Count, Natural, Section, Seed, constructed, short_or_section, validate
from . import layers
from .command_settings import CommandSettings, Words
from .document import Document
from .foreign_axes import in_our_notation

MAX_TRIALS = 50_000

SAMPLERS = ("grid", "random", "tpe")
LINES = ("where", "setup", "before", "after")
"""The lists of which one line may stand without its brackets."""

_PLACEHOLDERS = {"objective": {"metric": "", "mode": "min"}}


def _quantity(units: dict[str, float], examples: str) -> tuple[Any, Any]:
    def read(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", value.strip().lower())
        if not match or match[2] not in units:
            raise ValueError(f"it should be written like {examples}")
        return float(match[1]) * units[match[2]]

    return pydantic.BeforeValidator(read), pydantic.WithJsonSchema({"type": ["string", "number"]})


_TIME = _quantity({"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}, "30s, 15m or 2h")
_SIZE = _quantity(
    {"": 1, "b": 1}
    | {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
    | {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)},
    "500MB or 2TB",
)
Seconds = Annotated[float, pydantic.Field(ge=0), _TIME[0], _TIME[1]]
Bytes = Annotated[float, pydantic.Field(ge=0), _SIZE[0], _SIZE[1]]


def _name(value: Any) -> str:
    name = unicodedata.normalize("NFC", str(value))
    is_legal = re.fullmatch(r"[^./\\][^/\\]*", name) and name.isprintable() and len(name.encode()) <= 200
    if not isinstance(value, str | int) or not is_legal:
        raise ValueError("it names a folder, so it should be short text with no slash and no leading dot")
    return name


def _variable(value: Any) -> str:
    if not isinstance(value, str | int | float) or "\0" in str(value):
        raise ValueError("it should be text or a number")
    return str(value).lower() if isinstance(value, bool) else str(value)


Variable = Annotated[
    str,
    pydantic.BeforeValidator(_variable),
    pydantic.WithJsonSchema({"type": ["string", "number", "boolean"]}),
]


class UpTo(Section):
    up_to: Count
    """This many ranks, or as many as one node has accelerators for."""


class Parallel(Section):
    tensor: Annotated[int | UpTo, short_or_section(Count, UpTo)] = 1
    """Ranks that each hold a shard of the model."""
    data: Count | None = None
    """Replicas of the model, which share each batch."""
    zero: Literal[0, 1, 2, 3] = 0
    """The ZeRO stage. On Megatron, 1 is its distributed optimiser."""
    pipeline: Count = 1
    """Stages, each with its own run of the layers."""
    virtual_pipeline: Count = 1
    """Runs of layers on each stage, for an interleaved pipeline."""
    context: Count = 1
    """Ranks that each take a stretch of every sequence."""
    sequence: bool = False
    """Whether the tensor ranks also split the sequence, between the sharded layers."""


def _listed(value: Any) -> Any:
    """One item may stand without its brackets, and a list whose lines are all commented out reads as null."""
    return [value] if isinstance(value, str | dict) else [] if value is None else value


class FurtherObjective(Section):
    metric: str
    """The name of a metric that the trainable reports."""
    mode: Literal["min", "max"]
    """Whether lower (`min`) or higher (`max`) is better."""


class ObjectiveSettings(FurtherObjective):
    at: Literal["last", "best"] = "last"
    """Which of a trial's values is its score."""
    require: Annotated[list[str], pydantic.BeforeValidator(_listed)] = []
    """Conditions on a trial's metrics, such as `latency_ms < 20`. A trial that breaks one cannot win."""
    also: Annotated[list[FurtherObjective], pydantic.BeforeValidator(_listed)] = []
    """Further objectives, such as `{metric: peak_memory_mb, mode: min}`. Results mark the Pareto front."""
    over: Annotated[list[str], pydantic.BeforeValidator(_listed)] = list(REPEATED)
    """Axes whose trials are averaged, and raced. `[]` ranks each trial alone."""


class Search(Section):
    sampler: Annotated[Any, pydantic.WithJsonSchema({"enum": list(SAMPLERS)})] = "grid"
    """`grid`, `random` or `tpe`; from Python also an Optuna sampler."""
    trials: Annotated[Count, pydantic.Field(le=MAX_TRIALS)] | None = None
    """How many points to sample. Not for a grid."""
    seed: Seed = 0
    """Seeds the sampler, and the order in which a pruned grid runs."""
    start: Annotated[list[dict[str, Any]], pydantic.BeforeValidator(_listed)] = []
    """Points that run first, such as `{lr: 2e-5}`. Axes that one leaves out are sampled."""
    learn_from: Annotated[list[str], pydantic.BeforeValidator(_listed)] = []
    """Folders of earlier sweeps. Their trials guide the sampler, and are neither ranked nor counted."""
    target: float | None = None
    """No further trial starts once the best score is at least this good."""
    patience: Count | None = None
    """No further trial starts once this many have ended that began after the best one."""


class Resources(Section):
    device: Literal["auto", "cpu", "gpu", "npu"] = "auto"
    """What a rank runs on. `auto` is an accelerator if the cluster has any."""
    cpus_per_rank: Annotated[float, pydantic.Field(ge=0.01)] = 1
    """The share of the cores that a CPU rank takes."""
    devices_per_rank: Annotated[float, pydantic.Field(ge=0.01, le=1)] = 1
    """The share of an accelerator that a trial of one rank takes, such as 0.25 for four on each."""
    memory: Bytes | None = None
    """What a whole accelerator or a CPU rank has, for `parallel: auto`. By default the nodes are asked."""


class Limits(Section):
    concurrent: Count | None = None
    """The most trials that run at once. By default, as many as the devices hold."""
    retries: Natural = 2
    """How often a failed trial is tried again."""
    silence: Seconds = 1800
    """How long a trial may go without a report or a line of output. 0 is no limit."""
    time: Annotated[Seconds, pydantic.Field(gt=0)] | None = None
    """How long one trial may run. Waiting, and work that a crash lost, do not count."""
    grace: Seconds = 30
    """How long a trial may take to save and end, once it is told to stop."""
    free_disk: Bytes = 256e6
    """The sweep stops, to be resumed, before its disk has less than this left."""


class Budget(Section):
    time: Annotated[Seconds, pydantic.Field(gt=0)] | None = None
    """How long one run of the sweep may take."""
    device_hours: Annotated[float, pydantic.Field(gt=0)] | None = None
    """The hours of all ranks of all its trials, over all runs."""


class Storage(Section):
    study: str | None = None
    """A database URL, such as `postgresql://user@host/db`, that is to hold the Optuna study too."""
    tracking: str | None = None
    """An MLflow tracking URI. By default a SQLite store in the sweep folder."""
    experiment: Annotated[str, pydantic.Field(min_length=1)] | None = None
    """The MLflow experiment, by default the sweep's name. On Databricks, a path such as `/Shared/sweeps`."""
    checkpoints: str | None = None
    """A folder, or an `s3://` URI. By default the sweep folder."""


class Checkpoint(Section):
    every: Seconds = 900
    """The time between the checkpoints of a running trial."""
    keep: Natural = 1
    """How many of the best completed trials keep their final checkpoint."""
    max_disk: Bytes | None = None
    """The most that the stored checkpoints may add up to."""
    pause: bool | None = None
    """Whether trials are paused so that the best go first. By default: where that pays, and no script."""
    inexact: bool = False
    """Whether a script goes on from its checkpoint where the resume cannot show that it is the same run."""


def _job_time(value: Any) -> Any:
    if isinstance(value, int | float) or str(value).isdecimal():
        raise ValueError("Slurm would read it as minutes and sweep as seconds, so write it like 30m or 24h")
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d\d):(\d\d)", str(value)):
        days, hours, minutes, seconds = (int(part or 0) for part in match.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return value


def _one_line(value: str) -> str:
    if not value.isprintable():
        raise ValueError("it should be one line of text")
    return value


Line = Annotated[str, pydantic.AfterValidator(_one_line)]


class Slurm(Section):
    nodes: Annotated[Count, pydantic.Field(le=10_000)] = 1
    """How many nodes the job has."""
    gpus_per_node: Natural = 0
    """The GPUs on each."""
    cpus_per_node: Count | None = None
    """The cores on each. By default, the share of a node's that goes with those GPUs."""
    memory: Bytes | None = None
    """The host memory on each. By default, what the cluster gives."""
    time: Annotated[Seconds, pydantic.Field(ge=60), pydantic.BeforeValidator(_job_time)] | None = None
    """The time limit of one job, such as `24h` or `1-00:00:00`. It is requeued until the sweep is done."""
    partition: Line | None = None
    """By default, the cluster's default one."""
    account: Annotated[Line, pydantic.BeforeValidator(_variable)] | None = None
    """The account that is charged."""
    options: list[Annotated[Line, pydantic.Field(pattern="^-")]] = []
    """Further `#SBATCH` lines, such as `--qos=high`."""

    @pydantic.field_serializer("time")
    def _with_unit(self, seconds: float | str | None) -> str | None:
        """Stored settings are checked again for a rerun, and a plain number is refused."""
        return f"{seconds:.0f}s" if isinstance(seconds, int | float) else seconds


class Settings(CommandSettings):
    """A hyperparameter sweep."""

    name: Annotated[str, pydantic.BeforeValidator(_name)] = "sweep"
    """Names the sweep folder and the MLflow experiment. By default, the file's name."""
    trainable: Annotated[Any, pydantic.WithJsonSchema({"type": "string"})] = None
    """What to run: a built-in task, `train.py:function` or `package.module:function`."""
    backend: Literal["deepspeed", "megatron"] = "deepspeed"
    """The engine of a built-in trainable."""
    params: dict[str, Any] = {}
    """Parameters that every trial shares."""
    space: dict[str, Any] = {}
    """The axes to search, by parameter name."""
    where: list[str] = []
    """Conditions that a point must meet, such as `lr * epochs < 1e-3`."""
    parallel: Annotated[Parallel | Literal["auto"], short_or_section(Literal["auto"], Parallel)] = Parallel()
    """How a trial is split over ranks, or `auto`."""
    ranks: Count | None = None
    """The size of a trial's gang. By default, what `parallel` needs."""
    resources: Resources = Resources()
    """What the ranks run on."""
    objective: ObjectiveSettings
    """The metric that ranks trials, such as `{metric: accuracy, mode: max}`."""
    search: Search = Search()
    """How points are chosen."""
    prune: Annotated[Any, pydantic.WithJsonSchema({"type": ["string", "object", "boolean", "null"]})] = "auto"
    """`auto`, `cautious`, `moderate`, `aggressive`, `none`, or an Optuna pruner: `{pruner: median}`."""
    limits: Limits = Limits()
    """Retries, time limits, and how many trials run at once."""
    budget: Budget = Budget()
    """The sweep ends within it, with its best so far."""
    storage: Storage = Storage()
    """Servers and shared storage, for a cluster."""
    slurm: Slurm | None = None
    """The job that `sweep submit` asks for."""
    checkpoint: Checkpoint = Checkpoint()
    """When checkpoints are written, and which are kept."""
    reuse_ranks: bool = False
    """Whether a function's process serves trial after trial, as with Tune's `reuse_actors`."""
    notify: Words | None = None
    """A command that runs when a run ends, well or badly, with the results' JSON on its standard input."""
    watch: Annotated[list[str], pydantic.BeforeValidator(_listed)] = []
    """Further files and folders that decide a score."""
    ignore: Annotated[list[str], pydantic.BeforeValidator(_listed)] = []
    """Files and folders that decide no score, though the command or a parameter names them."""
    env: dict[str, Variable] = {}
    """Environment variables for every rank."""
    cases: dict[Annotated[str, pydantic.BeforeValidator(_name)], dict[str, Any] | None] = {}
    """For `sweep check`: named sets of keys, each merged over the rest, with what it `expect`s."""
    profiles: dict[str, dict[str, Any] | None] = {}
    """Named sets of keys, merged over the rest by `--profile` or when their `when` holds."""

    @property
    def declared_layout(self) -> Parallel:
        """Under `auto`, one rank until the run decides."""
        return self.parallel if isinstance(self.parallel, Parallel) else Parallel()

    @property
    def experiment(self) -> str:
        """The name of its MLflow experiment."""
        return self.storage.experiment or self.name

    def to_json(self) -> dict[str, Any]:
        """The form that a sweep folder stores. It lacks `notify` and `env`'s values, which may be secret."""
        keys = self.model_dump(exclude={"profiles", "cases", "notify"}, warnings=False) | {
            "env": list(self.env)
        }
        plain: dict[str, Any] = json.loads(json.dumps(keys, default=lambda value: type(value).__name__))
        return plain

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Reads that form back. The values of `env` are hidden."""
        return constructed(cls, {**stored, "env": dict.fromkeys(stored.get("env", ()), HIDDEN)})


def defined_space(document: Document) -> Callable[[Any], Any] | None:
    """From Python, `space` may be a function of an Optuna trial."""
    space = document.tree.get("space")
    return space if callable(space) else None


def read_settings(document: Document) -> tuple[Settings, list[Problem]]:
    """The settings, and what is wrong with them. Bad values are replaced, so that checking can go on."""
    tree = {  # a section whose lines are all commented out reads as null
        key: value for key, value in document.tree.items() if value is not None or not _is_optional(key)
    }
    for key in LINES:
        if isinstance(tree.get(key), str):
            tree[key] = [tree[key]]
    if defined_space(document):
        del tree["space"]
    of_axes: list[Problem] = []
    if isinstance(tree.get("space"), dict):
        tree["space"], of_axes = in_our_notation(tree["space"])
    settings, problems = validate(Settings, tree, _PLACEHOLDERS)
    return settings, [*document.problems, *of_axes, *problems]


def _is_optional(key: str) -> bool:
    return key != "prune" and key in Settings.model_fields and not Settings.model_fields[key].is_required()


def profile_problems(document: Document) -> list[Problem]:
    """What is wrong with the keys of each profile, chosen or not."""
    problems: list[Problem] = []
    for name in layers.named(document, "profiles"):
        merged = layers.with_named(document, "profiles", name)
        found = [problem for problem in read_settings(merged)[1] if problem.key in merged.origins]
        problems += merged.placed(problem for problem in found if not problem.is_harmless)
    return problems
