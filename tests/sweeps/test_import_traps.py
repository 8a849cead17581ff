"""Scripts that are easy to import wrongly. None is ever run here."""

import pytest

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
