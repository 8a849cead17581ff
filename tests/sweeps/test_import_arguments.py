"""`sweep import` on scripts that take options, prepare their data, or compute their values."""

import pytest

from tests.sweeps.importing import commands, imported

LOOP = 'for lr in $RATES; do python train.py --lr "$lr" --epochs "$EPOCHS"; done'
DEFAULTS = 'RATES="1e-4 3e-4"\nEPOCHS=3\n'
CASES = 'case "$1" in --rates) RATES="$2"; shift 2;; --epochs) EPOCHS=$2; shift 2;; --) shift; break;; esac'


@pytest.mark.parametrize(
    "start",
    [
        f"{DEFAULTS}while [[ $# -gt 0 ]]; do {CASES}; done",
        f'{DEFAULTS}A=$(getopt -l rates:,epochs: -- "$@")\neval set -- "$A"\nwhile true; do {CASES}; done',
        f"{DEFAULTS}while [ : ]; do {CASES}; done",
        DEFAULTS + 'while getopts "r:h" option; do case $option in r) RATES=$OPTARG;; h) exit;; esac; done',
        DEFAULTS + 'for word in "$@"; do case $word in --epochs=*) EPOCHS=${word#*=};; esac; done',
        'EPOCHS=3\nALL=(${@:-1e-4 3e-4})\nRATES="${ALL[@]}"',
    ],
)
def test_a_script_with_options_is_taken_with_their_defaults(start):
    assert commands(f"{start}\n{LOOP}") == [
        f"python train.py --lr {lr} --epochs 3" for lr in (0.0001, 0.0003)
    ]


@pytest.mark.parametrize(
    "body",
    [
        'job=(python fit.py --lr "$lr"); if [ -n "$DEV" ]; then job+=(--dev "$DEV"); fi; "${job[@]}"',
        'job="python fit.py --lr $lr"; [ -f dev.csv ] && job="$job --dev dev.csv"; $job',
        "apptainer run --nv /images/main.sif python fit.py --lr $lr",
        "~/.local/bin/poetry run python fit.py --lr $lr",
    ],
)
def test_the_program_is_found_behind_optional_arguments_and_wrappers(body):
    assert commands(f"for lr in 1 2; do {body}; done") == ["python fit.py --lr 1", "python fit.py --lr 2"]


def test_a_preparation_that_is_named_like_a_training_is_the_setup():
    script = """
        if [ ! -f vocab/vocab.json ]; then python -m tools.train_vocab --out vocab; fi
        for width in 128 256; do python -m tools.search --width "$width" --run-dir "out/w$width"; done
    """
    plan, made = imported(script)
    assert [trial["point"] for trial in plan["trials"]] == [{"width": 128}, {"width": 256}]
    assert "python -m tools.train_vocab --out vocab" in " ".join(made.text.partition("setup:")[2].split())


@pytest.mark.parametrize("rate", ['python -c "print(2 ** $e)"', 'bc -l <<< "2 ^($e)"', 'echo "2^$e" | bc -l'])
def test_a_rate_that_a_calculator_gives_is_worked_out(rate):
    found = commands(f"for e in -1 -2; do lr=$({rate}); python train.py --lr $lr; done")
    assert found == ["python train.py --lr 0.5", "python train.py --lr 0.25"]


@pytest.mark.parametrize(
    ("head", "index"), [("#BSUB -J rates[1-2]", "LSB_JOBINDEX"), ("#PBS -J 1-2", "PBS_ARRAY_INDEX")]
)
def test_the_arrays_of_other_schedulers_are_loops(head, index):
    found = commands(f"{head}\nRATES=(0.1 0.2)\npython train.py --lr ${{RATES[$(({index}-1))]}}")
    assert found == ["python train.py --lr 0.1", "python train.py --lr 0.2"]


@pytest.mark.parametrize(
    "folder", ['$(dirname "$(readlink -f "$0")")', "${0%/*}", '$(dirname "${BASH_SOURCE[0]}")']
)
def test_the_scripts_own_folder_is_known(folder):
    assert commands(f"HERE={folder}\npython $HERE/train.py --lr 1") == ["python ./train.py --lr 1"]


def test_an_array_of_whole_commands_is_a_grid():
    script = "#SBATCH --array=0-1\nJOBS=('python train.py --lr 1' 'python train.py --lr 2')\n"
    assert commands(script + "eval ${JOBS[$SLURM_ARRAY_TASK_ID]}") == [
        f"python train.py --lr {n}" for n in (1, 2)
    ]
