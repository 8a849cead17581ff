"""Keeps secrets from leaving a trial's folder inside its files. `core/secrets/` says what a secret is."""
