"""Metrics from what a training script prints or writes."""
