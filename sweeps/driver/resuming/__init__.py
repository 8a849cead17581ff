"""Which stored results still stand, after an edit of the sweep, of its code or of its data."""
