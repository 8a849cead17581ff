"""Upgrades what earlier releases wrote into a sweep folder, so that all other code reads the newest format.

It happens in memory, as each record is read, so a folder that cannot be written opens too. The next run
stores the result. A key that a later format has only added needs no step: it gets its field's default.
What takes the sweep's code to decide is left to that run, in `driver/resuming/earlier_releases.py`.
"""

import re
from pathlib import Path
from typing import Any

from ..core.durability import read_json
from ..core.secrets.redaction import redacted
from .manifest import FORMAT
from .trial_folder import TrialFolder, count_whole, reports_in

Json = dict[str, Any]


def upgraded_manifest(stored: Json, mlflow_runs: Path) -> Json:
    """The content of `sweep.json`. `mlflow_runs` is the same folder's."""
    if stored["format"] < 2:
        stored = _manifest_from_1(stored, mlflow_runs)
    if stored["format"] < 3:
        stored = _manifest_from_2(stored)
    return stored | {"format": FORMAT}


def upgraded_trial(definition: Json, status: Json, trials: Path) -> tuple[Json, Json]:
    """A record of the journal, which may hold several formats, so its own keys tell which it has."""
    if "ran_to_end" not in status:
        status = _status_from_1(status)
    if definition.get("data") is None:
        status = _status_from_2(status, definition["objective"], TrialFolder(trials / definition["id"]))
        definition = _definition_from_2(definition)
    return definition, status


def upgraded_verdict(verdict: Json, reruns_manifest: Path) -> Json:
    """The content of `confirm/verdict.json`. Of its grounds, format 1 has only the reruns' objective."""
    if "repeat" in verdict:
        return verdict
    reruns = read_json(reruns_manifest)
    grounds = verdict.get("grounds", {"objective": reruns.get("objective")})
    if any("fold" in one["point"] for one in reruns.get("trials", ())):
        grounds = _over_seeds(grounds)
    return verdict | {"grounds": grounds, "repeat": "seed"}


# From format 1 to 2


def _manifest_from_1(stored: Json, mlflow_runs: Path) -> Json:
    """Only MLflow's list of runs says where the folder was."""
    return stored | {"source": stored["source"] | {"dir": read_json(mlflow_runs).get("home")}}


def _status_from_1(status: Json) -> Json:
    return status | {"ran_to_end": status["state"] == "completed"}


# From format 2 to 3

_SETTINGS_FILE = re.compile(
    r"^the file in env\.|^(?!the module ).+\.(?i:ya?ml|json[5c]?|jsonnet|toml|ini|cfg|conf|gin|args)$"
)
_TABLE = re.compile(r"(?i)\.(jsonl?|ndjson|csv|tsv|parquet)(\.gz)?$")
_PER_TOKEN = ("eval_loss", "perplexity", "loss", "wikitext_perplexity")


def _manifest_from_2(stored: Json) -> Json:
    """Fewer kinds of secret were hidden, and a loss per token could rank different tokenizers."""
    notes = [*stored.get("notes", ()), *_ranking_across_tokenizers(stored)]
    stored = _averaged_over_seeds(_split_in_order(stored))
    return stored | redacted({key: stored[key] for key in ("settings", "trials")}) | {"notes": notes}


def _averaged_over_seeds(stored: Json) -> Json:
    """Says that an axis `fold` was not averaged, and that a random search drew single trials."""
    settings = stored["settings"]
    axes = {name for one in stored["trials"] for name in one["point"]}
    if axes & {"seed", "fold"} and settings.get("search", {}).get("sampler") == "random":
        stored = stored | {"has_single_draws": True}
    return _over_seeds(stored) | {"settings": _over_seeds(settings)} if "fold" in axes else stored


def _over_seeds(record: Json) -> Json:
    return record | {"objective": record["objective"] | {"over": ["seed"]}}


def _split_in_order(stored: Json) -> Json:
    """Says that a language model's table was split in its order, which an export or a rerun must do too."""
    if stored["settings"].get("trainable") not in ("causal_lm", "process_reward"):
        return stored
    if not any(_TABLE.search(str(one["params"].get("data"))) for one in stored["trials"]):
        return stored

    def in_order(record: Json) -> Json:
        return record | {"params": record.get("params", {}) | {"shuffle": False}}

    return stored | {
        "settings": in_order(stored["settings"]),
        "trials": list(map(in_order, stored["trials"])),
    }


def _ranking_across_tokenizers(stored: Json) -> list[str]:
    """Format 1 has no hashes of the tokenizers, so their names must do."""
    metric = stored["objective"]["metric"]
    if stored["settings"].get("trainable") != "causal_lm" or metric not in _PER_TOKEN:
        return []
    hashes = stored.get("scored_on", {}).get("tokenizer")
    sources = (one["params"].get("tokenizer") or one["params"].get("model") for one in stored["trials"])
    if len(hashes or {source if isinstance(source, str) else None for source in sources}) < 2:
        return []
    instead = "wikitext_loss_per_byte" if metric.startswith("wikitext") else "eval_loss_per_byte"
    return [
        f"The trials {'have' if hashes else 'may have'} different tokenizers, and {metric} is a mean over "
        f"tokens, so it cannot rank them. Rank by {instead}, and run with `--on-change redo`."
    ]


def _definition_from_2(definition: Json) -> Json:
    """Of its files only those of settings were watched, and they stood among the variables and keys."""
    watched = definition.get("watched")
    files = {name: one for name, one in (watched or {}).items() if _SETTINGS_FILE.search(name)}
    others = watched and {name: one for name, one in watched.items() if name not in files}
    return definition | {"watched": others, "data": files, "has_all_data": False}


def _status_from_2(status: Json, objective: Json, folder: TrialFolder) -> Json:
    """A trial that began in format 1 lacks the count of its reports, and the step of its best score."""
    status = {"is_reviewed": False} | status
    lacks_count = status["step"] and not status.get("reports")
    has_best = objective["at"] == "best" and status["score"] is not None
    lacks_step = has_best and status.get("score_step") is None
    lines = folder.report_lines() if lacks_count or lacks_step else b""
    reports = reports_in(lines)
    if lacks_count:
        count = count_whole(lines)
        is_whole = count == lines.count(b"\n") and reports and reports[-1].step >= status["step"]
        status["reports"] = count + (not is_whole)  # one too many shows the damage
    if lacks_step:
        steps = (one.step for one in reports if one.metrics.get(objective["metric"]) == status["score"])
        status["score_step"] = next(steps, None)
    return status
