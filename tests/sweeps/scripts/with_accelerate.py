"""Each rank gives its number, and the loss is their sum plus the argument."""

import sys

import torch
from accelerate import Accelerator

accelerator = Accelerator()
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1.0), "sum")
accelerator.print(f"step 1/1 loss {total.item() + float(sys.argv[1])}")
accelerator.end_training()
