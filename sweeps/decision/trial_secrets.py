"""What a command that runs after the sweep can know of a trial's secrets."""

import contextlib
from pathlib import Path

from ..core.errors import InputError
from ..core.secrets.redaction import Redactor, secrets_in, secrets_in_configuration
from ..results import Results, TrialResult
from ..store.secrets.record import read_fingerprints, trial_redactor
from ..store.trial_folder import TrialFolder


def redactor_of(results: Results, trial: TrialResult) -> Redactor:
    """By the trial's record of them. Without one, those that the sweep file has now must do."""
    folder = TrialFolder(trial.dir)
    return trial_redactor(folder, _written(results).values if read_fingerprints(folder) is None else ())


def _written(results: Results) -> Redactor:
    from .rerun import manifest_of, stored_keys, with_secrets, written_env  # slow to import

    env: dict[str, str] = {}
    secrets: set[str] = set()
    with contextlib.suppress(InputError, OSError, ValueError, KeyError):
        env = {name: str(value) for name, value in written_env(results).items()}
        keys = stored_keys(results)
        secrets = secrets_in(keys, env)
        secrets |= secrets_in(with_secrets(results, keys), env)
        if isinstance(config := keys.get("config"), str):
            file = Path(manifest_of(results).source.folder, config)
            secrets |= secrets_in_configuration(file.read_text(encoding="utf-8"))
    return Redactor(env, secrets)
