"""An edit while a sweep runs stops it, and what the trials write themselves does not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.messages import Ended
from sweeps.driver.resuming import edit_watch
from sweeps.driver.run import RunOptions
from sweeps.scheduling.run import opened
from sweeps.scripts import write_log
from sweeps.store.folder import SweepFolder
from sweeps.watching import watched_path
from tests.simulation import Simulation, Watcher
from tests.support import LOSS, SWEEP, refusal, started, sweep, wait_until, write, write_rows

COMMAND = "train.py ${x} --data data --config base.yaml --table scores.csv"
FILES = {
    "train.py": "import model",
    "model.py": "WIDTH = 1",
    "base.yaml": "a: 1",
    "data/dev.csv": "1",
    "scores.csv": "x",
}


@pytest.fixture(autouse=True)
def project():
    for name, text in FILES.items():
        write(name, text)


def simulate(during=None, at=(2, 5), gangs=1, **keys):
    """`during` is called at a step of the trial that starts in some place, or with no place of each trial."""

    def fault(assignment, step):
        place = [one.id for one in simulation.assignments].index(assignment.id) + 1
        return during() if during and step == at[1] and at[0] in (place, None) else None

    keys = {"space": {"x": [1, 2, 3, 4]}, "prune": "none", "objective": LOSS, **keys}
    simulation = Simulation(
        Sweep(**keys, command=None if "trainable" in keys else COMMAND), gangs=gangs, fault=fault
    )
    return simulation


def outcome(simulation, **options):
    """The trials that were started, and why the run stopped."""
    simulation.run(**options)
    return len(simulation.assignments), str(simulation.controller.halt.refusal or "")


def edit(name, is_read=False):
    def during():
        write(name, "WIDTH = 2")
        if is_read:
            os.utime(name, ns=(2**62, Path(name).stat().st_mtime_ns))

    return during


def as_a_trial(code):
    """Runs it in a process that keeps the log, as a trial's does."""
    env = os.environ | write_log.variables(SweepFolder("sim").write_log, None)
    return lambda: subprocess.check_call([sys.executable, "-c", code], env=env) or None


@pytest.mark.parametrize("name", [*FILES, "data/more.csv"])
def test_the_running_trial_finishes_no_other_starts_and_undoing_the_edit_lets_it_go_on(name):
    started_trials, why = outcome(simulate(edit(name, is_read=True)))
    assert started_trials == 2 and f"{name} changed while the sweep ran" in why
    assert [one.state for one in Results.load("sim").trials].count("completed") == 2
    assert f"may have read {name}" in Results.load("sim").notes[-1]
    assert f"{name} changed since 2 trials" in refusal(simulate().run)
    write(name, FILES[name]) if name in FILES else Path(name).unlink()
    again = simulate()
    assert outcome(again) == (3, "")
    assert f"1 trial: to run again, since {name} changed while it ran." in again.watcher.notes
    assert Results.load("sim").notes == []


@pytest.mark.parametrize(("on_change", "trials"), [("keep", 2), ("redo", 4)])
def test_on_change_lets_it_go_on(on_change, trials):
    outcome(simulate(edit("data/dev.csv", is_read=True)))
    assert outcome(simulate(), on_change=on_change) == (trials, "")
    assert outcome(simulate()) == (0, "")


def test_a_trial_stands_if_nothing_has_read_the_new_version():
    if not watched_path._keeps_access_times(str(Path.cwd())):
        pytest.skip("needs a disk that keeps access times")
    started_trials, why = outcome(simulate(edit("model.py")))
    assert started_trials == 2 and "may have read" not in why
    write("model.py", FILES["model.py"])
    assert outcome(simulate()) == (2, "")


def test_an_edit_that_is_undone_while_the_trial_runs():
    def there_and_back():
        write("data/dev.csv", "2")
        simulation.controller.edits.tick()
        write("data/dev.csv", "1")

    simulation = simulate(there_and_back)
    assert "may have read data/dev.csv" in outcome(simulation)[1]
    assert outcome(simulate()) == (3, "")


