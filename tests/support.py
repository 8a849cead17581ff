"""What several test modules share."""

import contextlib
import functools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil
import pytest

from sweeps import InputError, Sweep
from sweeps.core.evaluations import Timing
from sweeps.core.messages import Assignment, AtRung, Ended, Order, Placed, Saved
from sweeps.core.scoring.curve import Curve, Report
from sweeps.core.scoring.objective import Objective
from sweeps.gangs.config import GangConfig
from sweeps.gangs.coordinator import Coordinator
from sweeps.gangs.node import GangNode, NodeShare
from sweeps.kinds.function import GivenFunction
from sweeps.own.search_spaces import Layout
from sweeps.store.checkpoints import FolderStore

ROOT = Path(__file__).resolve().parent.parent
SWEEP = str(Path(sys.executable).with_name("sweep"))
LOSS = {"metric": "loss", "mode": "min"}


def shared(path):
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs ../shared/{path}, which is not part of the project")
    return found


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def write_rows(path, rows):
    return write(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def sweep(*arguments, program=(SWEEP,), **options):
    return subprocess.run([*program, *map(str, arguments)], capture_output=True, text=True, **options)


@functools.cache
def _may_isolate():
    return bool(shutil.which("unshare") and shutil.which("ip")) and not subprocess.call(
        ["unshare", "--net", "true"]
    )


def isolated(*command):
    """The command in a network namespace that has only loopback. Launchers listen on every interface."""
    if not _may_isolate():
        pytest.skip("needs iproute2 and the right to make a network namespace")
    return ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *map(str, command)]


@contextlib.contextmanager
def started(*command, **options):
    """A process in the background, which is ended with all that it started."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(psutil.Error, ProcessLookupError):
                descendants = psutil.Process(process.pid).children(recursive=True)
                os.killpg(process.pid, signal.SIGKILL)
                for descendant in descendants:
                    with contextlib.suppress(psutil.Error):
                        descendant.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def processes_in(folder):
    """Those whose working folder is in there, but for this one."""
    found = []
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.pid != os.getpid() and Path(process.cwd()).is_relative_to(Path(folder).absolute()):
                found.append(process)
    return found


def holders_of(secret, folder):
    return [
        file for file in Path(folder).rglob("*") if file.is_file() and secret.encode() in file.read_bytes()
    ]


def plan(text, *options, profile=None):
    return Sweep.from_file(write("s.yaml", text), profile, options).plan()


def refusal(call, *arguments, **keywords):
    """The message of the InputError that the call raises."""
    with pytest.raises(InputError) as caught:
        call(*arguments, **keywords)
    return str(caught.value)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def mlflow_runs(results):
    """The client, the parent run, and the child runs by trial id."""
    from mlflow import MlflowClient

    client = MlflowClient(results.tracking_uri)
    runs = client.search_runs([client.get_experiment_by_name(results.name).experiment_id])
    (parent,) = [run for run in runs if "mlflow.parentRunId" not in run.data.tags]
    children = {run.data.tags["sweep.trial"]: run for run in runs if run is not parent}
    assert len(children) == len(runs) - 1
    return client, parent, children


@dataclass
class Outcome:
    events: list
    dir: Path

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def placed(self):
        return self.of(Placed)[0]

    @property
    def ended(self):
        return self.events[-1]

    def series(self, metric):
        return [report.metrics[metric] for report in self.of(Report) if metric in report.metrics]

    def curve_at_checkpoint(self, step, objective):
        assert Saved(step) in self.events
        curve = Curve(objective)
        for report in self.of(Report):
            if report.step <= step:
                curve.add(report)
        return curve


class Gang:
    """Real rank processes under their coordinator, with the test in the place of Ray and the driver."""

    def __init__(self, trainable, size, folder, device="cpu", **gang_config):
        entry = GivenFunction(trainable).entry() if callable(trainable) else trainable
        defaults = {"silence": 0, "grace": 30, "checkpoint_every": 1e9, "keeps_final": False, "env": {}}
        defaults |= {"waits_at_rungs": True}
        self.size, self.folder, self.count = size, Path(folder).absolute(), 0
        self.store = FolderStore(self.folder / "store")
        gang_config = GangConfig(entry, device, str(self.folder), store=self.store, **defaults | gang_config)
        self.coordinator = Coordinator(gang_config, [GangNode(gang_config, NodeShare(size, cores=1))])

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.coordinator.close()

    def run(
        self,
        params=None,
        layout=None,
        inputs=None,
        curve=None,
        dir=None,
        orders=(),
        id="0" * 12,
        plan=None,
        **more,
    ):
        """Runs one trial. `orders` answers its first rungs, and it goes on at the others.

        With `plan`, the trial is to time an evaluation, and gets what that function gives for its `Timing`.
        """
        more |= {"evaluations": None} if plan else {}
        self.count += 1
        dir = dir or self.folder / f"trial-{self.count}"
        dir.mkdir(exist_ok=True)
        layout = asdict(layout or Layout(data=self.size))
        curve = curve or Curve(Objective("loss", "min"))
        self.coordinator.start(Assignment(id, params or {}, layout, str(dir), inputs or {}, curve, **more))
        events, orders = [], iter(orders)
        while not (events and isinstance(events[-1], Ended)):
            for event in self.coordinator.events(1):
                events.append(event)
                if isinstance(event, AtRung):
                    self.coordinator.order(next(orders, Order.CONTINUE))
                elif isinstance(event, Timing):
                    self.coordinator.order(plan(event))
        return Outcome(events, dir)
