"""The values and small tools that all other packages share. Nothing here starts a process."""