def test_the_doubt_outlives_a_driver_that_is_killed():
    def during():
        edit("model.py", is_read=True)()
        simulation.controller.edits.tick()

    simulation = simulate(during, at=(1, 2))
    simulation.run(turns=4)
    write("model.py", FILES["model.py"])
    again = simulate()
    again.run()
    assert "1 trial: to run again, since model.py changed while it ran." in again.watcher.notes


def test_an_edit_under_the_last_trial_and_under_one_that_would_be_retried():
    assert "may have read model.py" in outcome(simulate(edit("model.py", is_read=True), at=(4, 20)))[1]

    def crash():
        write("data/dev.csv", "2")
        return Ended(error="the gang was lost", fault="node")

    assert outcome(simulate(crash, at=(1, 5)), on_change="redo")[0] == 1


def test_a_sampler_draws_no_more_and_all_running_trials_finish():
    search = {"sampler": "random", "trials": 8}
    simulation = simulate(edit("data/dev.csv"), gangs=2, space={"x": {"uniform": [0, 1]}}, search=search)
    assert outcome(simulation, in_step=True)[0] == 2
    assert simulation.steps == 40


def test_a_large_folder_that_is_looked_at_late_puts_all_the_trials_since_in_doubt(monkeypatch):
    for name in ("_FEW_FILES", "_SHARE", "_HEAD_START_SECONDS", "_IDLE_SHARE"):
        monkeypatch.setattr(edit_watch, name, 0)
    assert "4 trials (" in outcome(simulate(edit("data/dev.csv", is_read=True)))[1]


def test_a_touch_a_comment_and_an_ignored_file_stop_nothing():
    def during():
        for name, text in FILES.items():
            write(name, text + "  # a comment" * name.endswith((".py", ".yaml")))
        write("data/cache/a.csv", "1")

    assert outcome(simulate(during, ignore="data/cache")) == (4, "")


def test_a_function_and_a_built_in_task():
    write("train.py", "import model\ndef train(trial): ...")
    assert "model.py changed while" in outcome(simulate(edit("model.py"), trainable="train.py:train"))[1]
    rows = [{"sentence1": f"a{n}", "sentence2": "b", "label": n % 2} for n in range(8)]
    write_rows("pairs/train.jsonl", rows), write_rows("pairs/dev.jsonl", rows)
    params = {"model": {"layers": 1, "hidden": 16, "heads": 2}, "data": "pairs", "batch_size": 2}
    keys = {"trainable": "pair_classification", "params": params, "space": {"lr": [0.1, 0.2, 0.3]}}
    simulation = simulate(lambda: write_rows("pairs/dev.jsonl", rows[:4]) and None, **keys)
    simulation.loss = lambda params, step: params["lr"]
    started_trials, why = outcome(simulation)
    assert started_trials == 2 and "pairs/dev.jsonl changed while" in why


WRITERS = """
import os, pathlib, shutil, sqlite3, tempfile
pid = str(os.getpid())
open("scores.csv", "a").write(pid)
open("base.yaml", "w").write(f"a: {pid}")
open(f"data/{pid}.csv", "w").write(pid)
os.makedirs("data", exist_ok=True)
with tempfile.NamedTemporaryFile("w", dir="data", delete=False) as draft:
    draft.write(pid)
os.replace(draft.name, "data/old.csv")
shutil.rmtree("data/shards", ignore_errors=True)
os.makedirs("data/shards/a")
os.system(f"echo {pid} > data/shards/a/0.csv")
sqlite3.connect("data/seen.db").execute(f"create table t{pid} (a)")
"""


@pytest.mark.parametrize("turns", [None, 10])
def test_what_trials_write_beside_their_data_stops_no_run_and_refuses_none(turns):
    write("data/old.csv", "0"), write("data/shards/0.csv", "0")
    assert outcome(simulate(as_a_trial(WRITERS), at=(None, 5)), turns=turns)[1] == ""
    Path("data/old.csv").unlink()
    assert outcome(simulate(as_a_trial(WRITERS), at=(None, 5), space={"x": [1, 2, 3, 4, 5]}))[1] == ""
    write("data/dev.csv", "2")
    assert refusal(simulate().run).startswith("data/dev.csv changed since")


