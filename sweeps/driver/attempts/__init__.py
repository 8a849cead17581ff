"""The attempts of running trials: their files, checkpoints and costs, and how each one ends."""
