"""What a launcher starts in place of the user's script.

It runs the script with a log of its own, and writes how that ended to a status file. So the arguments pass
through no launcher, and a failure is known at once, whatever the launcher makes of it. It runs under the
user's interpreter, which may be old, and so imports nothing of ours.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def _write_status(path: Path, facts: object) -> None:
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(facts))
    draft.replace(path)


def main() -> int:
    worker_spec_file = Path(os.environ.pop("SWEEP_WORKER_SPEC"))
    worker_spec = json.loads(worker_spec_file.read_text())
    os.environ.update(worker_spec["env"], SWEEP_WORKER=str(os.getpid()))
    rank = os.environ.get(worker_spec["rank_variable"])
    if rank is None or os.environ.get("MS_ROLE") == "MS_SCHED":
        name, log = "scheduler", worker_spec["launcher_log"]
    else:
        name, log = rank, worker_spec["logs"][rank]
    os.environ.update(worker_spec["rank_env"].get(name, {}))
    local_rank = str(int(rank or 0) % len(worker_spec["logs"]))
    arguments = [word.replace(worker_spec["local_rank"], local_rank) for word in worker_spec["arguments"]]
    status_file = worker_spec_file.with_name(f"{name}.worker")
    with Path(log).open("ab", buffering=0) as output:
        try:  # a launcher's own arguments, such as --local_rank, come first
            script = subprocess.Popen(
                worker_spec["program"] + sys.argv[1:] + arguments,
                stdout=output,
                stderr=output,
                close_fds=False,
            )
        except (OSError, ValueError) as error:
            output.write(f"{worker_spec['program'][0]} cannot be started: {error}\n".encode())
            _write_status(status_file, {"status": 127, "time": time.time(), "was_told": False})
            return 127
    told = []

    def pass_on(number: int, _: object) -> None:
        told.append(number)
        script.send_signal(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, pass_on)
    _write_status(status_file, {"pid": script.pid})
    status = script.wait()
    facts = {"status": status, "time": time.time(), "was_told": bool(told), "has_log": Path(log).exists()}
    _write_status(status_file, facts)
    return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
