"""Starts a module of the benchmarks on CPU ranks, with no orchestrator around it."""

import sys

ENVIRONMENT = {
    "DS_ACCELERATOR": "cpu",
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "PYTHONUNBUFFERED": "1",
}


def torchrun(ranks: int, module: str, *arguments: str) -> list[str]:
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    return [*launcher, "--nproc-per-node", str(ranks), "-m", module, *arguments]
