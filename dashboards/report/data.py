"""The JSON from which the report's scripts draw. Whatever is keyed by a user's name is a list of pairs."""

import shlex
from collections import Counter
from collections.abc import Container
from typing import Any

from jinja2.utils import htmlsafe_json_dumps

from sweeps.results import SAMPLE, Results, TrialResult, TrialState, can_win, show
from sweeps.results.effects import Effect
from sweeps.results.history import LogEnds, answers, history
from sweeps.results.insights import settings_of

from ..terminal import as_final, number, score_text
from .axes import Axis

_POINTS, _LOG_BYTES = 320_000, 1_200_000
"""Of all trials together, which keeps a page of a thousand under 15 MB even if a point takes 18 bytes."""
_POINTS_A_TRIAL, _BYTES_A_TRIAL = (100, 10_000), (300, 12_000)
"""The fewest and the most."""
_ANSWERS, _ANSWERS_A_TRIAL, _ANSWER_CHARACTERS = 3000, (3, 30), 400
_DETAILED = 20
"""So many of the best trials get a larger share."""
_MOST_HEAT_MAP_VALUES = 40


class Details:
    """What takes a trial's files to tell: its curves, its log and its answers.

    They are kept from one version of a live page to the next, until the trial changes.
    """

    def __init__(self) -> None:
        self.version = 0
        self.questions: dict[tuple[str, str], int] = {}
        self._kept: dict[tuple[str, str], tuple[object, int, dict[str, Any]]] = {}
        """By sweep and id: what they depend on, the version that they are of, and they themselves."""

    def of(self, results: Results, place: int, log_ends: LogEnds) -> dict[str, Any]:
        """Those of the trial at this place in the ranking."""
        trial, status = results.trials[place], results.trials[place].details.status
        facts = trial.state, status.reports, status.attempts, trial.details.edition, place < _DETAILED
        key = trial.sweep, trial.id
        if key not in self._kept or self._kept[key][0] != facts or trial.state == TrialState.RUNNING:
            self._kept[key] = (
                facts,
                self.version,
                self._read(results, trial, 5 if place < _DETAILED else 1, log_ends),
            )
        return self._kept[key][2]

    def since(self, version: int, data: dict[str, Any]) -> dict[str, Any]:
        """The page's data, less the details that a page of that version has."""
        kept = (self._kept[one["sweep"], one["id"]] for one in data["trials"])
        trials = [
            one if changed > version else one | {"details": None}
            for one, (_, changed, _) in zip(data["trials"], kept, strict=True)
        ]
        return data | {"trials": trials}

    def _read(self, results: Results, trial: TrialResult, weight: int, log_ends: LogEnds) -> dict[str, Any]:
        count, rows = len(results.trials) + results.to_sample, trial.details.rung_rows
        past = history(results, trial, _share(_POINTS * weight, count, _POINTS_A_TRIAL))
        room = _share(_LOG_BYTES * weight // (2 if trial.error else 1), count, _BYTES_A_TRIAL)
        log = log_ends.of(trial)
        return {
            "error": trial.error and _end(trial.error, room),
            "log": log and _end(log, room),
            "metrics": [(_label(name, rows), number(value)) for name, value in trial.metrics.items()],
            "series": [
                (_label(name, rows), [steps, list(map(_rounded, values))])
                for name, (steps, values) in past.series.items()
            ],
            "answers": [
                self._answered(*one)
                for one in answers(trial, _share(_ANSWERS * weight, count, _ANSWERS_A_TRIAL))
            ],
            "total": past.total,
            "divergedAt": past.diverged_at,
        }

    def _answered(self, prompt: str, reference: str, text: str) -> tuple[int, str]:
        question = _end(prompt, _ANSWER_CHARACTERS) if prompt else "", _start(reference)
        return self.questions.setdefault(question, len(self.questions)), _start(text)


def page_data(
    results: Results, axes: list[Axis], effects: dict[str, Effect], reasons: list[str], details: Details
) -> dict[str, Any]:
    details.version += 1
    trials, objective = results.trials, results.objective
    varied = [axis for axis in axes if axis.varies]
    settings = [[(name, show(value)) for name, value in _settings(trial).items()] for trial in trials]
    shared = set.intersection(*map(set, settings)) if settings else set()
    folders = {one.name: shlex.quote(str(one.dir)) for one in results.details.parts or (results,)}
    log_ends = LogEnds(results)
    sampled = SAMPLE + objective.metric
    sizes = Counter(one.details.rung_rows for one in trials if one.details.rung_rows)
    start = min((span[1] for trial in trials for span in trial.details.status.spans), default=0)
    hopeful = {(one.sweep, one.id) for one in results.could_still_win}

    def described(place: int, trial: TrialResult) -> dict[str, Any]:
        marks = {
            "could still win": (trial.sweep, trial.id) in hopeful,
            "breaks a requirement": trial.broken,
            "on the Pareto front": trial.is_on_front,
        }
        why, rows = reasons[place], trial.details.rung_rows
        return {
            "id": trial.id,
            "sweep": trial.sweep,
            "name": trial.name,
            "state": trial.state,
            "kind": _kind(results, trial),
            "marks": [mark for mark, applies in marks.items() if applies],
            "why": why,
            "dir": folders[trial.sweep],
            "score": trial.score,
            "scoreText": as_final(trial, score_text(trial)),
            "isScoreOnSample": bool(trial.sample_rows),
            "sample": (_label(sampled, rows), trial.details.status.compared_score) if rows else None,
            "mean": (
                mean := None if not can_win(trial) else trial.score if trial.mean is None else trial.mean
            ),
            "isDropped": bool(trial.details.dropped),
            "meanText": number(mean),
            "positions": [axis.positions[place] for axis in varied],
            "also": [trial.metrics.get(one.metric) for one in objective.also],
            "settings": [pair for pair in settings[place] if pair not in shared],
            "details": details.of(results, place, log_ends),
            "spans": [
                (gang, round(began - start, 3), round(end - start, 3))
                for gang, began, end in trial.details.status.spans
            ],
        }

    return {
        "metric": objective.metric,
        "samples": [_label(sampled, rows) for rows, _ in sizes.most_common()],
        "mode": objective.mode,
        "also": [one.metric for one in objective.also],
        "axes": [{"name": one.name, "ticks": one.ticks, "isLog": one.is_log} for one in varied],
        "heatAxes": _heat_axes(varied, effects, objective.over),
        "sharedSettings": [pair for pair in settings[0] if pair in shared] if settings else [],
        "trials": [described(place, trial) for place, trial in enumerate(trials)],
        "questions": list(details.questions),
        "version": details.version,
    }


def _label(metric: str, sample_rows: int) -> str:
    """A metric on a sample is named with the sample's size, so that only its like shares a plot with it."""
    is_sampled = sample_rows and metric.startswith(SAMPLE)
    return f"{metric.removeprefix(SAMPLE)}, sample of {sample_rows}" if is_sampled else metric


def _settings(trial: TrialResult) -> dict[str, Any]:
    layout = {f"parallel.{name}": size for name, size in trial.layout.items() if trial.details.ranks > 1}
    return trial.point | layout | settings_of(trial)


def _share(whole: int, trials: int, bounds: tuple[int, int]) -> int:
    return min(max(whole // trials, bounds[0]), bounds[1])


def _rounded(value: float) -> float:
    """The largest float, which scripts use for "none yet", would round to infinity."""
    return float(f"{value:.5g}") if abs(value) < 1e308 else value


def _end(text: str, most_bytes: int) -> str:
    """In the page, a quote or a block of a progress bar takes six bytes."""
    end = text[-most_bytes:]
    most = most_bytes * len(end) // len(htmlsafe_json_dumps(end))
    return text if len(text) <= most else f"…{text[-most:]}"


def _start(text: str) -> str:
    return text if len(text) <= _ANSWER_CHARACTERS else f"{text[:_ANSWER_CHARACTERS]}…"


def _kind(results: Results, trial: TrialResult) -> str:
    """What gives it its colour."""
    if trial is results.best:
        return "winner"
    return "infeasible" if trial.broken else trial.state if trial.is_finished else "unfinished"


def _heat_axes(varied: list[Axis], effects: dict[str, Effect], averaged: Container[str]) -> list[int]:
    """The indexes of up to three axes, those that matter most first. Only a grid has any."""
    if not all(axis.ticks and len(axis.ticks) <= _MOST_HEAT_MAP_VALUES for axis in varied):
        return []
    names = [axis.name for axis in varied]
    ordered = dict.fromkeys(name for name in (*effects, *names) if name in names and name not in averaged)
    return [names.index(name) for name in ordered][:3] if len(ordered) > 1 else []
