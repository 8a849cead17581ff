"""What a sweep keeps: its folder, its Optuna journal, and its checkpoints."""
