"""What follows a sweep: confirming its winner, and exporting it."""
