"""Plans a sweep or some of its trials again, from what its folder has stored."""

import contextlib
import dataclasses
import json
import os
import tempfile
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import InputError, Problem
from ..core.secrets.redaction import HIDDEN, HIDDEN_TOKEN, redacted
from ..driver.registry import TrialInputs
from ..driver.resuming.changes import CHOOSE, change_refusal
from ..file import layers, reading
from ..file.document import Document, Origin
from ..file.settings import Settings, read_settings
from ..own.search_spaces import Point, canonical, flatten
from ..planning.plan import Plan
from ..planning.planner import make_plan
from ..planning.source import SweepSource
from ..results import Results, TrialResult
from ..scheduling import cluster
from ..scripts.job import values_of
from ..store.folder import SweepFolder
from ..store.journal import Journal
from ..store.manifest import Manifest, Source
from ..store.project import find_project, moved

_OF_THE_SEARCH = ("space", "where", "search", "prune", "budget", "storage", "env")

T = TypeVar("T")


def in_this_project(results: Results, value: T) -> T:
    """A stored JSON value, with its paths in the project as it is now."""
    manifest = results.details.manifest
    return moved(value, Path(manifest.source.folder), find_project(results.details.folder, manifest))


def manifest_of(results: Results) -> Manifest:
    """The sweep's manifest, with its paths in the project as it is now."""
    manifest = results.details.manifest
    settings, source = in_this_project(results, [manifest.settings.to_json(), vars(manifest.source)])
    return dataclasses.replace(manifest, settings=Settings.from_json(settings), source=Source(**source))


def require_best(results: Results) -> TrialResult:
    """The winner. Raises InputError, with the reason, if there is none to rely on."""
    if damage := results.details.damage:
        raise InputError(damage)
    if nearest := results.nearest:
        cause = f"no trial of {results.dir} meets `objective.require`"
        cause += f"; the nearest, {nearest.id}, breaks {' and '.join(nearest.broken)}"
        raise InputError(Problem(cause, "Loosen the requirement, and run the sweep again."))
    if results.best is None:
        raise InputError(
            Problem(f"no trial of {results.dir} has completed", "Finish the sweep with `sweep run`.")
        )
    return results.best


def stored_keys(results: Results, left_out: Container[str] = _OF_THE_SEARCH) -> dict[str, Any]:
    """The stored settings as the keys of a sweep file. By default, those that make a trial what it is."""
    keys = manifest_of(results).settings.model_dump(exclude_defaults=True, warnings=False)
    return {name: value for name, value in keys.items() if name not in left_out and value != {}}


def resolved_point(results: Results, trial: TrialResult) -> dict[str, Any]:
    """A trial's point, with its paths as the trial had them."""
    values = values_of(in_this_project(results, trial.params), {})
    return {name: values[name] for name in trial.point}


def _written(results: Results) -> Document | None:
    """The sweep as its user has it now, with its profile."""
    manifest, source = manifest_of(results), results.details.source
    file, profile = manifest.source.file or "", manifest.profile
    with contextlib.suppress(InputError):
        if source := source or (file and SweepSource(reading.read_file(Path(file), file))):
            layered = layers.with_named(source.document, "profiles", profile) if profile else source.document
            document: Document = source.with_options(layered)
            return document
    return None


def written_env(results: Results) -> dict[str, Any]:
    """The values of `env` are never stored, so they are read from the sweep file again."""
    written = ((document := _written(results)) and document.tree.get("env")) or {}
    return {name: written[name] for name in results.details.manifest.settings.env if name in written}


def with_secrets(results: Results, keys: dict[str, Any]) -> dict[str, Any]:
    """Stored keys as they were written. Raises InputError."""
    if not hidden_keys(keys):
        return keys
    document = _written(results)
    keys = _revealed(keys, read_settings(document)[0].model_dump() if document else {})
    if missing := hidden_keys(keys):
        cause = (
            f"{', '.join(missing)} held a secret, which is never stored, and which the sweep file lacks now"
        )
        fix = (
            "Put it back there. A parameter such as hf_token may also be exported in this shell, as HF_TOKEN."
        )
        raise InputError(Problem(cause, fix))
    return keys


def plan_again(
    results: Results,
    points: list[Point],
    overrides: dict[str, Any],
    function: Callable[..., Any] | None = None,
) -> Plan:
    """The stored settings at these points, with pruning off. Raises InputError."""
    manifest, keys = manifest_of(results), with_secrets(results, stored_keys(results) | overrides)
    keys |= _unstored_keys(results, function, "confirm")
    if axes := [name for point in points for name in hidden_keys(point)]:
        cause = f"the axis {axes[0]} has secrets among its values, which are never stored"
        raise InputError(Problem(cause, "Give credentials through the environment, and run the sweep again."))
    names = dict.fromkeys(name for point in points for name in point)
    space = {
        name: list({canonical(one[name]): one[name] for one in points if name in one}.values())
        for name in names
    }
    keys |= {"space": space, "prune": "none"}
    if where := manifest.source.checkpoints:
        keys["storage"] = {"checkpoints": where}
    return _plan(manifest, keys, str(results.details.folder.manifest), points)


