"""PyTorch's launcher."""

from .base import Launcher, NodePlacement


class Torchrun(Launcher):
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
        return [
            *("-m", "torch.distributed.run", f"--nnodes={placement.nodes}", f"--node_rank={placement.node}"),
            *(
                f"--nproc_per_node={placement.ranks}",
                f"--master_addr={placement.master}",
                f"--master_port={placement.port}",
            ),
            f"--log_dir={placement.scratch}",
        ]

    def ranks(self, flags: dict[str, str], visible: int | None) -> int | None:
        return super().ranks({"nproc_per_node": "1", **flags}, visible)
