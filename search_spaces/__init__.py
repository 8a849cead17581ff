"""What to try: axes, constraints, parallel layouts and trial identity. Pure functions and values."""
