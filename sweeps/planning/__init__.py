"""From settings to a list of trials, with every problem found before anything starts."""
