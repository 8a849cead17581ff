"""A real sweep, traced in a network namespace that has a routable address to tempt it."""

import ipaddress
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from sweeps import Results
from tests.support import SWEEP, mlflow_runs, read_rows, sweep

NETWORK = """
ip link set lo up && ip link add near type veth peer name far && ip addr add 192.0.2.1/24 dev near &&
ip link set near up && ip link set far up && ip route add default dev near && exec "$@"
"""
CALLS = "trace=bind,connect,listen,sendto,sendmsg,sendmmsg"


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_starter_runs_and_uses_nothing_but_loopback(own_folder):
    isolated = ["unshare", "--net", "sh", "-c", NETWORK, "sh"]
    if not (shutil.which("strace") and shutil.which("unshare")) or subprocess.call([*isolated, "true"]):
        pytest.skip("needs strace, iproute2 and the right to make a network namespace")
    assert sweep("init").returncode == 0
    # MLflow hides its telemetry from pytest and CI, so the sweep must not see their variables.
    env = {name: os.environ[name] for name in ("PATH", "RAY_OVERRIDE_RESOURCES")} | {
        "HOME": str(own_folder / "home")
    }
    (own_folder / "home").mkdir()
    strace = ["strace", "--seccomp-bpf", "-f", "-qq", "-yy", "-s", "0", "-e", CALLS, "-o", "trace"]
    options = ["--set", "parallel.tensor=2", "--set", "params.epochs=1"]
    done = sweep("run", "sweep.yaml", *options, program=[*isolated, *strace, SWEEP], env=env)
    assert done.returncode == 0, done.stderr

    trace = Path("trace").read_text().splitlines()
    addressed = [
        (line, found) for line in trace for found in re.findall(r'(?:inet_addr\(|AF_INET6, )"(.+?)"', line)
    ]
    assert {"bind", "connect"} <= {re.search(r"(\w+)\(", line)[1] for line, _ in addressed}
    assert [line for line, address in addressed if not is_loopback(address) or "htons(53)" in line] == []
    listeners = [line for line in trace if re.search(r"listen\(\d+<TCP", line)]
    assert listeners
    assert [line for line in listeners if not re.search(r"127\.0\.0\.1|\[::1\]", line)] == []
    assert not {".ray", "ray_bootstrap_config.yaml", "ray_results"} & {
        path.name for path in Path("home").iterdir()
    }

    results = Results.load("runs/sweep")
    assert len(read_rows(results.best.dir / "generated_predict.json")) == 200
    assert len(list(results.dir.glob("cache/tokens-*"))) == 1
    _, parent, children = mlflow_runs(results)
    notes = [run.data.tags["mlflow.note.content"] for run in (parent, *children.values())]
    assert all("generated data" in text and "--profile gpu" in text for text in (*notes, done.stdout))
    assert [line for line in done.stderr.splitlines()[3:] if not re.match(r"\[\d/4\] ", line)] == []
