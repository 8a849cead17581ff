"""MindSpore's launcher. It runs the script once more, with no rank, as its scheduler."""

from .base import Launcher, NodePlacement


class Msrun(Launcher):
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
        "MS_SCHED_",
        "MS_WORKER_NUM",
        "MS_ROLE",
        "MS_NODE_ID",
        "RANK_ID",
        "RANK_TABLE_FILE",
        "DEVICE_ID",
    )

    def arguments(self, placement: NodePlacement) -> list[str]:
        return [
            *("-m", "mindspore.parallel.cluster.run", f"--worker_num={placement.nodes * placement.ranks}"),
            *(
                f"--local_worker_num={placement.ranks}",
                f"--node_rank={placement.node}",
                f"--master_addr={placement.master}",
            ),
            *(f"--master_port={placement.port}", f"--log_dir={placement.scratch}", "--join=True"),
        ]
