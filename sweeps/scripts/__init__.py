"""What sweep knows of a user's own script: its command line, its launcher and its logs."""
