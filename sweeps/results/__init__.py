"""The results of a sweep, read from its folder."""

import dataclasses
import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.errors import InputError, Problem, suggest
from ..core.errors import counted as counted
from ..core.evaluations import SAMPLE as SAMPLE
from ..core.scoring.objective import Objective
from ..core.scoring.ranking import Setting, ranked_settings, tied
from ..core.scoring.ranking import best_setting as best_setting
from ..core.scoring.ranking import rank as rank
from ..core.scoring.ranking import setting_of as setting_of
from ..core.scoring.repeats import counted_repeats as counted_repeats
from ..core.scoring.repeats import repeat_noun as repeat_noun
from ..core.scoring.repeats import setting_point
from ..core.secrets.redaction import anonymous
from ..core.state import TrialState as TrialState
from ..own.search_spaces import flatten
from ..own.search_spaces import point_name as point_name
from ..own.search_spaces import show as show
from ..store.folder import SweepFolder
from ..store.manifest import Manifest
from .ranking import ranked, with_dropped
from .trial_result import TrialResult as TrialResult
from .trial_result import can_win as can_win
from .trial_result import on_sample as on_sample
from .trial_result import trial_json
from .trial_result import was_never_run as was_never_run

if TYPE_CHECKING:
    import optuna
    import pandas

    from .loading import FolderReader


@dataclass(frozen=True)
class SweepDetails:
    """What sweep's own dashboards and commands read of a sweep. None of it is promised to users."""

    manifest: Manifest
    shown: Path
    path: Path
    """The folder as it was given, and absolute. Of several sweeps, these three are the first one's."""
    parts: tuple["Results", ...] = ()
    """Each sweep alone, when there are several."""
    ranges: dict[str, bool] = field(default_factory=dict)
    """The axes that are ranges of numbers and no lists, each with whether it is on a log scale."""
    damage: Problem | None = None
    source: Any = None
    """The sweep as a Python program gave it, which has the secrets that the folder does not."""

    @property
    def folder(self) -> SweepFolder:
        """The sweep folder, from wherever the program has gone since."""
        return SweepFolder(self.shown if self.shown.resolve() == self.path else self.path)


