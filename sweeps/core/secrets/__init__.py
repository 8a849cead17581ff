"""Keeps passwords and tokens out of what is stored or shown. `redaction` is the way in."""
