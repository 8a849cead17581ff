"""The Optuna side of a sweep: sampling, pruning, and the study that records the trials."""
