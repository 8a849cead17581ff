"""`sweep doctor`: what stands between this machine and a sweep."""

import importlib.metadata
import importlib.util
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.distribution import WHOLE, installed
from ..core.errors import InputError, counted
from ..core.hardware import Hardware, c_compiler
from ..core.messages import Assignment, Ended, Entry, Event
from ..core.quiet import IMPATIENT_MLFLOW, QUIET_MLFLOW
from ..core.scoring.curve import Curve, Report
from ..core.scoring.objective import Objective
from ..core.secrets.redaction import Redactor
from ..core.trial import Trial
from ..core.variables import VISIBLE_DEVICES
from ..gangs.config import GangConfig
from ..gangs.coordinator import Coordinator
from ..gangs.node import GangNode, NodeShare
from ..own.search_spaces import Layout
from ..planning.plan import Plan
from ..planning.source import SweepSource
from ..scheduling import cluster
from ..scheduling.gpus import torch_failure
from ..store.checkpoints import FolderStore, open_store
from ..store.folder import SweepFolder
from ..store.lock import has_flock

_LOW_DISK = 10e9
_SECONDS = 120


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "FAILED"]
    topic: str
    text: str
    fix: str = ""


def diagnose(source: SweepSource | None) -> Iterator[Finding]:
    yield from _versions()
    hardware = cluster.find_hardware()
    yield _devices(hardware)
    yield from _compilers()
    yield from map(_disk, dict.fromkeys([Path.cwd(), Path(tempfile.gettempdir())]))
    yield _locks(Path.cwd())
    if source:
        try:
            yield from _stores(source.plan(hardware, None, to_run=True))
        except InputError as error:
            yield Finding("FAILED", "sweep file", "it cannot run here", str(error))
    if importlib.util.find_spec("torch"):
        yield _all_reduce(hardware)
    else:
        yield Finding("note", "all-reduce", "not tried, since there is no torch")


def _versions() -> Iterator[Finding]:
    from packaging.requirements import Requirement

    found = []
    for need in map(Requirement, importlib.metadata.requires(installed()) or ()):
        is_optional = need.marker is not None
        if is_optional and not any(
            need.marker and need.marker.evaluate({"extra": one}) for one in ("megatron", "postgres")
        ):
            continue
        fix = f"pip install '{need.name}{need.specifier}'"
        try:
            version = importlib.metadata.version(need.name)
        except importlib.metadata.PackageNotFoundError:
            yield Finding(
                "note" if is_optional else "FAILED", "versions", f"{need.name} is not installed", fix
            )
            continue
        if not need.specifier.contains(version, prereleases=True):
            yield Finding(
                "FAILED", "versions", f"{need.name} is {version}, and sweep needs {need.specifier}", fix
            )
        elif need.name in ("torch", "ray", "deepspeed", "megatron-core", "optuna", "mlflow", "transformers"):
            found.append(f"{need.name} {version}")
    yield Finding("ok", "versions", ", ".join([f"Python {sys.version.split()[0]}", *dict.fromkeys(found)]))


def _devices(hardware: Hardware) -> Finding:
    counts = hardware.counts()
    text = ", ".join(f"{count} {kind[:-1].upper()}s" for kind, count in counts.items() if count)
    if counts["gpus"]:
        if failure := torch_failure(None, {}, needs_torch=installed() == WHOLE):
            return Finding("FAILED", "devices", f"{text}, but {failure.cause}", failure.fix)
    elif shutil.which("nvidia-smi"):
        fix = f"Check `nvidia-smi`, and that {VISIBLE_DEVICES['gpu']} does not hide them."
        return Finding("note", "devices", f"{text}; there is an NVIDIA driver, but no GPU is visible", fix)
    return Finding("ok", "devices", text)


def _compilers() -> Iterator[Finding]:
    if found := c_compiler():
        yield Finding("ok", "C compiler", found)
    else:
        fix = "Megatron on GPUs then runs without its fusions, and `torch.compile` fails. Install gcc and "
        yield Finding("note", "C compiler", "there is none, or no Python.h", f"{fix}Python's headers.")
    if found := shutil.which(os.environ.get("CXX", "c++")):
        yield Finding("ok", "C++ compiler", found)
    else:
        fix = "Built-in tasks need none. DeepSpeed's own optimisers and offload do: install g++."
        yield Finding("note", "C++ compiler", "there is none", fix)


def _disk(folder: Path) -> Finding:
    free = shutil.disk_usage(folder).free
    fix = "Checkpoints need about 14 bytes for each parameter. Free some space, or use `--dir`." * (
        free < _LOW_DISK
    )
    return Finding("note" if fix else "ok", "disk", f"{free / 1e9:.1f} GB free in {folder}", fix)


