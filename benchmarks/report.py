"""A report on 1,000 simulated trials, each with a log and 200 reports of ten metrics.

It times `sweep report`, and then the page in Chromium: from an input until the frame in which the ranking and
the plots on the screen have changed, and until the plots off the screen have followed.
"""

import math
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from sweeps import Results, Sweep
from sweeps.core.messages import Assignment
from tests.browser import Report, chromium
from tests.simulation import Simulation

from .programs import timed

_REPEATS = 5
_TIMED = """async (action) => {
  const frame = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const began = performance.now();
  new Function(action)();
  await new Promise((done) => setTimeout(done));  // the page draws what is on the screen in its next task
  await new Promise((done) => requestAnimationFrame(() => {
    const channel = new MessageChannel();
    channel.port1.onmessage = done;
    channel.port2.postMessage(0);
  }));
  const seen = performance.now();
  while (document.body.ariaBusy === "true") await frame();
  return [seen - began, performance.now() - began];
}"""
_TYPE = "const box = document.querySelector('[type=search]'); box.value = {!r}; box.oninput()"
_CLICK = "document.querySelector({!r}).click()"
_ACTIONS = {
    "a filter by text": (_TYPE.format("epochs=2"), _TYPE.format("")),
    "a filter by setting": (_CLICK.format("#filters details:nth-of-type(3) input"),) * 2,
    "a selection": (_CLICK.format("#ranking tbody tr:nth-child(2) input"),) * 2,
}
"""Each with what undoes it."""


def simulate(folder: Path, trials: int = 1000, gangs: int = 8, seconds_a_step: float = 0) -> Results:
    noise = random.Random(0).gauss

    def metrics(params: dict[str, float], step: int) -> dict[str, float]:
        loss = abs(math.log(params["lr"] / 1e-3)) + params["dropout"] + 10 / (step + 10) + noise(0, 0.01)
        others = {f"eval/metric_{n}": n * loss + noise(0, 0.1) for n in range(8)}
        return {"loss": loss, "grad_norm": abs(noise(1, 0.3)), **others}

    def log(assignment: Assignment, step: int) -> None:
        time.sleep(seconds_a_step)
        if step == 1:
            lines = (
                f"step {n}/200 | loss {noise(1, 0.1):.6f} | lr {assignment.params['lr']}" for n in range(200)
            )
            Path(assignment.dir, "rank-0.log").write_text("\n".join(lines))

    space = {
        "lr": {"loguniform": [1e-5, 1e-2]},
        "batch_size": [8, 16, 32],
        "epochs": [1, 2, 4],
        "dropout": {"uniform": [0, 0.5]},
    }
    keys = {"search": {"sampler": "random", "trials": trials}, "objective": {"metric": "loss", "mode": "min"}}
    sweep = Sweep(trainable=print, space=space, params={"total": 200}, prune="none", **keys)
    return Simulation(sweep, folder, gangs=gangs, loss=metrics, fault=log).run()


def measure(folder: Path) -> None:
    seconds = timed(
        [sys.executable, "-c", "from sweeps.cli import main; main()", "report", folder.name], folder.parent
    )
    file = folder / "report.html"
    print(f"`sweep report` takes {seconds:.1f} s, and writes {file.stat().st_size / 1e6:.1f} MB.\n")
    print(
        "| on the screen | input | seen after, s | taking it back, s | all plots after, s |\n"
        + "| --- " * 5
        + "|"
    )
    with chromium() as browser:
        report = Report(browser, file, 1280)
        for section, name in (
            ("#filters", "the ranking and the curves"),
            ("#scores", "four plots of the score"),
        ):
            report.page.locator(section).evaluate("(one) => one.scrollIntoView()")
            for action, scripts in _ACTIONS.items():
                times = [
                    [report.page.evaluate(_TIMED, script) for script in scripts] for _ in range(_REPEATS)
                ]
                done, undone = (statistics.median(pair[side][0] for pair in times) / 1000 for side in (0, 1))
                whole = max(statistics.median(pair[side][1] for pair in times) for side in (0, 1)) / 1000
                print(f"| {name} | {action} | {done:.2f} | {undone:.2f} | {whole:.2f} |")
        assert report.troubles == []


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch, "out"))
        measure(Path(scratch, "out"))
