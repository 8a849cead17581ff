"""Three other ways to run the grid of the `finetune` benchmark, all on one plain Hugging Face Trainer script.

Each is a program that runs in a folder with `setup.json`, and leaves a file for each trial in `trials/`.
"""