def _tried(topic: str, fix: str, attempt: Callable[[], object]) -> Finding:
    try:
        attempt()
    except Exception as error:
        return Finding("FAILED", topic, Redactor()(str(error).strip().partition("\n")[0])[:300], fix)
    return Finding("ok", topic, "works")


def _locks(folder: Path) -> Finding:
    def lock() -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch, SweepFolder(scratch).locked():
            pass

    topic, fix = "file locks", "Put the sweep folder elsewhere with `--dir`."
    if not os.access(folder, os.W_OK):
        return Finding("note", topic, f"not tried, since {folder} is read-only", fix)
    finding = _tried(topic, fix, lock)
    if finding.state == "ok" and not has_flock(folder):
        return Finding("ok", topic, f"{folder} has none, so a heartbeat keeps a second run out")
    return finding


def _stores(plan: Plan) -> Iterator[Finding]:
    storage = plan.settings.storage

    def mlflow() -> None:
        os.environ.update(IMPATIENT_MLFLOW | QUIET_MLFLOW)
        from mlflow import MlflowClient

        MlflowClient(storage.tracking).search_experiments(max_results=1)

    def artifacts() -> None:
        from mlflow import MlflowClient

        from ..tracking.writer import is_server, open_experiment

        client = MlflowClient(storage.tracking)
        if not (is_server(storage.tracking) or client.get_experiment_by_name(plan.settings.experiment)):
            return
        run = client.create_run(
            open_experiment(client, plan.settings.experiment), run_name="sweep doctor"
        ).info
        try:
            client.log_text(run.run_id, "probe", "probe.txt")
        finally:
            client.set_terminated(run.run_id)
            client.delete_run(run.run_id)

    def database() -> None:
        import sqlalchemy

        from ..tracking.database import with_driver

        sqlalchemy.create_engine(with_driver(storage.study or "")).connect().close()

    def checkpoints() -> None:
        store = open_store(plan.checkpoint_storage, Path(), "doctor")
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "probe").write_text("probe")
            store.put(Path(scratch), "probe")
        store.delete("probe")

    yield Finding("ok", "sweep file", counted(plan.size, "trial"))
    if storage.tracking:
        fix = "Check the URI, that the server runs, and MLFLOW_TRACKING_*."
        yield (reached := _tried("storage.tracking", fix, mlflow))
        if reached.state == "ok":
            fix = "Install the client of the server's artifact store, such as boto3, and give it credentials."
            yield _tried("storage.tracking's files", fix, artifacts)
    if storage.study:
        fix = "Check the URL and the password. PostgreSQL needs the extra `postgres`."
        yield _tried("storage.study", fix, database)
    if storage.checkpoints:
        fix = "Check that it exists and can be written, and AWS_*."
        yield _tried("storage.checkpoints", fix, checkpoints)


def add_ranks(trial: Trial) -> None:
    """Runs on the ranks of the trial gang."""
    import torch

    device = f"cuda:{trial.rank}" if trial.device == "gpu" else "cpu"
    torch.distributed.init_process_group("nccl" if trial.device == "gpu" else "gloo")
    total = torch.tensor(trial.rank + 1.0, device=device)
    torch.distributed.all_reduce(total)
    trial.report({"total": total})


def _all_reduce(hardware: Hardware) -> Finding:
    device = "gpu" if hardware.counts()["gpus"] > 1 else "cpu"
    events: list[Event] = []
    with tempfile.TemporaryDirectory() as scratch:
        entry = Entry(module=__name__, function=add_ranks.__name__)
        gang_config = GangConfig(
            entry, device, scratch, {}, _SECONDS, 0, _SECONDS, False, False, FolderStore(Path(scratch))
        )
        coordinator = Coordinator(gang_config, [GangNode(gang_config, NodeShare(ranks=2, cores=2))])
        layout: dict[str, Any] = asdict(Layout(data=2))
        coordinator.start(Assignment("0" * 12, {}, layout, scratch, {}, Curve(Objective("total", "max"))))
        try:
            while not (events and isinstance(ended := events[-1], Ended)):
                events += coordinator.events(1)
        finally:
            coordinator.close()
    topic = f"all-reduce on two {device.upper()} ranks"
    if [event.metrics for event in events if isinstance(event, Report)] == [{"total": 3}]:
        return Finding("ok", topic, "works")
    cause, _, details = (ended.error or "the sum is wrong").partition("\n")
    fix = "Run again with NCCL_DEBUG=INFO. In a container, give it more shared memory, and loopback."
    return Finding("FAILED", topic, cause, f"{details}\n{fix}".strip())
