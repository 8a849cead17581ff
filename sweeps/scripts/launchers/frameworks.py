"""The launchers that come with PyTorch, DeepSpeed, PaddlePaddle and MindSpore."""

import base64
import json

from .base import Launcher, NodePlacement, module_line


class Torchrun(Launcher):
    """PyTorch's launcher."""

    name = "torchrun"
    modules = ("torch.distributed.run", "torch.distributed.launch")
    switches = frozenset(
        {"standalone", "m", "module", "no_python", "run_path", "use_env", "virtual_local_rank"}
    )
    owned = frozenset(
        {"nnodes", "nproc_per_node", "node_rank", "master_addr", "master_port", "local_addr", "standalone"}
        | {"rdzv_backend", "rdzv_endpoint", "rdzv_id", "rdzv_conf", "max_restarts", "use_env", "run_path"}
        | {"log_dir", "r", "redirects", "t", "tee", "local_ranks_filter"}
    )
    variables = ("PET_",)

    def arguments(self, placement: NodePlacement) -> list[str]:
        flags = {
            "nnodes": placement.nodes,
            "node_rank": placement.node,
            "nproc_per_node": placement.ranks,
            "master_addr": placement.master,
            "master_port": placement.port,
            "log_dir": placement.scratch,
        }
        return module_line(self.modules[0], flags)

    def ranks(self, flags: dict[str, str], visible: int | None) -> int | None:
        return super().ranks({"nproc_per_node": "1", **flags}, visible)


class DeepSpeed(Launcher):
    """Starts `deepspeed.launcher.launch` on each node, as the `deepspeed` command does.

    That command itself reads /job/hostfile, may use ssh, and renumbers the visible devices from 0.
    """

    name = "deepspeed"
    modules = ("deepspeed.launcher.runner",)
    switches = frozenset(
        {"module", "no_python", "no_local_rank", "no_ssh", "no_ssh_check", "force_multi", "save_pid", "quiet"}
        | {"bind_cores_to_rank", "q", "elastic_training"}
    )
    owned = frozenset(
        {"H", "hostfile", "i", "include", "e", "exclude", "num_nodes", "num_gpus", "num_accelerators"}
        | {"master_port", "master_addr", "node_rank", "launcher", "launcher_args", "enable_each_rank_log"}
        | {"ssh_port", "no_ssh", "no_ssh_check", "force_multi", "save_pid", "venv_script", "world_info"}
        | {"bind_cores_to_rank", "bind_core_list", "elastic_training", "autotuning", "q", "quiet"}
    )
    node_counts = ("num_nodes",)
    rank_counts = ("num_gpus", "num_accelerators")
    device_lists = ("include", "i")

    def arguments(self, placement: NodePlacement) -> list[str]:
        # It takes this node's devices from the list, and only their number from those of the others.
        devices = placement.devices or list(map(str, range(placement.ranks)))
        world = {f"node-{node}": devices for node in range(placement.nodes)}
        encoded = base64.urlsafe_b64encode(json.dumps(world).encode()).decode()
        flags = {"world_info": encoded, "node_rank": placement.node}
        master = {"master_addr": placement.master, "master_port": placement.port}
        return module_line("deepspeed.launcher.launch", flags | master)


class Paddle(Launcher):
    """PaddlePaddle's launcher."""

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
        flags: dict[str, object] = {"nproc_per_node": placement.ranks}
        if placement.devices:
            flags = {"devices": ",".join(placement.devices)}
        flags |= {"host": placement.address, "max_restart": 0, "log_dir": placement.scratch}
        if placement.nodes > 1:
            master = f"{placement.master}:{placement.port}"
            flags |= {"master": master, "nnodes": placement.nodes, "rank": placement.node}
        return module_line(self.modules[0], flags)


class Msrun(Launcher):
    """MindSpore's launcher. It runs the script once more, with no rank, as its scheduler."""

    name = "msrun"
    modules = ("mindspore.parallel.cluster.run",)
    rank_variable = "RANK_ID"
    owned = frozenset(
        {"worker_num", "local_worker_num", "master_addr", "master_port", "node_rank", "log_dir", "join"}
        | {"rank_table_file", "worker_log_name", "tail_worker_log", "bind_core", "bind_numa"}
    )
    node_counts = ()
    rank_counts = ("worker_num", "local_worker_num")
    variables = (
        *("MS_SCHED_", "MS_WORKER_NUM", "MS_ROLE", "MS_NODE_ID"),
        *("RANK_ID", "RANK_TABLE_FILE", "DEVICE_ID"),
    )

    def arguments(self, placement: NodePlacement) -> list[str]:
        flags = {
            "worker_num": placement.nodes * placement.ranks,
            "local_worker_num": placement.ranks,
            "node_rank": placement.node,
            "master_addr": placement.master,
            "master_port": placement.port,
            "log_dir": placement.scratch,
            "join": True,
        }
        return module_line(self.modules[0], flags)
