"""The plain training scripts of the races, and two other ways to run a grid over one of them.

Each is a program that runs in a folder with `setup.json`, and leaves a file for each trial in `trials/`.
"""
