"""A trial's record of which secrets it was given. It holds their fingerprints, never their values."""

import json
import tempfile
from collections.abc import Iterable
from pathlib import Path

from ...core.secrets.fingerprints import LONGEST, Fingerprint, fingerprint
from ...core.secrets.redaction import Redactor, encoded
from ..trial_folder import TrialFolder


def record_secrets(folder: TrialFolder, values: Iterable[str]) -> None:
    """Adds those of this attempt. Only its owner may read the file, since it can confirm a guess."""
    earlier = read_fingerprints(folder)
    own = {fingerprint(value) for value in map(encoded, values) if len(value) <= LONGEST}
    if earlier is None or not own <= earlier:
        with tempfile.NamedTemporaryFile("w", dir=folder.path, prefix=".new-", delete=False) as draft:
            json.dump(sorted(own.union(earlier or ())), draft)
        Path(draft.name).replace(folder.secret_fingerprints)


def read_fingerprints(folder: TrialFolder) -> set[Fingerprint] | None:
    """None if the trial has no record that can be read."""
    try:
        rows = json.loads(folder.secret_fingerprints.read_bytes())
        return {
            Fingerprint(int(size), int(rolling), str(salt), str(rest)) for size, rolling, salt, rest in rows
        }
    except (OSError, ValueError, TypeError):
        return None


def trial_redactor(folder: TrialFolder, values: Iterable[str] = ()) -> Redactor:
    """Hides what any attempt of the trial was given, also where its variable is now unset or renewed.

    `values` are those of another Redactor.
    """
    return Redactor(values=values, fingerprints=read_fingerprints(folder) or ())
