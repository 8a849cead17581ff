"""The ways to run a grid without sweep. Each takes a folder of jobs, and writes `outcome.json` there."""
