"""The tasks: each is its data, its loss and its metrics."""
