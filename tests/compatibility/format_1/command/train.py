import sys
from pathlib import Path

x, model = float(sys.argv[1]), Path(sys.argv[2], "model")
print("starts at step 1")
for step in range(1, 5):
    print(f"step {step}/4 loss {abs(x - 0.5) + 1 / step}")
model.mkdir()
(model / "config.json").write_text("{}")
(model / "model.safetensors").write_text(str(x))
