"""A real Slurm of two nodes with two pretend GPUs each, in a network namespace that has only loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import time

import pytest

from tests.support import isolated, started, wait_until, write

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=2,batch_sched_delay=0
MailProg=/bin/true
KillWait=60
GresTypes=gpu
NodeName=n1 NodeAddr=127.0.0.1 NodeHostname={host} Port=7001 CPUs=2 Gres=gpu:2
NodeName=n2 NodeAddr=127.0.0.1 NodeHostname={host} Port=7002 CPUs=2 Gres=gpu:2
PartitionName=gpu Nodes=n1,n2 Default=YES
"""


class Slurm:
    def __init__(self, stack, folder):
        if not shutil.which("slurmctld"):
            pytest.skip("needs Debian's slurmctld, slurmd, slurm-client and munge")
        config = CONFIG.format(host=socket.gethostname().partition(".")[0], folder=folder)
        self.env = {"SLURM_CONF": str(write(folder / "slurm.conf", config))}
        write(folder / "gres.conf", "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n")
        write(folder / "key", secrets.token_hex(64)).chmod(0o600)
        # Slurm resolves no address, not even 127.0.0.1, on a machine that has only that one.
        holding = isolated("sh", "-c", "ip addr add 127.0.0.2/8 dev lo && echo && exec sleep 7200")
        holder = stack.enter_context(started(*holding, stdout=subprocess.PIPE))
        holder.stdout.readline()
        self._inside = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]

        def start(*command):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            stack.enter_context(started(*self._inside, *command, env=os.environ | self.env, cwd="/", **quiet))

        files = (f"--{name}-file={folder}/{name}" for name in ("key", "pid", "seed", "log"))
        start("munged", "--foreground", "--force", f"--socket={folder}/munge", *files)
        wait_until((folder / "munge").exists)
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: self.run("sinfo", "-h", "-o", "%D %T").stdout.strip() == "2 idle")

    def end_jobs(self):
        """They are no descendants of the daemons."""
        self.run("scancel", "--partition=gpu")
        wait_until(lambda: not self.run("squeue", "-h").stdout)

    def run(self, *command):
        """As on a login node."""
        words = [*self._inside, *map(str, command)]
        return subprocess.run(words, env=os.environ | self.env, capture_output=True, text=True)

    def state(self, job):
        """Empty once it has ended. A requeued job is spared its wait."""
        if (state := self.run("squeue", "-h", "-j", job, "-o", "%T").stdout.strip()) == "PENDING":
            time.sleep(2)  # slurmd ends a job that starts in the second in which its credential was revoked
            self.run("scontrol", "update", f"jobid={job}", "starttime=now")
        return state
