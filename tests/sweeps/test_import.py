"""`sweep import`. No script is ever run here."""

from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.importing import import_script
from tests.support import refusal, shared, sweep, write
from tests.sweeps.importing import commands, imported


def test_a_loop_becomes_a_grid_and_nothing_is_run():
    script = """
        #!/bin/bash
        set -e
        touch ran; rm -rf "$(touch ran)"
        python prepare.py --out data
        export NCCL_DEBUG=WARN HF_TOKEN=hf_secret123 CUDA_VISIBLE_DEVICES=4,5
        RATES=(1e-5 3e-5)
        ARGS="--layers 2 \\
              --name base"
        for lr in "${RATES[@]}"; do
          for ((bs = 8; bs <= 16; bs *= 2)); do
            out=out/$lr-$(date +%s)
            deepspeed --master_port 1234 train.py $ARGS --lr=$lr -o train.batch=$bs --steps $((64 / bs)) \\
              --note "a b" --out $out/model 2>&1 | tee $out/log
          done
        done
        python summarise.py out
    """
    planned, made = imported(script)
    assert [trial["point"] for trial in planned["trials"]] == [
        {"lr": lr, "bs": bs} for lr in (1e-5, 3e-5) for bs in (8, 16)
    ]
    assert planned["trials"][1]["ranks"] == 2
    assert planned["trials"][1]["command"] == [
        *["train.py", "--layers", "2", "--name", "base", "--lr=1e-5", "-o", "train.batch=16", "--steps", "4"],
        *["--note", "a b", "--out", "${trial_dir}/model"],
    ]
    remarks = "\n".join(made.remarks)
    assert all(
        part in remarks
        for part in ("line 3: dropped `rm -rf", "line 13: dropped `tee", "line 16: dropped `python summ")
    )
    assert all(
        part in made.text
        for part in ("launcher: deepspeed", "NCCL_DEBUG: WARN", "python prepare.py", "REVIEW")
    )
    assert "hf_secret123" not in made.text
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("for s in {1..3}; do python train.py -s $s; done", ["-s 1", "-s 2", "-s 3"]),
        ("for s in $(seq 0.1 0.2 0.5); do python train.py $s; done", ["0.1", "0.3", "0.5"]),
        ("for s in {1,3}e-5; do python train.py $s; done", ["1e-5", "3e-5"]),
        ("for s in 01 true 1.50x; do python train.py $s; done", ["01", "true", "1.50x"]),
        ("i=1\nwhile [ $i -le 2 ]; do python train.py $i; i=$((i+1)); done", ["1", "2"]),
        (
            "for a in 1 2; do for b in 1 2; do [ $a = $b ] && continue; python train.py $a $b; done; done",
            ["1 2", "2 1"],
        ),
        (
            "for b in 8 16; do if [ $b -eq 8 ]; then n=4; else n=1; fi; python train.py -b $b -n $n; done",
            ["-b 8 -n 4", "-b 16 -n 1"],
        ),
        (
            'for p in a b; do f=""; case $p in a) f="--fp16";; esac; python train.py $p $f -z; done',
            ["a --fp16 -z", "b -z"],
        ),
        (
            'A=(1 2); B=(x y); for i in "${!A[@]}"; do python train.py -a ${A[$i]} -b ${B[i]}; done',
            ["-a 1 -b x", "-a 2 -b y"],
        ),
        (
            'go() { local n=$1; python train.py "$n" "${@}"; }\nfor x in 1 2; do go $x z; done',
            ["1 1 z", "2 2 z"],
        ),
        ('for x in 1 2; do c="python train.py -x $x"; c+=" -y"; eval $c; done', ["-x 1 -y", "-x 2 -y"]),
        ('for c in "1 a" "2 b"; do nohup python train.py $c > log & done; wait', ["1 a", "2 b"]),
        ("for m in a/b c/d; do python train.py ${m##*/} ${m//\\//_}; done", ["b a_b", "d c_d"]),
        ("A=(-a); for n in 1 2; do A+=(-n $n); done; python train.py \"${A[@]}\" '$x'", ["-a -n 1 -n 2 $x"]),
        (
            "for a in 1 2; do b=x; o=d/$a-$b-$a; python train.py $o $b.$a/$b-c; done",
            ["d/1-x-1 x.1/x-c", "d/2-x-2 x.2/x-c"],
        ),
        ('for c in 1:a 2:b; do IFS=: read -r n s <<< "$c"; python train.py $n $s; done', ["1 a", "2 b"]),
        ('for c in "1 a" "2 b"; do set -- $c; python train.py $2 $1; done', ["a 1", "b 2"]),
        ('A=(a b); for ((i = 0; i < "${#A[@]}"; i++)); do python train.py "${A[$i]}"; done', ["a", "b"]),
        ("N=${N:-7}; for n in 1 2; do python train.py $n $N; done", ["1 7", "2 7"]),
        ("python train.py --lr ${LR:-0.5} $(dirname a/b)\r\n", ["--lr 0.5 a"]),
    ],
)
def test_the_commands_are_those_that_bash_would_run(script, expected):
    assert commands(script) == [f"python train.py {arguments}" for arguments in expected]


