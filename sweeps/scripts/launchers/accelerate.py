"""Hugging Face's launcher. Its flags override its config file, all but those that choose what it starts."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .base import Launcher, NodePlacement, flag_name, module_line

_CONFIG_FLAGS = ("config_file", "accelerate_config")
_ENGINES = frozenset({"use_deepspeed", "use_fsdp", "use_megatron_lm", "tpu"})


class Accelerate(Launcher):
    name = "accelerate"
    modules = ("accelerate.commands.launch",)
    switches = _ENGINES | frozenset(
        {"cpu", "multi_gpu", "same_network", "m", "module", "no_python", "q", "quiet", "debug"}
        | {"enable_cpu_affinity", "use_parallelism_config", "fp8_use_autocast_during_eval", "fp16", "bf16"}
        | {"downcast_bf16", "dynamo_use_fullgraph", "dynamo_use_dynamic", "dynamo_use_regional_compilation"}
    )
    owned = frozenset(
        {"num_processes", "num_machines", "machine_rank", "main_process_ip", "main_process_port", "gpu_ids"}
        | {"rdzv_backend", "rdzv_conf", "same_network", "max_restarts", "multi_gpu", "mpirun_hostfile"}
        | {"deepspeed_hostfile", "deepspeed_multinode_launcher"}
        | {"deepspeed_inclusion_filter", "deepspeed_exclusion_filter"}
    )
    node_counts = ()
    rank_counts = ("num_processes",)

    def arguments(self, placement: NodePlacement) -> list[str]:
        flags = {
            "num_processes": placement.nodes * placement.ranks,
            "num_machines": placement.nodes,
            "machine_rank": placement.node,
            "main_process_ip": placement.master,
            "main_process_port": placement.port,
            "gpu_ids": "all",
            "rdzv_backend": "static",
            "deepspeed_multinode_launcher": "standard",  # the others use ssh
        }
        return module_line(self.modules[0], flags)

    def adjustments(
        self, placement: NodePlacement, options: Sequence[str], env: Mapping[str, str], cwd: Path
    ) -> tuple[list[str], dict[str, str]]:
        """It starts several ranks, also on CPUs, only with `--multi_gpu` or an engine such as DeepSpeed."""
        config = read_config(options, env, cwd)
        has_engine = not _ENGINES.isdisjoint(map(flag_name, options))
        kind = "" if config is None else str(config.get("distributed_type", "NO"))
        if placement.nodes * placement.ranks == 1 or has_engine or not kind.startswith(("NO", "MULTI_")):
            return list(options), {}
        on_cpu = "--cpu" in options or not placement.devices
        kept = [option for option in options if option != "--cpu"]
        return [*kept, "--multi_gpu"], {"ACCELERATE_USE_CPU": "true"} if on_cpu else {}

    def gives_ranks(self, placement: NodePlacement) -> bool:
        return placement.nodes * placement.ranks > 1


def named_config(options: Sequence[str]) -> str | None:
    """The config file that the options name, if any."""
    words = [part for option in options for part in option.split("=", 1)]
    pairs = itertools.pairwise(words)
    return next((value for flag, value in pairs if flag_name(flag) in _CONFIG_FLAGS), None)


def read_config(options: Sequence[str], env: Mapping[str, str], cwd: Path) -> dict[str, Any] | None:
    """Reads the config file that the options name, or else the default. None if a named one is unreadable."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    cache = Path(env.get("XDG_CACHE_HOME", "~/.cache"))
    default = Path(env.get("HF_HOME", cache / "huggingface")) / "accelerate/default_config.yaml"
    named = named_config(options)
    try:
        config = YAML(typ="safe").load((cwd / Path(named or default).expanduser()).read_bytes())
    except (OSError, ValueError, RuntimeError, YAMLError):
        config = None
    return config if isinstance(config, dict) else None if named else {}
