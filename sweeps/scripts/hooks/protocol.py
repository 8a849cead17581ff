"""What a hook and its trial's coordinator tell each other, through files in one folder on each node."""

from __future__ import annotations

import enum
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER_VARIABLE = "SWEEP_HOOKS"
TRACKER = "tracker"
"""The source of metrics that a script logs to W&B or MLflow."""
ONLY_OWN_EVALUATIONS = "Only the script's own evaluations count, since"


class Kind(str, enum.Enum):
    """What a message is about."""

    METRICS = "metrics"
    NOTE = "note"
    """Has a `text` for the user."""
    SUMMARY = "summary"
    """Has the `metrics` that the script has declared to be its result, as W&B's summary does."""
    RESTORE_FAILED = "restore_failed"
    """The checkpoint did not bring the training back as it was. The `text` says why."""
    LEFT_TRACE = "left_trace"
    """An evaluation that the hook added has changed the script, which must not go on. See the `text`."""
    BEGIN = "begin"
    """A training begins. After this and the kinds below, the script waits for an answer."""
    WAIT = "wait"
    """Between two steps, where the trial may be stopped or told to save."""
    TIMED = "timed"
    """Has a `timing`, and asks for the `EvaluationPlan`. Its `metrics` are those that work on a sample."""
    SAVED = "saved"
    """With a `text`, the saving has failed."""
    STEPPED = "stepped"
    """The step after a checkpoint is on record, for a resume to be held against."""
    END = "end"


@dataclass
class Message:
    """One line from a hook to the coordinator."""

    kind: Kind
    step: int | None = None
    total: int | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    """Under the framework's names."""
    source: str = ""
    """The hook's name, or `TRACKER`."""
    is_extra: bool = False
    """The hook has added this evaluation to the script's own."""
    can_save: bool = False
    """At this step. For BEGIN, at some later one."""
    timing: dict[str, Any] | None = None
    sample: dict[str, Any] | None = None
    """The fields of a `Timing`, and those of the `Sample` that the metrics were measured on."""
    text: str = ""
    keeps_best: bool = False
    """The script will end with the best of such values, and not with the last."""
    loaded_step: int | None = None
    """The metrics are of the weights of this earlier step, which the script has loaded as its result."""
    rank: int = 0
    pid: int = 0
    question: str = ""
    """Names the file that the answer is awaited in."""

    def to_line(self) -> bytes:
        return f"{json.dumps(vars(self))}\n".encode()

    @classmethod
    def from_line(cls, line: bytes) -> Message:
        fields = json.loads(line)
        return cls(**fields | {"kind": Kind(fields["kind"])})


@dataclass
class HookSettings:
    """What the hooks are told, for one attempt of a trial."""

    objective: str
    prunes: bool
    may_save: bool
    evaluations: dict[str, Any] | None
    """The fields of the `EvaluationPlan`, or None if the hook is to ask for it."""
    restore: str | None = None
    """The checkpoint that the script's first training goes on from."""
    further_metrics: list[str] = field(default_factory=list)
    """Those that requirements and further objectives name."""
    mode: str = "min"
    """That of the objective."""
    may_evaluate: bool = True
    resumes_itself: bool = False
    """Whether the script has `resume` arguments."""
    inexact: bool = False
    """Whether to save and resume also where that cannot be shown to give the same run."""
    seed: int = 0
    """For the global generators. It is the same for all attempts that go on from one another."""
    trial_dir: str = ""


class HookFolder:
    """The files through which the two talk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.settings = path / "settings.json"
        self.messages = path / "messages.jsonl"
        self.signals = path / "signals"
        """Has a byte with the number of each signal that the script has handled."""
        self.save_wanted = path / "save_wanted"
        """While it exists, the hook is to send WAIT as soon as it could save."""
        self.has_trained = path / "has_trained"
        """Exists once the trial's first training has ended."""
        self.save_to = path / "save_to"
        """Has the path of the folder that this node's ranks are to save into."""

    def answer(self, question: str) -> Path:
        """Has JSON: the fields of a plan after TIMED, and otherwise whether the hook is to save."""
        return self.path / f"answer-{question}"
