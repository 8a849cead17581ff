"""Trains a language model to judge each step of a solution."""
