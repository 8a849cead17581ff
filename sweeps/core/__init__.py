"""The values that all other packages share. Nothing here starts a process or writes a file."""
