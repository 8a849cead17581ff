"""The data that a sweep names is watched from one run to the next."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from sweeps.own.trainables.data import files

from sweeps import Sweep
from sweeps.decision.rerun import refuse_changes
from sweeps.store.journal import Journal
from sweeps.watching import listing, watched_path
from tests.simulation import Simulation
from tests.support import LOSS, holders_of, refusal, write, write_rows

FOLDER = "train.py ${x} --data data"


def run(command=None, on_change=None, folder="sim", **keys):
    """The steps that were trained, of which the two trials have 40."""
    if not Path("train.py").exists():
        write("train.py", "def train(trial): ...")
    keys = {"command": command, **keys} if command else {"trainable": "train.py:train", **keys}
    simulation = Simulation(Sweep(objective=LOSS, **{"space": {"x": [1, 2]}, **keys}), folder)
    simulation.run(on_change=on_change)
    return simulation.steps


@pytest.mark.parametrize(
    "keys",
    [
        {"command": "train.py data/dev.csv ${x}"},
        {"command": "train.py ${x} --dev=data/dev.csv"},
        {"command": "train.py ${x} +data.dev=./data/dev.csv"},
        {"command": "train.py ${x} @data/dev.csv"},
        {"command": "train.py ${x} data/"},
        {"command": "train.py ${x} --data ."},
        {"command": "train.py ${x} 'data/*.csv'"},
        {"command": "train.py ${x} '**/d?v.csv'"},
        {"command": "train.py ${x} --files other.csv,data/dev.csv"},
        {"command": "train.py ${x} 'files=[data/dev.csv, other.csv]'"},
        {"command": "train.py ${x} data/${split}.csv", "params": {"split": "dev"}},
        {"command": "train.py ${config}", "config": {"x": "${x}", "data": {"dev": "data/dev.csv"}}},
        {"command": "train.py ${config}", "config": "template.yaml"},
        {"command": "train.py ${x} base.yaml"},
        {"command": "bash -c 'python train.py $1 < data/dev.csv > out.txt' bash ${x}"},
        {"command": "train.py ${x}", "after": "train.py data/dev.csv"},
        {"command": "train.py ${x}", "setup": "train.py data/dev.csv"},
        {"command": "train.py ${x}", "watch": "data"},
        {"params": {"split": "dev"}, "watch": ["data/${split}.*"]},
        {"params": {"data": {"files": ["data/dev.csv"]}}},
    ],
    ids=str,
)
def test_an_edit_of_named_data_is_refused_and_a_touch_or_an_undone_edit_is_not(keys):
    write("template.yaml", "x: ${x}\nfiles:\n  - data/dev.csv")
    write("base.yaml", "dev: data/dev.csv")
    write("data/dev.csv", "value\n5")
    assert run(**keys) == 40
    write("data/dev.csv", "value\n1")
    assert "data/dev.csv changed since 2 trials" in refusal(run, **keys)
    write("data/dev.csv", "value\n5")
    assert run(**keys) == 0


def test_keep_and_redo_and_files_that_are_added_or_deleted():
    write("data/a.csv", "1")
    run(FOLDER)
    write("data/more/b.csv", "2")
    assert "data/more/b.csv changed" in refusal(run, FOLDER)
    assert (run(FOLDER, "keep"), run(FOLDER)) == (0, 0)
    shutil.rmtree("data")
    assert "data/a.csv and data/more/b.csv changed" in refusal(run, FOLDER)
    assert (run(FOLDER, "redo"), run(FOLDER)) == (40, 0)
    for number in range(9):
        write(f"data/{number}.csv", "3")
    assert "7 more files of data and data/0.csv and data/1.csv changed" in refusal(run, FOLDER)


def test_only_the_trials_that_name_a_file_run_again():
    keys = {"command": "train.py ${x} ${data}", "space": {"x": [1], "data": ["a.csv", "b.csv"]}}
    write("a.csv", "1"), write("b.csv", "2")
    run(**keys)
    write("b.csv", "3")
    assert run(**keys, on_change="redo") == 20


def test_an_optional_file_that_turns_up_is_a_change():
    run("train.py ${x} --extra extra.csv")
    write("extra.csv", "1")
    assert "extra.csv changed" in refusal(run, "train.py ${x} --extra extra.csv")


def test_an_edit_that_keeps_the_size_and_the_time():
    status = write("data/a.csv", "1").stat()
    run(FOLDER)
    os.utime(write("data/a.csv", "2"), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "data/a.csv changed" in refusal(run, FOLDER)


def test_a_project_that_is_copied_or_whose_record_is_lost(monkeypatch):
    write("one/shared/b.csv", "2")
    monkeypatch.chdir(write("one/project/data/a.csv", "1").parents[1])
    command = f"{FOLDER} ../shared"
    run(command)
    shutil.copytree("..", "../../two", copy_function=shutil.copy)
    monkeypatch.chdir("../../two/project")
    assert run(command) == 0
    write("sim/watched.json", "[1")
    assert run(command) == 0
    Path("sim/watched.json").unlink()
    write("data/a.csv", "3")
    assert "data/a.csv changed" in refusal(run, command)


def test_the_project_folder_has_much_that_is_no_data():
    sweep_file = "command: train.py ${x} --root .\nobjective: {metric: loss, mode: min}\nspace: {x: %s}"

    def run_file(values):
        simulation = Simulation(Sweep.from_file(write("s.yaml", sweep_file % values)), "store/s")
        simulation.run()
        return simulation.steps

    write("train.py", "pass"), write("dev.csv", "1"), write("README.md", "a"), write(".git/HEAD", "a")
    run_file([1])
    for name in ("README.md", ".git/HEAD", "__pycache__/a.pyc", "wandb/a.csv", "logs/a.csv", "best/a.json"):
        write(name, "new")
    write("train.py", "pass  # a comment")
    assert run_file([1, 2]) == 20
    write("test.csv", "2")
    assert "test.csv changed" in refusal(run_file, [1, 2])


def test_links_pipes_and_devices():
    write("real/a.csv", "1"), Path("data").mkdir()
    for name, target in {"real": "../real", "loop": ".", "self": "self", "zero": "/dev/zero"}.items():
        Path("data", name).symlink_to(target)
    os.mkfifo("data/pipe.csv"), os.mkfifo("pipe.yaml")
    command = f"{FOLDER} pipe.yaml /dev/zero /dev/stdin / /tmp data/self {'n' * 300}.csv"
    assert (run(command), run(command)) == (40, 0)
    write("real/a.csv", "2")
    assert "data/real/a.csv changed" in refusal(run, command)


def test_a_file_that_cannot_be_read_counts_by_its_size_and_time(monkeypatch):
    def refuse(path):
        raise PermissionError

    monkeypatch.setattr(listing, "open_quietly", refuse)
    write("data/a.csv", "1")
    assert (run(FOLDER), run(FOLDER)) == (40, 0)
    write("data/a.csv", "22")
    assert "data/a.csv changed" in refusal(run, FOLDER)


def test_a_huge_file_is_not_read_and_an_edit_in_its_middle_is_seen(monkeypatch):
    monkeypatch.setattr(listing, "content_hash", None)
    with write("data/big.bin", "").open("r+b") as file:
        file.truncate(100 * 2**30)
        assert (run(FOLDER), run(FOLDER)) == (40, 0)
        file.seek(50 * 2**30 + 12345)
        file.write(b"x")
    assert "data/big.bin changed" in refusal(run, FOLDER)


def test_a_folder_with_too_many_files_is_watched_in_part_and_the_run_says_so(monkeypatch):
    monkeypatch.setattr(listing, "MAX_LISTED", 5)
    for number in range(9):
        write(f"data/{number}.csv", "1")
    write("train.py", "pass")
    simulation = Simulation(Sweep(command=FOLDER, objective=LOSS, space={"x": [1, 2]}))
    simulation.run()
    assert any("files of data are watched" in note for note in simulation.watcher.notes)
    assert run(FOLDER, ignore="data/0.csv") == 0
    write("data/3.csv", "2")
    assert refusal(run, FOLDER).startswith("data/3.csv changed")


@pytest.mark.parametrize("ignored", ["data/cache/", "./data/cache", "data/*/*.bin", "*.bin"])
def test_ignore_leaves_out_more_and_an_edit_of_it_is_no_change(ignored):
    write("data/a.csv", "1"), write("data/cache/b.bin", "1")
    run(FOLDER)
    write("data/cache/b.bin", "2")
    assert "data/cache/b.bin changed" in refusal(run, FOLDER)
    assert (run(FOLDER, ignore=ignored), run(FOLDER)) == (0, 0)
    write("data/cache/b.bin", "3"), write("data/a.csv", "2")
    assert "data/a.csv and data/cache/b.bin changed" in refusal(run, FOLDER)
    assert refusal(run, FOLDER, ignore=ignored).startswith("data/a.csv changed")


def test_ignore_may_name_a_whole_path_a_settings_file_or_a_module():
    command, names = f"{FOLDER} c.yaml", ["data", "c.yaml", "plots.py"]
    write("train.py", "import plots")
    for text, ignore, steps in (("a = 1", [], 40), ("a = 2", names, 0), ("a = 3", names, 0)):
        write("data/a.csv", text), write("c.yaml", text), write("plots.py", text)
        assert run(command, ignore=ignore) == steps


def test_what_is_added_to_watch_is_watched_from_then_on():
    write("labels.csv", "1")
    assert (run(), run(watch="labels.csv")) == (40, 0)
    write("labels.csv", "2")
    assert "labels.csv changed" in refusal(run, watch="labels.csv")
    assert run() == 0


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"watch": "lables.csv"}, "watch names lables.csv, which does not exist"),
        ({"watch": "s3://bucket/data"}, "which is no path on this machine"),
        ({"watch": "${y}.csv"}, "cannot be filled in"),
        ({"ignore": [""]}, "which is no path on this machine"),
    ],
)
def test_a_bad_entry_is_an_error(keys, cause):
    assert cause in refusal(run, **keys)


def test_folders_that_flags_name_as_outputs_are_not_watched():
    command = f"{FOLDER} --output_dir out --cache-dir data/hf --logging_dir=tb"
    for text, steps in (("1", 40), ("2", 0)):
        (
            write("data/a.csv", "1"),
            write("out/model.bin", text),
            write("data/hf/a.csv", text),
            write("tb/a", text),
        )
        assert run(command) == steps


def test_no_secret_is_stored_and_a_renewed_one_is_no_change(monkeypatch):
    monkeypatch.setenv("ROOT", "private-place")
    command = "train.py ${x} --token_file token.txt --dev ${env.ROOT}/dev.csv"
    write("private-place/dev.csv", "1"), write("hidden-place/a.csv", "1")
    for token, steps in (("first", 40), ("second", 0)):
        write("token.txt", token)
        assert run(command, env={"DATA": "hidden-place"}) == steps
    assert holders_of("private-place", "sim") + holders_of("hidden-place", "sim") == []
    write("private-place/dev.csv", "2"), write("hidden-place/a.csv", "2")
    assert "the file in env.DATA and the file in env.ROOT" in refusal(
        run, command, env={"DATA": "hidden-place"}
    )


@pytest.mark.parametrize(
    "script",
    [
        'python src/fit.py "$@"',
        'cd "$(dirname "$0")/../src" && exec python fit.py $1',
        "cd src\npython -u \\\n  fit.py $1 2>&1 | tee -a notes.txt",
        'HERE=$(cd "$(dirname "$0")" && pwd)\ntorchrun --nproc_per_node 1 "${HERE}/../src/fit.py"',
        "NAME=fit\npython src/$NAME.py",
        "python -m src.fit  # it's a module",
        "bash bin/inner.sh $1",
    ],
)
def test_the_script_that_a_shell_script_starts(script):
    write("bin/run.sh", script), write("bin/inner.sh", "python src/fit.py")
    write("src/fit.py", "import model"), write("src/model.py", "WIDTH = 1"), write("notes.txt", "1")
    run("bash bin/run.sh ${x}")
    write("src/model.py", "WIDTH = 1  # a comment"), write("notes.txt", "2")
    assert run("bash bin/run.sh ${x}") == 0
    write("src/model.py", "WIDTH = 2")
    assert "src/model.py changed" in refusal(run, "bash bin/run.sh ${x}")


@pytest.mark.parametrize(
    ("decorator", "options"),
    [
        ('hydra.main(version_base=None, config_path="../conf", config_name="config")', ""),
        ('hydra.main("../conf", "config")', ""),
        ("hydra.main(config_path=FOLDER)", ""),
        ("hydra.main()", "--config-path ../conf"),
    ],
)
def test_hydras_configuration_folder_and_the_data_that_it_names(decorator, options):
    command = f"src/fit.py {options} x=${{x}}"
    write("src/fit.py", f"import hydra\nFOLDER = '../conf'\n@{decorator}\ndef main(config): ...")
    (
        write("conf/config.yaml", "dev: dev.csv"),
        write("conf/model/small.yaml", "width: 1"),
        write("dev.csv", "1"),
    )
    run(command)
    write("conf/model/small.yaml", "width: 1  # a comment"), write("outputs/1/.hydra/config.yaml", "x: 1")
    assert run(command) == 0
    write("conf/model/small.yaml", "width: 2"), write("dev.csv", "2")
    assert "conf/model/small.yaml and dev.csv changed" in refusal(run, command)


def test_format_2_has_no_record_of_data_and_its_settings_files_still_count():
    command = f"{FOLDER} base.yaml"
    write("data/a.csv", "1"), write("base.yaml", "a: 1")
    run(command)
    journal = Journal(Path("sim/study.journal"), "min")
    for stored in list(journal.trials.values()):
        watched = stored.definition.watched | {"base.yaml": stored.definition.data["base.yaml"]}
        journal.add(replace(stored.definition, watched=watched, data=None), stored.status, {}, {})
    Path("sim/watched.json").unlink()
    write("data/a.csv", "2"), write("base.yaml", "a: 2")
    assert refusal(run, command).startswith("base.yaml changed")
    write("base.yaml", "a: 1")
    assert run(command) == 0
    write("data/a.csv", "3")
    assert refusal(run, command).startswith("data/a.csv changed")


def test_words_that_only_look_like_paths_and_what_is_installed():
    command = "train.py ${x} --report_to wandb --dir logs --layers '*' --sep / --tool env/bin/tool --to sim"
    for text, steps in (("1", 40), ("2", 0)):
        for name in ("wandb/a.csv", "logs/a.csv", "notes.csv", "env/pyvenv.cfg", "env/bin/tool"):
            write(name, text)
        assert run(command, env={"PYTHONPATH": "."}) == steps


def test_a_built_in_tasks_large_file_that_is_edited_between_its_samples(monkeypatch):
    for module in (files, watched_path):
        monkeypatch.setattr(module, "SAMPLED_ABOVE", 10)
    monkeypatch.setattr(files, "_digest", lambda path, stamp: "the same samples")

    def tokens(text, on_change=None):
        write_rows("text.jsonl", [{"text": f"{text} {number} " * 40} for number in range(40)])
        params = {"model": {"layers": 1, "hidden": 16, "heads": 2}, "data": "text.jsonl", "max_length": 16}
        sweep = Sweep(trainable="causal_lm", params=params, space={"lr": [0.1]}, objective=LOSS)
        simulation = Simulation(sweep, loss=lambda params, step: 1.0)
        simulation.run(on_change=on_change)
        return simulation.assignments[0].inputs["tokens"]

    first = tokens("a")
    assert "text.jsonl changed" in refusal(tokens, "b")
    assert tokens("b", "redo") != first


def test_confirm_sees_an_edit_of_the_data_and_not_of_the_sweep_file():
    text = "command: train.py ${x} --root . ${seed}\nparams: {seed: 1}\nspace: {x: [1, 2]}\n"
    write("train.py", "pass"), write("dev.yaml", "a: 1")
    file = write("s.yaml", text + "objective: {metric: loss, mode: min}")
    results = Simulation(Sweep.from_file(file)).run()
    write(file, file.read_text() + "\nprune: none")
    refuse_changes(results, results.trials)
    write("dev.yaml", "a: 2")
    assert refusal(refuse_changes, results, results.trials).startswith("dev.yaml changed since 2 trials")
