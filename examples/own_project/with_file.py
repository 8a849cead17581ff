"""A script that takes its settings from a YAML file."""

import sys
from pathlib import Path

import yaml
from training import train

config = yaml.safe_load(Path(sys.argv[1]).read_text())
train(**config["optim"], output_dir=config["output_dir"])
