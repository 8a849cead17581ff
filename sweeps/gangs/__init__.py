"""Gangs: the rank processes of a trial, kept from one trial to the next. Nothing here imports Ray."""
