"""The shell runs the script for each point, one on each core, and it evaluates only at its end."""

import json
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    setup = json.loads(Path("setup.json").read_bytes())
    points = "\n".join(" ".join(map(str, point)) for point in setup["points"])
    loop = ["xargs", "-L", "1", "-P", str(setup["cores"]), sys.executable, "-m", setup["script"]]
    subprocess.run(loop, input=points, text=True, check=True)
