"""Stands in for the training that the three scripts here share. None of them knows of sweep."""

from pathlib import Path


def train(lr: float, decay: float, output_dir: str) -> None:
    position = 1.0
    for epoch in range(1, 11):
        position -= lr * 2 * position
        print(f"epoch {epoch}/10 | val/loss {position**2 + decay:.6g}")
    Path(output_dir).mkdir(parents=True, exist_ok=True)
    Path(output_dir, "model.pt").write_text(str(position))
