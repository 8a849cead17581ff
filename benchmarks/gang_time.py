"""Where the time of a run's gangs went, as far as the times of its reports tell."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from sweeps import Results
from sweeps.core.scoring.curve import Report
from sweeps.store.trial_folder import TrialFolder


def gang_time(results: Results, seconds: float) -> dict[str, float]:
    """The `seconds` of all gangs together, split by what they were spent on."""
    training = evaluating = 0.0
    for trial in results.trials:
        reports = TrialFolder(trial.dir).read_reports()[0]
        starts = [span[1] for span in trial.details.status.spans]
        own = steps_and_evaluations(reports, starts, results.objective.metric)
        training, evaluating = training + own[0], evaluating + own[1]
    in_trials = sum(trial.seconds for trial in results.trials)
    return {
        "training steps": training,
        "evaluations": evaluating,
        "the rest of the trials: starts, saves, exports": in_trials - training - evaluating,
        "no trial: the run's start and end, idle": seconds - in_trials,
    }


def steps_and_evaluations(
    reports: Sequence[Report], starts: Sequence[float], metric: str
) -> tuple[float, float]:
    """The seconds of one trial's steps and of its evaluations. Its attempts began at the `starts`.

    An evaluation takes what the steps leave of the time since the report before. One that is the first report
    of an attempt counts as the mean of the others.
    """

    def has_evaluated(report: Report) -> bool:
        return any(name.endswith(metric) for name in report.metrics)

    pairs = [
        pair for pair in pairwise(reports) if not any(pair[0].time < at <= pair[1].time for at in starts)
    ]
    plain = [(first, last) for first, last in pairs if last.step > first.step and not has_evaluated(last)]
    plain_steps = sum(last.step - first.step for first, last in plain)
    step_seconds = sum(last.time - first.time for first, last in plain) / max(plain_steps, 1)

    def trained_by(report: Report) -> float:
        """A built-in task times its steps. A script's are taken to be alike."""
        return report.metrics.get("train_seconds", report.step * step_seconds)

    evaluations = [
        last.time - first.time - (trained_by(last) - trained_by(first))
        for first, last in pairs
        if has_evaluated(last)
    ]
    count = sum(map(has_evaluated, reports))
    return trained_by(reports[-1]) if reports else 0.0, fmean(evaluations or [0.0]) * count
