"""From a trial's reports to its score, and from scores to the ranking."""
