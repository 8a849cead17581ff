"""A script that takes its settings as flags."""

import argparse

from training import train

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=0.001)
parser.add_argument("--decay", type=float, default=0.0)
parser.add_argument("--output_dir", default="saves")
train(**vars(parser.parse_args()))
