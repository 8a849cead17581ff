"""Keeps secrets from leaving a trial's folder inside its files. `core/redaction.py` says what a secret is."""