@dataclass(frozen=True, repr=False)
class Results:
    """The trials of a sweep, best first."""

    name: str
    profile: str | None
    objective: Objective
    trials: list[TrialResult]
    to_sample: int
    """How many more trials the sampler is to choose."""
    notes: list[str]
    dir: Path
    tracking_uri: str
    details: SweepDetails = field(compare=False)
    could_still_win: list[TrialResult] = field(default_factory=list)
    """The few pruned trials that are worth finishing, the likeliest first. `Sweep.finish` runs them."""

    @classmethod
    def load(cls, dir: str | os.PathLike[str], *others: str | os.PathLike[str]) -> "Results":
        """Reads a sweep folder, also while its sweep runs.

        Several are ranked together, or refused if their scores do not compare. Then `dir` and `tracking_uri`
        are those of the first, and each trial's `sweep` says where it is from.
        """
        from .loading import FolderReader, check_comparable, names_of

        folders = {SweepFolder(one).path: one for one in (dir, *others)}
        sweeps = [FolderReader(one) for one in folders.values()]
        if len(sweeps) == 1:
            return cls._of(sweeps[0], sweeps[0].manifest.name)
        doubts, names = check_comparable(sweeps), names_of(sweeps)
        parts = tuple(map(cls._of, sweeps, names))
        trials, could_win = ranked([one for part in parts for one in part.trials], parts[0].objective)
        ranges = {name: is_log for part in parts for name, is_log in part.details.ranges.items()}
        return dataclasses.replace(
            parts[0],
            name=" + ".join(names),
            profile=None,
            trials=trials,
            to_sample=sum(part.to_sample for part in parts),
            notes=[*doubts, *(f"{part.name}: {note}" for part in parts for note in part.notes)],
            could_still_win=could_win,
            details=dataclasses.replace(parts[0].details, parts=parts, ranges=ranges),
        )

    @classmethod
    def _of(cls, sweep: "FolderReader", name: str) -> "Results":
        manifest, damage = sweep.manifest, sweep.damage()
        trials = [
            one if one.sweep == name else dataclasses.replace(one, sweep=name) for one in sweep.trials()
        ]
        trials, could_win = ranked(with_dropped(trials, manifest.dropped, sweep.objective), sweep.objective)
        tracking = manifest.settings.storage.tracking
        return cls(
            name,
            manifest.profile,
            sweep.objective,
            trials,
            manifest.to_sample,
            [*manifest.notes, *(str(one) for one in (manifest.ended, damage) if one)],
            sweep.folder.shown,
            anonymous(tracking) if tracking else sweep.folder.tracking_uri,
            SweepDetails(
                manifest, sweep.folder.shown, sweep.folder.path, ranges=sweep.ranges(), damage=damage
            ),
            could_win,
        )

    @functools.cached_property
    def _ranked_settings(self) -> list[Setting[TrialResult]]:
        return ranked_settings(self.trials, self.objective)

    @property
    def best(self) -> TrialResult | None:
        """The best completed trial that meets the requirements. Of repeats, that of the best setting."""
        return self.trials[0] if self.trials and can_win(self.trials[0]) else None

    @property
    def nearest(self) -> TrialResult | None:
        """When no completed trial meets the requirements, the one that misses them by the least."""
        return self.trials[0] if self.trials and self.trials[0].broken else None

    @property
    def tied(self) -> list[TrialResult]:
        """The other trials with exactly the best score. Of repeats, one for each setting with that mean."""
        return [one.completed[0] for one in tied(self._ranked_settings)]

    @property
    def settings(self) -> list[dict[str, Any]]:
        """Where seeds or folds are averaged: each setting with its mean and its margin, best first."""
        from .comparison import settings_json

        return settings_json(self) if has_repeats(self) else []

    @property
    def runs(self) -> list[dict[str, Any]]:
        """What each run that trained was made with: its git commit, the libraries and the hardware."""
        return [
            dataclasses.asdict(run)
            for one in self.details.parts or (self,)
            for run in one.details.manifest.runs
        ]

    @property
    def pareto_front(self) -> list[TrialResult]:
        """Under `objective.also`, the trials that no other beats, in the order of the ranking."""
        return [trial for trial in self.trials if trial.is_on_front]

    @property
    def removed(self) -> list[TrialResult]:
        """The stored trials that an edit took out of the sweep, with their scores as they were then."""
        from .loading import FolderReader

        return [
            dataclasses.replace(trial, sweep=part.name)
            for part in self.details.parts or (self,)
            for trial in FolderReader(part.details.path).removed()
        ]

    @property
    def importances(self) -> dict[str, float]:
        """How much each axis sets the top of the ranking apart, by Optuna's PED-ANOVA. It needs 6 trials."""
        from .study import importances

        return importances(self._alone("importances"))

    @property
    def study(self) -> "optuna.Study":
        """The sweep as an Optuna study in memory, with all objectives and the requirements.

        A trial has the user attribute `id`.
        """
        from .loading import FolderReader
        from .study import study_of

        return study_of(FolderReader(self._alone("study").details.path))

    def _alone(self, wanted: str) -> "Results":
        if self.details.parts:
            raise InputError(Problem(f"`{wanted}` is of one sweep, and these are several", "Load one alone."))
        return self

    def find(self, wanted: str) -> TrialResult:
        """The trial with this name, or whose id starts so. Raises InputError unless there is just one.

        The name of a setting with repeats gives its best trial.
        """
        matches = [trial for trial in self.trials if trial.id.startswith(wanted) or trial.name == wanted]
        matches = matches or [trial for trial in self.trials if setting_name(self, trial) == wanted][:1]
        if len(matches) == 1:
            return matches[0]
        if matches:
            fix = f"Give more of the id: {', '.join(trial.id for trial in matches[:5])}."
            raise InputError(Problem(f"{len(matches)} trials start with `{wanted}`", fix))
        fix = suggest(wanted, [trial.id for trial in self.trials[:20]])
        raise InputError(Problem(f"{self.dir} has no trial `{wanted}`", fix))

    def to_json(self) -> dict[str, Any]:
        """What `sweep results --json` prints."""
        return {
            "name": self.name,
            "profile": self.profile,
            "objective": self.objective.to_json(),
            "best": self.best.id if self.best else None,
            "tied": [trial.id for trial in self.tied],
            "nearest": self.nearest.id if self.nearest else None,
            "pareto_front": [trial.id for trial in self.pareto_front],
            "could_still_win": [trial.id for trial in self.could_still_win],
            "tracking_uri": self.tracking_uri,
            "notes": self.notes,
            "sweeps": [{"name": one.name, "dir": str(one.dir)} for one in self.details.parts or (self,)],
            "settings": self.settings,
            "runs": self.runs,
            "trials": [trial_json(trial) for trial in self.trials],
        }

    def to_pandas(self) -> "pandas.DataFrame":
        """The ranking as a DataFrame, with one row for each trial.

        A parameter or metric whose name is taken gets `params.` or `metrics.` before it.
        """
        import pandas

        return pandas.DataFrame(table_rows(self))

    def to_markdown(self) -> str:
        """The ranking as a table, as `sweep results --markdown` prints it."""
        from ..own.dashboards import as_markdown

        return as_markdown(self)

    def to_latex(self) -> str:
        """The ranking as a `tabular`, as `sweep results --latex` prints it."""
        from ..own.dashboards import as_latex

        return as_latex(self)

    def _repr_html_(self) -> str:
        from ..own.dashboards import as_html

        return as_html(self)

    def __repr__(self) -> str:
        return f"<Results of {self.name}: {counted(len(self.trials), 'trial')}, best {self.best}>"


