"""Classifies or scores sentences, or pairs of sentences."""
