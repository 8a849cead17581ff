"""The sweep file: reading it, layering profiles and `--set` over it, and checking its keys."""
