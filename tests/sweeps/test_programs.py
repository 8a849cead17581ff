"""Which program a command means, and what one that starts its own ranks is told."""

import os
import shutil
import sys
from pathlib import Path

from sweeps.scripts.job import search_path
from tests.support import write


def installed(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    write(name, text).chmod(0o755)
    return str(Path(name).absolute())


def test_the_users_path_decides_which_program_a_name_means():
    own, other = installed("bin/tune", "#!/bin/sh"), installed("env/bin/python", "")
    of_env = installed("env/bin/tune", f"#!{other}")
    first, second = (str(Path(one).parent) for one in (own, other))

    def meant(name, folders, program, python=sys.executable):
        return shutil.which(name, path=search_path(python, os.pathsep.join(folders), program))

    ours = Path(sys.executable).parent
    assert [meant(name, [first, second], "bash") for name in ("tune", "python")] == [own, f"{ours}/python"]
    assert [meant(name, [second], "tune") for name in ("tune", "python")] == [of_env, other]
    assert meant("tune", [first], "tune", python=other) == of_env
    assert meant("tune", [], "tune") == f"{ours}/tune"
