"""`sweep submit` without a Slurm: its script, its refusals, and a run that is seen from another host."""

import os
import shlex
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.file.settings import Settings, Slurm
from sweeps.scheduling.slurm import jobs
from sweeps.scheduling.slurm.jobs import cpus_of
from sweeps.scheduling.slurm.script import plan_job
from sweeps.store.folder import SweepFolder
from tests.support import LOSS, refusal, sweep, write

FILE = "command: echo\nobjective: {metric: loss, mode: min}\n"
SINFO = """#!/bin/sh
echo "gpu* 64 gpu:a100:8(S:0-1)"
echo "gpu* 16 gpu:1"
echo "mixed 48 gpu:t4:2,gpu:v100:4,shard:60"
echo "plain 128 (null)"
"""


@pytest.fixture(autouse=True)
def only_sinfo(monkeypatch, tmp_path):
    write(tmp_path / "bin/sinfo", SINFO).chmod(0o755)
    write(tmp_path / "bin/echo", "").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))


def planned(text, *options):
    return plan_job(Sweep.from_file(write("s.yaml", FILE + text), None, options)._source, None, True)


def test_a_dry_run_prints_the_script_keeps_text_as_text_and_writes_nothing():
    keys = "name: 'a \"b\" #1'\nranks: 16\n"
    keys += "slurm: {nodes: 2, gpus_per_node: 8, time: 36h, memory: 1GiB, account: 42}"
    done = sweep("submit", write("s.yaml", FILE + keys), "--dry-run", "--set", "env.A=$(x); 'y'")
    lines = done.stdout.splitlines()
    wanted = [
        "--nodes=2",
        "--gres=gpu:8",
        "--cpus-per-task=64",
        "--mem=1024M",
        "--time=36:00:00",
        "--account=42",
    ]
    wanted += ['--job-name="sweep-a \\"b\\" #1"', "--signal=B:USR2@120", "--requeue"]
    assert {f"#SBATCH {one}" for one in wanted} <= set(lines), done.stdout + done.stderr
    assert "it's a 100%% 文件夹/runs/a" in done.stdout
    assert shlex.split(lines[-2])[1] == str(Path.cwd())
    assert "--set=env.A=$(x); 'y'" in shlex.split(lines[-1])
    assert [file.name for file in Path().iterdir()] == ["s.yaml"]
    done = sweep("submit", "s.yaml")
    assert (done.returncode, "there is no `sbatch` on this machine" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("asked", "cpus"),
    [
        ({"gpus_per_node": 2}, 16),
        ({"gpus_per_node": 1}, 8),
        ({"gpus_per_node": 3, "partition": "mixed"}, 24),
        ({"gpus_per_node": 1, "partition": "plain"}, None),
        ({"gpus_per_node": 2, "cpus_per_node": 5}, 5),
    ],
)
def test_a_job_gets_the_cores_that_go_with_its_gpus(asked, cpus):
    assert cpus_of(Slurm(**asked)) == cpus


@pytest.mark.parametrize(("written", "seconds"), [("90m", 5400), ("24:00:00", 86400), ("2-01:00:30", 176430)])
def test_a_time_is_written_our_way_or_slurms_and_is_read_again_from_the_folder(written, seconds):
    plan, asked, _ = planned(f"slurm:\n  time: {written}")
    assert (
        asked.time
        == Settings(objective=LOSS, slurm=plan.public_settings().to_json()["slurm"]).slurm.time
        == seconds
    )


def test_the_jobs_nodes_choose_the_profile_which_may_ask_for_more_time():
    profiles = "profiles: {big: {when: gpus > 4, slurm: {time: 2h}}, small: {when: gpus == 0}}"
    plan, asked, _ = planned(f"slurm: {{gpus_per_node: 2}}\n{profiles}", "slurm.nodes=4")
    assert (plan.profile, plan.placement.devices, asked.time) == ("big", 8, 7200)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("", "the sweep has no key `slurm`"),
        ("slurm: {time: 120}", "write it like 30m or 24h"),
        ("slurm: {gpus: 8}", "unknown key `slurm.gpus`"),
        ('slurm: {partition: "a\\nrm x"}', "one line of text"),
        ("slurm: {options: [exclusive]}", "slurm.options"),
        ("slurm: {gpus_per_node: 2}\nranks: 4", "the largest node has 2"),
    ],
)
def test_what_would_fail_in_the_job_is_refused_before_it_is_queued(keys, said):
    assert said in refusal(planned, keys)


