"""Scripts that are easy to import wrongly. None is ever run here."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from sweeps.importing import import_script
from tests.support import refusal, write
from tests.sweeps.importing import commands, imported


def test_numbers_keep_their_spelling_inside_names():
    script = "for r in 5e-4 1e-5 0.10; do python fit.py --rate=$r --init s/r_$r.pt --version $r; done"
    assert [trial["point"] for trial in imported(script)[0]["trials"]] == [
        {"r": r} for r in (5e-4, 1e-5, 0.1)
    ]
    assert commands(script) == [
        "python fit.py --rate=0.0005 --init s/r_5e-4.pt --version 5e-4",
        "python fit.py --rate=1e-5 --init s/r_1e-5.pt --version 1e-5",
        "python fit.py --rate=0.1 --init s/r_0.10.pt --version 0.10",
    ]
    assert commands("R=${R:-2e-4}; python fit.py a_$R") == ["python fit.py a_2e-4"]


def test_an_unknown_prefix_is_one_parameter():
    (trial,) = imported('W=$ROOT/models\nD="${ROOT}/data"\npython fit.py $W $D')[0]["trials"]
    assert (trial["params"], trial["command"][2:]) == ({"root": "???"}, ["???/models", "???/data"])


@pytest.mark.parametrize(
    "default",
    [
        'if [ -z "$N" ]; then N=2; fi',
        "[[ -z $N ]] && N=2",
        '[ -n "$N" ] || export N=2',
        'if [ -z "$1" ]; then echo default; N=2; else N=$1; fi',
    ],
)
def test_a_default_that_a_test_gives_is_taken(default):
    planned, made = imported(f"{default}\ntorchrun --nproc_per_node $N fit.py")
    assert (planned["trials"][0]["ranks"], "as not set" in made.text) == (2, True)


@pytest.mark.parametrize("runner", ["uv run", "uv run --extra gpu python", "conda run -n a python"])
def test_a_runner_of_another_environment_is_dropped_with_advice(runner):
    planned, made = imported(f"uv sync\nfor r in 1 2; do {runner} fit.py $r; done")
    assert [trial["command"][-2:] for trial in planned["trials"]] == [["fit.py", "1"], ["fit.py", "2"]]
    assert "set `python`" in "\n".join(made.remarks)


def test_of_two_branches_the_one_that_trains_is_taken():
    script = 'job="torchrun fit.py"\nif [ -n "$1" ]; then python submit.py -- $job; else uv run $job; fi'
    assert commands(script) == ["fit.py"]


@pytest.mark.parametrize(
    ("line", "ranks", "command"),
    [
        (
            "accelerate launch --num_processes 2 --main_process_port 29611 fit.py",
            2,
            "accelerate launch fit.py",
        ),
        ("accelerate launch --config_file c.yaml fit.py", 3, "accelerate launch --config_file c.yaml fit.py"),
        ("trl sft --packing --num_processes 4", 4, "trl sft --packing"),
        ("tune run --nproc_per_node 4 recipe.py", 4, "tune run recipe.py"),
        ("NPROC_PER_NODE=4 swift sft --model m", 4, "swift sft --model m"),
        (
            "srun axolotl train c --launcher torchrun -- --nproc_per_node=2",
            2,
            "axolotl train c --launcher torchrun --",
        ),
        ("python -m ppo t.n_gpus_per_node=4 t.nnodes=2", 8, "python -m ppo t.n_gpus_per_node=4 t.nnodes=2"),
        (
            'srun bash -c "accelerate launch --num_processes 8 --machine_rank \\$SLURM_PROCID fit.py"',
            8,
            "accelerate launch fit.py",
        ),
    ],
)
def test_the_ranks_of_a_program_that_starts_its_own(line, ranks, command):
    write("c.yaml", "num_processes: 3")
    planned, made = imported(line)
    assert [(trial["ranks"], " ".join(trial["command"])) for trial in planned["trials"]] == [(ranks, command)]
    assert ("???" in made.text, "29611" in made.text) == (False, False)


@pytest.mark.parametrize(
    ("line", "remark"),
    [
        ("accelerate launch fit.py", "cannot know the number of ranks"),
        ("CUDA_VISIBLE_DEVICES=0,1 accelerate launch --config_file no.yaml fit.py", "check `ranks`"),
        ("bash one_job.sh 0.1", "cannot know the number of ranks"),
        ("python fit.py --gpus 4,5", "names devices"),
        ("python3.9 -m torch.distributed.run --nproc_per_node 2 fit.py", "python3.9 becomes"),
    ],
)
def test_what_may_run_otherwise_has_a_remark(line, remark):
    assert [one[:7] for one in imported(line)[1].remarks if remark in one] == ["line 1:"]


def test_shell_options_may_be_set_through_a_variable():
    assert commands('strict="set -e"\n$strict\npython fit.py --lr 1') == commands("python fit.py --lr 1")


def test_a_loop_over_sbatch_says_what_to_import():
    script = write("job.sh", "for r in 1 2; do sbatch one.slurm $r; done")
    assert "import the script that it submits" in refusal(import_script, script)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--output_dir out/$r", "--output_dir ${trial_dir}"),
        ('--output_path=$(readlink -m "out/r_$r")', "--output_path=${trial_dir}"),
        (
            "--logging_dir ./o/logs --output_dir o/",
            "--logging_dir ${trial_dir}/logs --output_dir ${trial_dir}/",
        ),
        ("--out results/a.json --log-dir l", "--out ${trial_dir}/a.json --log-dir ${trial_dir}"),
        ("--output_file a/b", "--output_file ${trial_dir}/b"),
        ("--logfile log_$(date +%s)", "--logfile ${trial_dir}/log_${trial_id}"),
        ("--save ckpt --load ckpt", "--save ${trial_dir} --load ${trial_dir}"),
        ("--data $(realpath data) --save true", "--data data --save true"),
    ],
)
def test_a_fixed_output_folder_becomes_the_trials(arguments, expected):
    script = f"for r in 1 2; do python fit.py $r {arguments}; done"
    assert commands(script) == [f"python fit.py {r} {expected}" for r in (1, 2)]
    assert ("trials would share" in imported(script)[1].text) == ("--load" in arguments)


def test_a_later_command_follows_the_output_folder():
    script = "for r in 1 2; do python train.py $r --out o_$r; python score.py o_$r/model; done"
    assert "score.py ${trial_dir}/model" in imported(script)[1].text


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "python fit.py -r 1 --out a\npython fit.py -r 2 --out b",
            ["-r 1 --out ${trial_dir}", "-r 2 --out ${trial_dir}"],
        ),
        (
            "for r in 1 2; do python fit.py -r $r; done\nfor s in 8; do python fit.py -r $s; done",
            ["-r 1", "-r 2", "-r 8"],
        ),
        (
            "python fit.py -r 1 -b 8\nfor r in 2 3; do python fit.py -r $r -b 4; done",
            ["-r 1 -b 8", "-r 2 -b 4", "-r 3 -b 4"],
        ),
        ("go() { python fit.py -r $1; }\ngo 1\ngo 2", ["-r 1", "-r 2"]),
        ("python fit.py -r 1\npython fit.py -r 1 --fp16", ["-r 1", "-r 1 --fp16"]),
    ],
)
def test_repeated_commands_and_several_loops_are_one_sweep(script, expected):
    assert commands(script) == [f"python fit.py {arguments}" for arguments in expected]


@pytest.mark.parametrize(
    "arguments",
    [
        ("--init base --out first", "--init first/model --out second"),
        ("--do_train", "--do_predict"),
        ("--mode train", "--mode test"),
    ],
)
def test_the_stages_of_a_pipeline_are_not_points_of_a_sweep(arguments):
    planned, _ = imported("\n".join(f"python train.py {one}" for one in arguments))
    assert len(planned["cases"]) == 2


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--multirun a.r=0.1,0.2 +w=[1,2]", ["a.r=0.1 +w=[1,2]", "a.r=0.2 +w=[1,2]"]),
        ("-m 'n=range(2)' db=x,y hydra/launcher=joblib", ["n=0 db=x", "n=0 db=y", "n=1 db=x", "n=1 db=y"]),
    ],
)
def test_hydras_multirun(arguments, expected):
    assert commands(f"python fit.py {arguments}") == [
        f"python fit.py {one} hydra.run.dir=${{trial_dir}}" for one in expected
    ]


def test_what_only_looks_like_a_multirun_or_cannot_be_listed():
    assert commands("python -m fit -m big a=1,2") == ["python -m fit -m big a=1,2"]
    assert "cannot be listed" in refusal(import_script, write("job.sh", "python fit.py -m 'r=interval(0,1)'"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("-j 2 python fit.py --rate {1} -w={2} ::: 1 2 ::: a", ["--rate 1 -w=a", "--rate 2 -w=a"]),
        ("'python fit.py -r {}' ::: $(seq 2)", ["-r 1", "-r 2"]),
        ("python fit.py ::: 1 2 ::: a", ["1 a", "2 a"]),
    ],
)
def test_gnu_parallel(arguments, expected):
    assert commands(f"parallel {arguments}") == [f"python fit.py {one}" for one in expected]


@pytest.mark.parametrize("arguments", ["python fit.py ::: 1 2 :::+ a b", "python fit.py {.} ::: a.txt"])
def test_other_uses_of_gnu_parallel_are_listed_as_dropped(arguments):
    assert "dropped `parallel" in refusal(import_script, write("job.sh", f"parallel {arguments}"))


@pytest.mark.parametrize("head", ["cat > ds.json <<END", "cat <<END >./ds.json"])
def test_a_file_that_the_script_writes_for_its_job_is_the_config(head):
    body = '{"zero": {"stage": $s, "twice": $((2 * s))}, "name": "a \\$b", "none": null}'
    planned, _ = imported(f"for s in 1 2; do\n{head}\n{body}\nEND\npython fit.py --ds=ds.json\ndone")
    assert [(trial["point"], trial["command"][-1]) for trial in planned["trials"]] == [
        ({"s": s, "twice": 2 * s}, "--ds=${config}") for s in (1, 2)
    ]
    assert YAML(typ="safe").load(Path("s.yaml"))["config"] == {
        "zero": {"stage": "${s}", "twice": "${twice}"},
        "name": "a $$b",
        "none": None,
    }


def test_arguments_that_are_read_from_a_here_document():
    script = "N=5\nread -r -d '' words <<END\npkg.fit \\\n  --steps $N\nEND\n"
    script += "deepspeed --num_gpus 2 --module $words"
    assert commands(script) == ["-m pkg.fit --steps 5"]
