"""PaddlePaddle's launcher."""

from .base import Launcher, Seat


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

    def arguments(self, seat: Seat) -> list[str]:
        where = f"--devices={','.join(seat.devices)}" if seat.devices else f"--nproc_per_node={seat.ranks}"
        across = [f"--master={seat.master}:{seat.port}", f"--nnodes={seat.nodes}", f"--rank={seat.node}"]
        return [
            *("-m", "paddle.distributed.launch", where, f"--host={seat.address}", "--max_restart=0"),
            f"--log_dir={seat.scratch}",
            *(across if seat.nodes > 1 else []),
        ]