def test_a_run_on_another_host_is_seen_by_its_heartbeat_where_locks_are_not_shared():
    lock = write("s/sweep.lock", "process 7 on another-host")
    assert SweepFolder("s").is_locked()
    os.utime(lock, (0, 0))
    assert not SweepFolder("s").is_locked()


def submitted_before(tmp_path, squeue):
    """A folder whose job had the id 7. The next job gets 8."""
    write(tmp_path / "bin/squeue", f"#!/bin/sh\n{squeue}\n").chmod(0o755)
    write(tmp_path / "bin/sbatch", "#!/bin/sh\necho 8\n").chmod(0o755)
    write("s.yaml", FILE + "slurm: {nodes: 1}")
    write("runs/s/sweep.lock", "")
    return write("runs/s/slurm.json", '{"id": "7", "name": "sweep-s"}')


def test_a_job_is_not_taken_for_ended_while_slurms_controller_is_down(tmp_path):
    record = submitted_before(tmp_path, "echo 'Unable to contact slurm controller' >&2; exit 1")
    for command in (("stop", "runs/s"), ("submit", "s.yaml"), ("results", "runs/s")):
        done = sweep(*command)
        assert (done.returncode, done.stdout) == (2, "")
        assert "whether job 7 has ended: Unable to contact slurm controller" in done.stderr
    assert '"7"' in record.read_text()


def test_a_job_that_slurm_has_forgotten_has_ended(tmp_path):
    submitted_before(tmp_path, "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1")
    assert sweep("submit", "s.yaml").stdout.startswith("Submitted Slurm job 8.")


@pytest.mark.parametrize(("state", "goes_on"), [("PENDING", True), ("COMPLETED", False)])
def test_watching_goes_on_while_a_requeued_job_waits(tmp_path, monkeypatch, state, goes_on):
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0)
    submitted_before(tmp_path, f"echo '{os.getuid()}|{state}|(BeginTime)|sweep-s'")
    assert jobs.is_running_or_queued(SweepFolder("runs/s")) == goes_on


def test_cores_that_are_reserved_are_not_asked_for(tmp_path):
    write(
        tmp_path / "bin/sinfo",
        '#!/bin/sh\n[ $1 = --clusters=far ] && echo "CLUSTER: far\na 64 gpu:8 n1\nb 64 gpu:8 n2"',
    )
    nodes = "NodeName=n1 CPUEfctv=56 CPUTot=64\nNodeName=n2 CPUTot=64 CoreSpecCount=2 ThreadsPerCore=2"
    write(tmp_path / "bin/scontrol", f'#!/bin/sh\necho "{nodes}"').chmod(0o755)
    assert [cpus_of(Slurm(gpus_per_node=8, options=["-M far", f"--partition={one}"])) for one in "ab"] == [
        56,
        60,
    ]


def test_a_job_is_found_on_another_cluster_under_another_name_whatever_squeues_defaults(
    tmp_path, monkeypatch
):
    shown = f"echo 'CLUSTER: far'; echo '{os.getuid()}|PENDING|(Priority)|mine'"
    submitted_before(tmp_path, f'[ "$1$SQUEUE_STATES" = --clusters=far ] && {{ {shown}; }}; exit 0')
    write(tmp_path / "bin/sbatch", "#!/bin/sh\necho '8;far'")
    write(tmp_path / "bin/scancel", '#!/bin/sh\necho "$@" > cancelled').chmod(0o755)
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    assert "squeue --clusters=far -j 8" in sweep("submit", "s.yaml", "--set", "slurm.options=[-Jmine]").stdout
    assert "Slurm job 8 is pending" in sweep("submit", "s.yaml").stderr
    jobs.cancel(jobs.job_of(SweepFolder("runs/s")))
    assert Path("cancelled").read_text() == "--clusters=far 8\n"
