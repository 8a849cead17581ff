"""The live page of the `report` benchmark's sweep, open in Chromium while further trials run.

It measures the server's CPU time, and the delay from a trial's end until the page has drawn it.
"""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from tests.browser import Report, chromium
from tests.support import SWEEP, started

from .measurements import print_table
from .report import simulate

_FURTHER, _SECONDS_A_STEP = 12, 0.025
_NOTE_TIMES = """() => {
  window.seen = [];
  const status = document.querySelector("#live [role=status]");
  new MutationObserver(() => {
    const ended = Number(status.textContent.match(/(\\d+) of/)?.[1]);
    requestAnimationFrame(() => seen.push([ended, Date.now() / 1000]));
  }).observe(status, {childList: true});
}"""


def _measure(folder: Path, earlier: int) -> list[object]:
    simulate(folder, earlier)
    with (
        started(SWEEP, "report", folder, "--serve", stdout=subprocess.PIPE, text=True) as server,
        chromium() as browser,
    ):
        page = Report(browser, server.stdout.readline().strip(), 1280).page
        page.evaluate(_NOTE_TIMES)
        process, began = psutil.Process(server.pid), time.monotonic()
        before = sum(process.cpu_times()[:2])
        results = simulate(folder, earlier + _FURTHER, 1, _SECONDS_A_STEP)
        page.wait_for_function(f"seen.some(([ended]) => ended === {earlier + _FURTHER})")
        share = (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - began)
        seen = page.evaluate("seen")
    ends = sorted(one.details.status.spans[-1][2] for one in results.trials)
    delays = [
        min(when for ended, when in seen if (ended or 0) > place) - ends[place]
        for place in range(earlier, len(ends))
    ]
    return [earlier, f"{share:.1%}", f"{statistics.median(delays):.1f}", f"{max(delays):.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = [_measure(Path(scratch, str(count)), count) for count in (20, 200, 1000)]
    print_table(("trials", "of a core", "median delay, s", "longest, s"), rows)
