"""Where checkpoints are kept, and how files reach nodes that do not share the sweep folder."""
