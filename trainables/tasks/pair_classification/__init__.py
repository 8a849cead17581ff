"""Classifies sentences or pairs of sentences."""
