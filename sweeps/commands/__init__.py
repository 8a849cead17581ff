"""Trials that run a user's own script, through its own launcher."""
