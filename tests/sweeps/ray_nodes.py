"""Real Ray nodes in network namespaces, PostgreSQL, an MLflow server and an S3 server."""

import contextlib
import os
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps.core.quiet import QUIET_MLFLOW
from tests.support import SWEEP, isolated, started, wait_until, write

BIN = Path(sys.executable).parent
HEAD = "192.0.2.1"


class Network:
    """Machines as network namespaces, from which nothing leads out. Commands run on the first, at HEAD."""

    def __init__(self, stack, env):
        self._stack = stack
        inherited = {name: os.environ[name] for name in os.environ.keys() & {"PYTHONPATH"}}
        self.env = {"PATH": f"{BIN}:{os.environ['PATH']}", **QUIET_MLFLOW, **inherited, **env}
        self._net = self._namespace()
        self._shell(
            self._net,
            f"ip link add hub type bridge && ip addr add {HEAD}/24 dev hub "
            "&& ip link set hub up && ip route add default dev hub",
        )

    def _namespace(self):
        holder = self._stack.enter_context(
            started(*isolated("sh", "-c", "echo && exec sleep 3600"), stdout=subprocess.PIPE)
        )
        holder.stdout.readline()
        return holder.pid

    def _shell(self, net, text):
        subprocess.run(["nsenter", f"--net=/proc/{net}/ns/net", "sh", "-c", text], check=True)

    def inside(self, *command):
        return ["nsenter", f"--net=/proc/{self._net}/ns/net", *map(str, command)]

    def start(self, *command, **options):
        return self._stack.enter_context(started(*self.inside(*command), **{"env": self.env, **options}))

    def run(self, *command, **options):
        return subprocess.run(
            self.inside(*command), **{"env": self.env, **options}, capture_output=True, text=True
        )

    def wait_for(self, port):
        wait_until(lambda: f":{port} " in self.run("ss", "-ltn").stdout)

    def add_machine(self, number):
        """Returns the words that run a command on it."""
        net = self._namespace()
        self._shell(
            self._net,
            f"ip link add n{number} type veth peer name eth0 netns {net} "
            f"&& ip link set n{number} master hub up",
        )
        address = f"ip addr add 192.0.2.{number}/24 dev eth0"
        self._shell(net, f"{address} && ip link set eth0 up && ip route add default dev eth0")
        return ["nsenter", f"--net=/proc/{net}/ns/net"]


class Cluster(Network):
    """Ray's head, and the nodes that are added. The nodes see `hidden` as an empty folder."""

    def __init__(self, stack, scratch, head=("--num-cpus=0", "--include-dashboard=false"), env=()):
        self._scratch, self.hidden, self.nodes = scratch, scratch / "hidden", {}
        self.hidden.mkdir()
        (scratch / "ray_bootstrap_config.yaml").write_text("{}\n")  # or Ray asks for cloud metadata
        own = {
            "HOME": str(scratch),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": str(scratch),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        super().__init__(stack, own | dict(env))
        self.start(BIN / "ray", "start", "--head", "--block", *head, *self._ray(HEAD))
        self.wait_for(6379)

    @staticmethod
    def _ray(address):
        return f"--node-ip-address={address}", "--object-store-memory=100000000", "--disable-usage-stats"

    def add_node(self, number):
        machine, stack = self.add_machine(number), self._stack.enter_context(contextlib.ExitStack())
        hiding = ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs tmpfs {self.hidden} && exec "$@"', "sh"]
        ray = [BIN / "ray", "start", f"--address={HEAD}:6379", "--block", "--num-cpus=1"]
        options = {
            "env": self.env | {"NODE": str(number)},
            "cwd": "/",
            "stdout": subprocess.PIPE,
            "text": True,
        }
        node = stack.enter_context(
            started(*machine, *hiding, *ray, *self._ray(f"192.0.2.{number}"), **options)
        )
        assert any("runtime started" in line for line in node.stdout)
        self.nodes[number] = stack

    def sweep(self, *options):
        return [SWEEP, "run", "s.yaml", "--address", f"{HEAD}:6379", *options]

    def start_stores(self):
        programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or pytest.skip(
            "needs Debian's postgresql"
        )
        data, user = (
            self._scratch / "postgres",
            ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups"],
        )
        data.mkdir()
        shutil.chown(data, "postgres")
        password = write(self._scratch / "password", "sesame-db")
        subprocess.run(
            [*user, programs / "initdb", "-N", "-D", data, "-A", "scram-sha-256", f"--pwfile={password}"],
            check=True,
            cwd="/",
        )
        self.start(*user, programs / "postgres", "-D", data, "-k", data, "-h", "127.0.0.1", cwd="/")
        self.start(BIN / "moto_server", "-H", HEAD, "-p", 9000, stderr=subprocess.DEVNULL)
        store = [
            "--backend-store-uri",
            f"sqlite:///{self._scratch}/mlflow.db",
            "--artifacts-destination",
            self._scratch / "artifacts",
        ]
        self.start(
            BIN / "mlflow",
            "server",
            *store,
            "--workers",
            1,
            env=self.env | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )
        for port in (5432, 9000, 5000):
            self.wait_for(port)
        self.python(f"import requests; requests.put('http://{HEAD}:9000/bucket').raise_for_status()")

    def python(self, code):
        done = self.run(sys.executable, "-c", code)
        assert done.returncode == 0, done.stderr
        return done.stdout