def test_compiled_savers_are_logged_and_the_users_sitecustomize_still_runs():
    log = write("sim/writes.log", "").absolute()
    write("own/sitecustomize.py", "MARK = 1")
    code = """
import pickle, sitecustomize, torch
torch.save(sitecustomize.MARK, "a.pt"), torch.save(obj=1, f="b.pt"), pickle.dumps(torch.save)
assert torch.load("a.pt") == 1
from safetensors.torch import save_file
save_file({"a": torch.ones(1)}, "c.safetensors")
"""
    subprocess.check_call([sys.executable, "-c", code], env=os.environ | write_log.variables(log, "own"))
    assert write_log.WriteLog(log).paths() >= set(map(os.path.realpath, ("a.pt", "b.pt", "c.safetensors")))


def test_a_new_file_that_each_trial_rewrites_in_the_projects_folder():
    writer = as_a_trial("import os; open('data/rows.npy', 'w').write(str(os.getpid()))")
    assert outcome(simulate(writer, at=(None, 5), watch=".")) == (4, "")
    assert outcome(simulate(writer, at=(None, 5), watch=".", space={"x": [1, 5]})) == (1, "")


def test_without_a_log_the_name_tells_an_output():
    def during():
        for name in ("data/results.csv", "data/features.npy", "data/cache/a.csv", "data/cache-1a2b.arrow"):
            write(name, os.urandom(8).hex())

    write("data/results.csv", "0")
    assert outcome(simulate(during, at=(None, 5))) == (4, "")
    assert outcome(simulate()) == (0, "")


def test_what_setup_writes_is_what_the_trials_read():
    def set_up(text, on_change=None):
        plan = simulate(setup="train.py stamp.txt", space={"x": [1, 2, 3, 4, 5]}).plan
        with opened(plan, SweepFolder("sim"), Watcher(), RunOptions(on_change)) as controller:
            write("data/dev.csv", text), write("stamp.txt", os.urandom(8).hex())
            controller.edits.take_in_setup()

    set_up("made")
    assert outcome(simulate(setup="train.py stamp.txt")) == (4, "")
    Path("data/dev.csv").unlink()
    set_up("made")
    assert refusal(set_up, "other").startswith("data/dev.csv changed since 4 trials")
    set_up("a third", "keep")
    set_up("a third")


def test_a_real_run_with_setup_a_shared_table_and_an_edit_of_its_script():
    script = """
        import os, sys, time
        SCALE = 1.0
        lr = float(sys.argv[1])
        print(f"step 1/1, loss {SCALE * (float(open(sys.argv[2]).read()) + abs(lr - 3))}", flush=True)
        with open(sys.argv[3], "a") as table:
            table.write("+")
        while open(sys.argv[3]).read() == "x++" and not os.path.exists("edited"):
            time.sleep(0.02)
    """
    write("train.py", script), write("prepare.py", "open('made.txt', 'w').write('1')")
    write(
        "s.yaml",
        """
        setup: prepare.py
        command: train.py ${lr} made.txt scores.csv
        space: {lr: [1, 2, 3, 4]}
        objective: {metric: loss, mode: min}
        limits: {concurrent: 1}
        """,
    )
    with started(
        SWEEP, "run", "s.yaml", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as first:
        wait_until(lambda: Path("scores.csv").read_text() == "x++" or first.poll() is not None)
        write("train.py", script.replace("1.0", "0.1")), write("edited", "")
        assert "\ntrain.py changed while the sweep ran" in first.communicate()[0]
    assert first.returncode and Path("scores.csv").read_text() == "x++"
    write("train.py", script)
    assert sweep("run", "s.yaml").returncode == 0
    assert {one.params["lr"]: one.score for one in Results.load("runs/s").trials} == {1: 3, 2: 2, 3: 1, 4: 2}


def test_a_real_function_that_appends_to_a_file_which_a_parameter_names():
    def train(trial):
        with Path(trial.params["table"]).open("a") as table:
            table.write("+")
        return trial.params["x"]

    for _ in range(2):
        Sweep(trainable=train, params={"table": "scores.csv"}, space={"x": [1, 2]}, objective=LOSS).run()
    assert Path("scores.csv").read_text() == "x++"
