"""Which program a command means, and what one that starts its own ranks is told."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.scripts.job import search_path
from sweeps.scripts.launchers.base import NodePlacement
from sweeps.scripts.launchers.programs import find_program
from tests.support import LOSS, write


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


def placed(line, ranks=2, devices=("4", "5"), **env):
    program, launch = find_program(line.split())
    placement = NodePlacement(0, 1, ranks, "127.0.0.1", "127.0.0.1", 1234, list(devices), Path("logs"))
    return program.placed(launch, placement, {"HF_HOME": str(Path.cwd()), **env}, Path())


def accelerates(words):
    from accelerate.commands.launch import launch_command_parser

    return launch_command_parser().parse_args(words)


@pytest.mark.heavy
def test_accelerates_own_parser_reads_the_gang_and_leaves_the_scripts_flags():
    line = (
        "accelerate launch --num-processes 8 --mixed_precision bf16 --main_process_port=1 -m fit --gpu_ids 7"
    )
    read = accelerates(placed(line)[0][2:])
    assert (read.num_processes, read.main_process_port, read.gpu_ids, read.multi_gpu) == (
        2,
        1234,
        "all",
        True,
    )
    assert (read.mixed_precision, read.module, read.training_script_args) == (
        "bf16",
        True,
        ["--gpu_ids", "7"],
    )


@pytest.mark.parametrize(
    ("options", "file", "is_added"),
    [
        ("", "none.yaml", True),
        ("--use_fsdp", "none.yaml", False),
        ("--config_file own.yaml", "own.yaml", False),
        ("", "accelerate/default_config.yaml", False),
    ],
)
def test_an_engine_that_the_user_chose_is_not_replaced_by_plain_data_parallel(options, file, is_added):
    installed(file, "distributed_type: DEEPSPEED")
    assert ("--multi_gpu" in placed(f"accelerate launch {options} fit.py")[0]) == is_added


@pytest.mark.parametrize(
    ("line", "start", "flags", "end"),
    [
        (
            "trl sft --deepspeed d --num_processes 8 --packing",
            "trl sft --deepspeed d --packing",
            "accelerate",
            "",
        ),
        ("tune run --master_port 1 r.py --config c", "tune run", "torchrun", "r.py --config c"),
        ("axolotl train c.yaml", "axolotl train c.yaml --", "accelerate", ""),
        (
            "axolotl train c --launcher torchrun -- --nnodes=3",
            "axolotl train c --launcher torchrun --",
            "torchrun",
            "",
        ),
    ],
)
def test_a_program_gets_the_gangs_size_and_port(line, start, flags, end):
    wanted = {
        "accelerate": {"--num_processes=2", "--main_process_port=1234", "--multi_gpu"},
        "torchrun": {"--nproc_per_node=2", "--nnodes=1", "--master_port=1234"},
    }
    words = placed(line)[0]
    assert (" ".join(words).startswith(start), " ".join(words).endswith(end)) == (True, True)
    assert (wanted[flags] - set(words), {"8", "1", "--nnodes=3"} & set(words)) == (set(), set())


@pytest.mark.parametrize("line", ["trl sft --packing", "tune run r.py --config c", "axolotl train c.yaml"])
def test_one_process_runs_as_it_is_written(line):
    assert placed(line, ranks=1) == (line.split(), {})


def test_variables_tell_llama_factory_and_swift_and_a_smaller_count_stays():
    assert placed("llamafactory-cli train c.yaml")[1] == {"NPROC_PER_NODE": "2", "FORCE_TORCHRUN": "1"}
    assert placed("swift sft", ranks=4, NPROC_PER_NODE="2")[1]["NPROC_PER_NODE"] == "2"


@pytest.mark.parametrize(
    "keys",
    [
        {"command": "accelerate launch --num_processes 4 --main_process_port 29500 fit.py"},
        {"command": "accelerate launch --config_file four.yaml fit.py"},
        {"command": "fit.py", "launcher": {"name": "accelerate", "options": "--config_file four.yaml"}},
        {"command": "swift sft --model m", "env": {"NPROC_PER_NODE": "4"}},
    ],
)
def test_the_ranks_that_a_program_asks_for_are_the_gangs(keys):
    write("four.yaml", "num_processes: 4")
    (trial,) = Sweep(objective=LOSS, **keys).plan()["trials"]
    assert (trial["ranks"], "29500" in trial["command"]) == (4, False)


def test_a_trial_keeps_the_id_that_it_had_when_its_ranks_were_not_read():
    planned = Sweep(command="accelerate launch --num_processes 4 fit.py", objective=LOSS).plan()
    assert planned["trials"][0]["id"] == "681f8bba537c"
