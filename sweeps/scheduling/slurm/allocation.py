"""Ray on the nodes of a Slurm job. The head is in the driver's process, and `srun` starts the other nodes.

Ray's own launcher for Slurm, `symmetric-run`, ends with `ray stop`, which would also end another job's Ray on
a shared node. Here each job has its own token and ports, and ends only what it started.
"""

import contextlib
import json
import os
import secrets
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

from ...core import signals
from ...own import own_program
from .. import cluster

_JOIN_SECONDS, _END_SECONDS = 600, 20


def _allocated(gpus: int) -> dict[str, str]:
    """Has Ray count what Slurm gave this node. Without cgroups it would find the whole machine."""
    resources = {"CPU": int(os.environ["SLURM_CPUS_ON_NODE"]), "GPU": gpus}
    return {"RAY_OVERRIDE_RESOURCES": json.dumps(resources)}


@contextlib.contextmanager
def ray_on_all_nodes(gpus: int) -> Iterator[None]:
    """Runs Ray on the whole job, with `gpus` on each node, for the sweeps inside. Raises InputError."""
    others = int(os.environ["SLURM_JOB_NUM_NODES"]) - 1
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with contextlib.ExitStack() as stack:
        stack.enter_context(cluster.environment(token | _allocated(gpus)))
        if others:
            stack.enter_context(cluster.running(cluster.find_hardware(), as_head=True))
            stack.enter_context(_joined(others, gpus))
        yield


@contextlib.contextmanager
def _joined(others: int, gpus: int) -> Iterator[None]:
    import ray

    step = [
        *("srun", f"--nodes={others}", f"--ntasks={others}", "--ntasks-per-node=1", "--mpi=none"),
        *(f"--exclude={os.environ['SLURMD_NODENAME']}", "--export=ALL", "--chdir=/", "--input=all"),
        *(f"--cpus-per-task={cpus}" for cpus in filter(None, [os.environ.get("SLURM_CPUS_PER_TASK")])),
    ]
    program = own_program(__name__, ray.get_runtime_context().gcs_address, str(gpus))
    with subprocess.Popen([*step, *program], stdin=subprocess.PIPE, start_new_session=True) as srun:
        assert srun.stdin
        try:
            deadline = time.monotonic() + _JOIN_SECONDS
            while (joined := len(cluster.find_hardware().nodes) - 1) < others:
                if srun.poll() is not None or time.monotonic() > deadline:
                    fix = f"Every node needs {sys.executable}, and must reach this one. Its error is above."
                    raise cluster.unusable(f"only {joined} of the job's {others} other nodes joined Ray", fix)
                time.sleep(0.2)
            yield
        finally:
            srun.stdin.close()
            try:
                srun.wait(_END_SECONDS)
            except subprocess.TimeoutExpired:
                srun.terminate()


def serve() -> None:
    """Runs one of the other nodes, until its standard input is closed."""
    address, gpus = sys.argv[1:]
    ports = ("min-worker-port", "max-worker-port", "dashboard-agent-listen-port")  # the rest default to any
    signal.pthread_sigmask(signal.SIG_BLOCK, signals.ENDING)
    with cluster.private_folder() as folder:
        command = [
            *(sys.executable, "-m", "ray.scripts.scripts", "start", f"--address={address}", "--block"),
            *(f"--temp-dir={folder}", f"--object-store-memory={cluster.OBJECT_STORE_BYTES}"),
            *(f"--{port}=0" for port in ports),
        ]
        env = os.environ | _allocated(int(gpus)) | cluster.node_variables(folder)
        node = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        while node.poll() is None and not select.select([sys.stdin], [], [], 1)[0]:
            pass
        sys.exit(node.poll())
