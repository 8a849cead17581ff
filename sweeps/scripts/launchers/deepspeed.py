"""DeepSpeed's launcher."""

import base64
import json

from .base import Launcher, NodePlacement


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
        return [
            *("-m", "deepspeed.launcher.launch", f"--world_info={encoded}", f"--node_rank={placement.node}"),
            *(f"--master_addr={placement.master}", f"--master_port={placement.port}"),
        ]