def plan_whole(results: Results) -> Plan:
    """The sweep as it was last run, whatever has become of its file since. Raises InputError."""
    manifest, keys = manifest_of(results), with_secrets(results, stored_keys(results, left_out=("env",)))
    keys |= _unstored_keys(results, None, "finish")
    if (document := _written(results)) and document.tree.get("notify"):
        keys["notify"] = document.tree["notify"]
    return _plan(manifest, keys, manifest.source.file or f"the settings stored in {results.dir}", None)


def plan_for_checks(results: Results) -> Plan:
    """The sweep as it was last run, to resolve points with and not to run. Raises InputError.

    So it needs neither the sampler, nor the devices, nor a function object, nor the values of `env`.
    """
    manifest, left_out = manifest_of(results), ("search", "prune", "budget", "storage", "env")
    keys = with_secrets(results, stored_keys(results, left_out))
    keys["search"] = {"sampler": "random", "trials": 1}
    keys["env"] = {name: os.environ.get(name, "") for name in manifest.settings.env} | written_env(results)
    if manifest.source.is_function:

        def stand_in(trial: Any) -> None: ...

        stand_in.__qualname__, keys["trainable"] = keys["trainable"], stand_in  # a trial's id has the name
    return _plan(manifest, keys, str(results.details.folder.manifest), None, to_run=False)


def _unstored_keys(results: Results, function: Callable[..., Any] | None, method: str) -> dict[str, Any]:
    """What the stored keys lack. `method` is that of Sweep, for a sweep that only Python can run."""
    manifest = manifest_of(results)
    if manifest.source.is_function and function is None:
        cause = f"{results.dir} ran a function object, which only its own script has"
        raise InputError(Problem(cause, f"Call `{method}()` on the Sweep there."))
    names = manifest.settings.env
    env = {name: os.environ[name] for name in names if name in os.environ} | written_env(results)
    if missing := [name for name in names if name not in env]:
        cause = f"the sweep set {', '.join(missing)} under `env`, whose values are never stored"
        raise InputError(Problem(cause, "Export them in this shell."))
    return {"env": {name: env[name] for name in names}} | ({"trainable": function} if function else {})


def _plan(
    manifest: Manifest, keys: dict[str, Any], source: str, points: list[Point] | None, to_run: bool = True
) -> Plan:
    origin = Origin(source, Path(manifest.source.folder))
    document = Document(keys, {(): origin}, is_bundled=manifest.source.is_bundled)
    return make_plan(document, manifest.profile, cluster.find_hardware(), [], to_run, points)


def refuse_changes(
    results: Results, trials: list[TrialResult], function: Callable[..., Any] | None = None, fix: str = CHOOSE
) -> None:
    """Raises the InputError that a run would, if these trials' code or data has changed since they ran."""
    folder = results.details.folder
    stored = Journal(folder.journal).trials
    changed = []
    with tempfile.TemporaryDirectory(prefix="sweep-cache-") as scratch:
        cache = folder.cache if folder.is_writable() else Path(scratch)
        for trial in trials:
            plan = plan_again(results, [resolved_point(results, trial)], {}, function)
            inputs, then = TrialInputs(plan, folder, stored.values()), stored[trial.id].definition
            if names := inputs.changes(then, inputs.prepare(plan.example, cache)) | {*then.doubts}:
                changed.append(names)
    if changed:
        raise change_refusal(set().union(*changed), len(changed), fix)


def share_cache(folder: SweepFolder, parent: SweepFolder) -> None:
    """Has a rerun use its sweep's cache, unless that cannot be written."""
    with folder.locked(is_brief=True):
        if parent.is_writable() and parent.cache.is_dir() and not os.path.lexists(folder.cache):
            folder.cache.symlink_to(os.path.relpath(parent.cache, folder.path))


def hidden_keys(keys: dict[str, Any]) -> list[str]:
    """The dotted keys whose values have lost a secret. A `***` where none could have stood is the user's."""
    plain = flatten(keys)
    filled = json.loads(json.dumps(plain, default=str).replace(HIDDEN, "0a" * 8))
    hidden = redacted(filled)
    return [
        name
        for name, value in plain.items()
        if HIDDEN_TOKEN in str(value) or (HIDDEN in str(value) and hidden[name] != filled[name])
    ]


def _revealed(stored: dict[str, Any], written: dict[str, Any]) -> dict[str, Any]:
    """Takes each from the settings as `written`, or else from the variable of its name in capitals."""
    hidden, result = redacted(written), dict(stored)
    for name, value in stored.items():
        if isinstance(value, dict):
            result[name] = _revealed(value, written[name] if isinstance(written.get(name), dict) else {})
        elif HIDDEN in str(value) and hidden.get(name) == value:
            result[name] = written[name]
        elif value in (HIDDEN, HIDDEN_TOKEN):
            result[name] = os.environ.get(name.upper().replace("-", "_"), value)
    return result
