"""Runs a user's commands on a gang, with or without hooks inside them."""
