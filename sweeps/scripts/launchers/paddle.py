"""PaddlePaddle's launcher."""

from .base import Launcher, NodePlacement


class Paddle(Launcher):
    name = "paddle"
    modules = ("paddle.distributed.launch",)
    rank_variable = "PADDLE_TRAINER_ID"
    owned = frozenset(
        {"master", "rank", "nnodes", "nproc_per_node", "log_dir", "devices", "gpus", "npus", "xpus", "host"}
        | {"ips", "start_port", "job_id", "max_restart", "elastic_level", "elastic_timeout", "selected_gpus"}
    )
    device_lists = ("devices", "gpus", "npus", "xpus", "selected_gpus")
    variables = (
        *("POD_IP", "PADDLE_MASTER", "PADDLE_DEVICES", "PADDLE_NNODES", "PADDLE_NPROC_PER_NODE"),
        *("PADDLE_RANK", "PADDLE_LOG_DIR", "PADDLE_IPS", "PADDLE_ELASTIC_", "PADDLE_TRAINER"),
        *("PADDLE_START_PORT", "DISTRIBUTED_TRAINER_ENDPOINTS", "FLAGS_START_PORT", "FLAGS_FIXED_PORT"),
        "FLAGS_selected_",
    )

    def arguments(self, placement: NodePlacement) -> list[str]:
        where = (
            f"--devices={','.join(placement.devices)}"
            if placement.devices
            else f"--nproc_per_node={placement.ranks}"
        )
        across = [
            f"--master={placement.master}:{placement.port}",
            f"--nnodes={placement.nodes}",
            f"--rank={placement.node}",
        ]
        return [
            *("-m", "paddle.distributed.launch", where, f"--host={placement.address}", "--max_restart=0"),
            f"--log_dir={placement.scratch}",
            *(across if placement.nodes > 1 else []),
        ]
