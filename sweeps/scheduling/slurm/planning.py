"""Plans a sweep on the login node, for the nodes that its job will have."""

from pathlib import Path

from ...core.errors import InputError, Problem
from ...core.hardware import Hardware, Resources
from ...file.settings import Slurm, read_settings
from ...planning.plan import Plan
from ...planning.source import SweepSource
from ...store.folder import SweepFolder
from .jobs import cpus_of


def _nodes(asked: Slurm, cpus: int | None) -> Hardware:
    node: Resources = {"CPU": cpus or 1, "GPU": asked.gpus_per_node}
    return Hardware((node,) * asked.nodes)


def plan_job(source: SweepSource, dir: Path | None, to_run: bool) -> tuple[Plan, Slurm, int | None]:
    """The plan, what the job asks for, and its cores on each node. Raises InputError.

    The nodes choose the profile, which may in turn have a `slurm` of its own.
    """
    remembered = SweepFolder(dir).last_profile() if dir else None
    asked = read_settings(source.with_options(source.document))[0].slurm or Slurm()
    asked = read_settings(source.layered(_nodes(asked, cpus_of(asked)), remembered)[0])[0].slurm or asked
    cpus = cpus_of(asked)
    plan = source.plan(_nodes(asked, cpus), remembered, to_run)
    if plan.settings.slurm is None:
        fix = "Add, for example, `slurm: {nodes: 1, gpus_per_node: 8, time: 24h}`."
        raise InputError(*plan.document.placed([Problem("the sweep has no key `slurm`", fix)]))
    if plan.settings.slurm != asked:
        cause = "`slurm` asks for nodes that choose another profile, which asks for other nodes"
        raise InputError(Problem(cause, "Choose one with `--profile`."))
    return plan, asked, cpus
