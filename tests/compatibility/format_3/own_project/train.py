import json
import sys
from pathlib import Path

config = json.loads(Path(sys.argv[1]).read_text())
level = config["optim"]["lr"] + config["fold"] + (config["optim"]["lr"] * config["fold"] % 3) / 100
for epoch in (1, 2):
    for step in (5, 10):
        print(f"step {step}/10 loss {level + 1 / epoch}")
    print(f"Epoch {epoch}/2 val_loss {level}")
Path(config["output_dir"], "model.safetensors").write_text(str(level))