def test_slurm_sizes_and_arrays():
    script = """
        #SBATCH --nodes=2
        #SBATCH --gres=gpu:4
        #SBATCH --array=0-2
        RATES=(1e-5 2e-5 3e-5)
        srun torchrun --nnodes $SLURM_NNODES --nproc_per_node $SLURM_GPUS_ON_NODE train.py \\
            --lr ${RATES[$SLURM_ARRAY_TASK_ID]} --out runs/$SLURM_JOB_ID
    """
    trials = imported(script)[0]["trials"]
    assert [(trial["ranks"], trial["point"]) for trial in trials] == [
        (8, {"lr": lr}) for lr in (1e-5, 2e-5, 3e-5)
    ]
    assert trials[0]["command"][-1] == "${trial_dir}"


def test_what_cannot_be_known_is_listed_and_blocks_a_run():
    script = "MODEL=$1\nN=$(nvidia-smi -L | wc -l)\nDATA=/path/to/data\n"
    script += "torchrun --nproc_per_node $N train.py $MODEL $DATA"
    planned, made = imported(script)
    assert planned["trials"][0]["params"] == {"model": "???", "data": "???"}
    assert [remark[:6] for remark in made.remarks if "know" in remark or "placeholder" in remark] == [
        f"line {n}" for n in (1, 2, 3, 4)
    ]
    assert "params.model is still ???" in refusal(Sweep.from_file("s.yaml").run)


def test_functions_become_cases():
    script = """
        small() { python make.py; torchrun --nproc_per_node 2 train.py -s; }
        large() { torchrun --nproc_per_node 4 train.py -l; }
        $1
    """
    cases = imported(script)[0]["cases"]
    assert {name: case["trials"][0]["ranks"] for name, case in cases.items()} == {"small": 2, "large": 4}


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo a\nfor x in 1 2; do\npython train.py '", "cannot be read as bash"),
        ("ls", "launches no training"),
        ("f() { f; python train.py; }\nf", "without end"),
    ],
)
def test_bad_scripts_are_refused(script, expected):
    assert expected in refusal(import_script, write("job.sh", script))


def test_the_command_never_overwrites():
    script = write("job.sh", "python train.py")
    assert [sweep("import", script, "-o", "s.yaml").returncode for _ in range(2)] == [0, 2]


def test_the_afqmc_grid():
    script = shared("scripts/afqmc_grid.sh")
    trials = imported(script)[0]["trials"]
    assert [trial["ranks"] for trial in trials] == [8] * 18
    text = script.read_text()
    written = text[text.index("./tasks/main.py") : text.index("| tee")].replace("\\", "").split()
    fixed = {
        f"${name}": value.strip('"') for name, _, value in (line.partition("=") for line in text.splitlines())
    }
    points = [(lr, bs, ep) for lr in ("1e-5", "2e-5", "3e-5") for bs in ("32", "16") for ep in "358"]
    for trial, (lr, bs, ep) in zip(trials, points, strict=True):
        values = fixed | {"$lr": lr, "$bs": bs, "$ep": ep, "${OUTPUTS_PATH}": "${trial_dir}"}
        assert trial["command"] == [values.get(word, word) for word in written]


@pytest.mark.parametrize(
    ("name", "ranks", "arguments", "remark"),
    [
        ("llama13b_pp4_vpp2", 4, ["--num_hidden_layers", "8"], "line 79: dropped a backslash"),
        ("llama7b_tp4_sep2", 8, ["--amp_master_grad"], "line 1: dropped `run_trainer_tp4sep2.sh`"),
        (
            "llama7b_prm_pp8",
            8,
            ["--tokenizer-not-use-fast", "--swiglu", "ки", "+", "-"],
            "DATA_PATH is the placeholder",
        ),
    ],
)
def test_the_single_jobs(name, ranks, arguments, remark):
    planned, made = imported(shared(f"scripts/{name}.sh"))
    (trial,) = planned["trials"]
    assert (trial["ranks"], set(arguments) - set(trial["command"])) == (ranks, set())
    assert not {"", "\\"} & set(trial["command"])
    assert remark in "\n".join(made.remarks)


def test_the_regression_matrix():
    cases = imported(shared("scripts/gpt_ci_cases.sh"))[0]["cases"]
    ranks = {name: case["trials"][0]["ranks"] for name, case in cases.items()}
    assert len(ranks) == 17
    assert "gpt_345M_mp8_qat" not in ranks
    assert [
        ranks[name]
        for name in ("gpt_preprocess_data", "gpt_1.3B_dp", "llm_gpt_recompute_bs32_bf16_MP2-SD4-stage1")
    ] == [1, 8, 8]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_script_with_a_byte_order_mark(encoding):
    Path("job.sh").write_bytes("\ufeffpython train.py --name é\n".encode(encoding))
    assert commands(Path("job.sh")) == ["python train.py --name é"]