def following(dir: str | os.PathLike[str]) -> Callable[[], Results]:
    """A function that gives a sweep's results as they stand, and reads only what is new in its journal."""
    from .loading import FolderReader

    reader: FolderReader | None = None

    def load() -> Results:
        nonlocal reader
        reader = FolderReader(dir, reader)
        return Results._of(reader, reader.manifest.name)

    return load


def has_repeats(results: Results) -> bool:
    """Whether some setting has several trials."""
    return len({(one.sweep, setting_of(one, results.objective)) for one in results.trials}) < len(
        results.trials
    )


def averaged_axes(results: Results) -> list[str]:
    """Those of `objective.over` that the sweep has."""
    return [name for name in results.objective.over if any(name in one.point for one in results.trials)]


def settings_in(results: Results) -> list[Setting[TrialResult]]:
    """The settings with their trials, best first."""
    return list(results._ranked_settings)


def setting_name(results: Results, trial: TrialResult) -> str:
    """The trial's name, and for one of several repeats without its seed and fold."""
    is_repeat = trial.mean is not None or trial.details.dropped
    return point_name(setting_point(trial.point, results.objective.over)) if is_repeat else trial.name


def table_rows(results: Results) -> list[dict[str, Any]]:
    """The ranking with a flat row for each trial, for CSV and pandas."""
    leading = (*["sweep"] * bool(results.details.parts), "id", "state", "score", "progress")
    objective = results.objective
    optional = {
        "mean": has_repeats(results),
        "score_step": objective.at == "best",
        "broken": objective.require,
        "is_on_front": objective.also,
        "sample_rows": any(trial.details.rung_rows for trial in results.trials),
    }
    trailing = ("seconds", "error", "mlflow_run_id", *filter(optional.get, optional))
    taken = {*leading, *trailing}
    params = {name for trial in results.trials for name in flatten(trial.params)}
    return [
        {name: getattr(trial, name) for name in leading}
        | {f"params.{k}" if k in taken else k: v for k, v in flatten(trial.params).items()}
        | {f"metrics.{k}" if k in taken or k in params else k: v for k, v in trial.metrics.items()}
        | {name: getattr(trial, name) for name in trailing}
        | ({"broken": "; ".join(trial.broken)} if objective.require else {})
        for trial in results.trials
    ]
