"""What can be wrong between the keys of a sweep file, whatever its trials are."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..core.errors import InputError, Key, Problem, suggest
from ..core.template import Template
from ..core.variables import RESERVED, reserved_problem
from ..file.settings import SAMPLERS, Settings
from ..kinds.watched import names_anything
from ..own.search_spaces import Expression, ExpressionError
from ..policies.names import NAMES
from ..scripts.guards import line_problems
from ..scripts.job import values_of
from ..scripts.logs.names import metric_name

_USUAL_MODES = {
    **dict.fromkeys(
        ("loss", "ppl", "perplexity", "error", "wer", "cer", "mse", "rmse", "mae", "byte"), "min"
    ),
    **dict.fromkeys(("accuracy", "acc", "f1", "auc", "bleu", "rouge1", "rouge2", "rougel", "reward"), "max"),
    **dict.fromkeys(("mcc", "pearson", "spearman", "match"), "max"),
}
"""By the last word of a metric's name."""


def setting_problems(settings: Settings) -> Iterator[Problem]:
    for find in (_objective_problems, _search_problems, _pruner_problems, _env_problems, _storage_problems):
        yield from find(settings)
    yield from line_problems(settings.notify, ("notify",)) if settings.notify else ()
    if settings.parallel == "auto" and (
        settings.ranks or any("parallel." in name for name in settings.space)
    ):
        cause = "`parallel: auto` chooses the layout, but `ranks` or an axis sets it too"
        yield Problem(cause, "Keep one of the two.", ("parallel",))


def _objective_problems(settings: Settings) -> Iterator[Problem]:
    objective = settings.objective
    if metric_name(objective.metric).startswith("test_"):
        cause = f"The objective {objective.metric} seems to be from the test split"
        yield Problem(cause, "The winner's score will be too good. Rank by a validation metric.", kind="note")
    seen = set()
    for one in (objective, *objective.also):
        words = re.split(r"[\W_]+", one.metric.lower())
        usual = _USUAL_MODES.get(words[-1], one.mode)
        if usual != one.mode and {"neg", "negative"}.isdisjoint(words):
            cause = f"The objective {one.metric} is {'minimised' if one.mode == 'min' else 'maximised'}"
            yield Problem(cause, f"If the worst trial is not meant to win, set `mode: {usual}`.", kind="note")
        if one.metric in seen:
            yield Problem(f"`{one.metric}` is an objective twice", "Keep one.", ("objective", "also"))
        seen.add(one.metric)
    yield from requirement_problems(settings)


def requirement_problems(settings: Settings) -> Iterator[Problem]:
    for place, text in enumerate(settings.objective.require):
        key = ("objective", "require", place)
        try:
            expression = Expression(text)
        except ExpressionError as error:
            fix = "Write it like `latency_ms < 20`, with no unit. Put a name like eval/f1 in backticks."
            yield Problem(str(error), fix, key)
            continue
        if expression.is_list:
            yield list_problem(expression, key)
        elif not (expression.names and expression.compares_numbers):
            fix = "Write it like `latency_ms < 20`, with no quotes inside it."
            yield Problem(f"`{text}` is no condition on a metric", fix, key)


def list_problem(condition: Expression, key: Key) -> Problem:
    fix = "Join conditions with `and`, and write numbers without commas."
    return Problem(f"`{condition.text}` is a list, which would always hold", fix, key)


def _storage_problems(settings: Settings) -> Iterator[Problem]:
    if (settings.storage.tracking or "").startswith("databricks") and not settings.experiment.startswith("/"):
        fix = "Set `storage.experiment` to one, such as /Shared/sweeps."
        yield Problem("On Databricks, an experiment is an absolute path", fix, ("storage", "tracking"))
    storage = settings.storage
    for key, example in (("study", "postgresql://user@host/db"), ("tracking", "http://host:5000")):
        if (url := getattr(storage, key)) and ":" not in url and url != "databricks":
            yield Problem(f"storage.{key} is not a URL", f"Write it like {example}.", ("storage", key))
    if "://" in (where := storage.checkpoints or "") and not where.startswith("s3://"):
        cause = f"storage.checkpoints starts with {where.partition('://')[0]}://, which is not supported"
        yield Problem(cause, "Give a folder, or an s3:// URI.", ("storage", "checkpoints"))


def _search_problems(settings: Settings) -> Iterator[Problem]:
    sampler, trials = settings.search.sampler, settings.search.trials
    if sampler not in SAMPLERS and not hasattr(sampler, "sample_independent"):
        yield Problem(f"unknown sampler `{sampler}`", suggest(str(sampler), SAMPLERS), ("search", "sampler"))
    elif sampler == "grid" and trials:
        fix = "Remove `trials`, or use the sampler `random` or `tpe`."
        yield Problem("search.trials is given, but a grid runs all of its points", fix, ("search", "trials"))
    elif sampler == "grid" and settings.search.learn_from:
        cause = "search.learn_from guides a sampler, but a grid runs all of its points"
        fix = "Remove it, or sample the space with `sampler: tpe` and `trials`."
        yield Problem(cause, fix, ("search", "learn_from"))
    elif sampler != "grid" and not trials:
        fix = "Say how many points to try, such as `trials: 20`."
        yield Problem("`search.trials` is missing", fix, ("search", "trials"))


def _pruner_problems(settings: Settings) -> Iterable[Problem]:
    if settings.prune in NAMES:
        return ()
    from ..policies.registry import optuna_pruner

    try:
        optuna_pruner(settings.prune)
    except InputError as error:
        return error.problems
    return ()


def _env_problems(settings: Settings) -> Iterator[Problem]:
    for name in settings.env:
        if name in RESERVED:
            yield reserved_problem(name)
        elif not name or {"=", "\0"} & set(name):
            yield Problem(f"{name!r} cannot name a variable", "Write `NAME: value`.", ("env", name))


def watch_problems(settings: Settings, starts: list[Path]) -> Iterator[Problem]:
    """A misspelt entry of `watch` would watch nothing. `starts` are the folders that it may start from."""
    known = values_of(settings.params, {}) | dict.fromkeys(settings.space)
    for key, entries in (("watch", settings.watch), ("ignore", settings.ignore)):
        must_exist = key == "watch" and not (settings.setup or settings.before)
        for place, written in enumerate(entries):
            if not written.strip() or "\0" in written or "://" in written:
                cause = f"{key} has {written!r}, which is no path on this machine"
                yield Problem(cause, "Give a file, a folder or a glob.", (key, place))
            elif "${" in written:
                try:
                    is_known = key == "watch" and Template(written).names(known) <= known.keys()
                except ExpressionError:
                    is_known = False
                if not is_known:
                    fix = "Only `watch` takes templates, and only of axes and parameters. Use a glob."
                    yield Problem(f"`{written}` under {key} cannot be filled in", fix, (key, place))
            elif must_exist and not any(names_anything(start, written) for start in starts):
                fix = f"It was looked for from {starts[0]}. Correct the path, or remove it."
                yield Problem(
                    f"watch names {written}, which does not exist", fix, (key, place), kind="absent"
                )
