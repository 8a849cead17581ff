"""Command trials: what is refused at plan time, and what reaches the program."""

import json
from pathlib import Path

import pytest

from dashboards.report import render_report
from sweeps import Sweep
from sweeps.core.hardware import Hardware
from sweeps.scripts.launchers import LAUNCHERS
from sweeps.scripts.launchers.base import NodePlacement
from sweeps.scripts.logs.tail import tail
from sweeps.scripts.recognition import recognise
from tests.support import LOSS, Gang, holders_of, mlflow_runs, processes_in, refusal, write

SCRIPT = """
import json, os, socket, subprocess, sys, time
from pathlib import Path

out, options = Path(sys.argv[1]), dict(word.split("=", 1) for word in sys.argv[2:] if "=" in word)
(out / "seen.json").write_text(json.dumps({"arguments": sys.argv[2:], "rate": os.environ.get("RATE")}))
print("the token is", os.environ.get("MY_TOKEN"), Path(options.get("config", "/dev/null")).read_text())
first = int(Path(options["from"]).read_text()) + 1 if "from" in options else 1
fault = options.get("fault")
subprocess.Popen("setsid sleep 600 &", shell=True)
for step in range(first, 11):
    print(f"step {step}/10 loss {float(options.get('x', 0)) + 1 / step}")
    is_torn = (fault, first, step) == ("torn", 1, 5)
    (out / f"checkpoint-{step}").write_text("torn" if is_torn else str(step))
    if step == 5 and fault in ("once", "torn") and first == 1:
        sys.exit(3)
    if fault == "port" and not Path("tried").exists():
        Path("tried").touch()
        address = ("127.0.0.1", int(os.environ["MASTER_PORT"]))
        taken = socket.create_server(address), socket.create_server(address)
    if fault == "leak":
        raise RuntimeError(os.environ["MY_TOKEN"])
    time.sleep(600 if fault == "hang" else 0)
"""


def command(arguments="", **keys):
    write("train.py", SCRIPT)
    return Sweep(**{"command": f"train.py ${{trial_dir}} {arguments}", "objective": LOSS, **keys})


def seen(trial):
    return json.loads((trial.dir / "output/seen.json").read_text())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"command": "train.py ${rate}", "params": {"rates": 1}}, "Did you mean `rates`?"),
        ({"command": "train.py $lr", "space": {"lr": [1, 2]}}, "nothing passes the axis `lr`"),
        ({"command": "train.py | tee log"}, "no shell runs it"),
        ({"command": "train.py 'a"}, "quote that is not closed"),
        ({"command": "train.py ${a"}, "is not closed"),
        ({"command": "CUDA_VISIBLE_DEVICES=0 python train.py"}, "only the devices of its gang"),
        ({"command": "env CUDA_VISIBLE_DEVICES=0 python train.py"}, "would escape"),
        ({"command": "bash -c 'echo ${a}'", "params": {"a": 1}}, "which could run it"),
        ({"env": {"PADDLE_DEVICES": "0"}}, "set for each rank by its gang"),
        ({"command": "train.py ${1 / a}", "params": {"a": 0}}, "cannot be computed"),
        ({"metrics": {"patterns": {"loss": "loss"}}}, "needs a group"),
        ({"metrics": {"total": "many"}}, "is not a number"),
        ({"launcher": "deepspeed", "command": "torchrun train.py"}, "Take the launcher out"),
        ({"trainable": "pair_classification"}, "both `trainable` and `command`"),
        ({"parallel": "auto"}, "needs a built-in task"),
    ],
)
def test_bad_commands_are_refused(keys, expected):
    assert expected in refusal(command(**keys).plan)


def test_a_missing_program_is_a_note_in_a_plan_and_a_refusal_in_a_run():
    sweep = command(command="absent.py", launcher="msrun")
    assert ["absent.py" in note or "mindspore" in note for note in sweep.plan()["notes"]] == [True, True]
    assert "absent.py does not exist" in refusal(sweep.run)


def test_a_launcher_in_the_command_loses_the_flags_that_choose_devices_and_ports():
    planned = command(
        command="deepspeed --include localhost:4,5 --master_po 1 --no_local_rank train.py -x"
    ).plan()
    assert [(trial["ranks"], trial["command"]) for trial in planned["trials"]] == [(2, ["train.py", "-x"])]
    assert "replaces --include, --master_port" in planned["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "config", "is_shared"),
    [
        ("--output_dir out", None, True),
        ("run.save-dir=out/${a}", None, True),
        ("${config}", {"trainer": {"output_dir": "out"}}, True),
        ("${config}", "base.yaml", True),
        ("--output_dir out/${a}_${b}", None, False),
        ("--output_dir out/${trial_id} --save true --save_steps 5 --data_dir d", None, False),
    ],
)
def test_an_output_folder_that_trials_would_share_becomes_each_ones_own(arguments, config, is_shared):
    write("base.yaml", "output_dir: 'out/${a}'  # here")
    space = {"a": [1, 2], "b": [1, 2], "c": [1]}
    notes = command(f"${{a}} ${{b}} ${{c}} {arguments}", space=space, config=config).plan()["notes"]
    assert ["each writes into its own folder" in note for note in notes] == [True] * is_shared


@pytest.mark.parametrize(
    ("arguments", "flags"),
    [("--kind ${a} --decay=${a}", ["--kind", "--decay="]), ("${a:+--kind} ${a}", [])],
)
def test_a_plan_notes_a_flag_whose_value_is_null(arguments, flags):
    notes = command(arguments, space={"a": [None, "cosine"]}).plan()["notes"]
    assert [note.split("`")[3] for note in notes] == flags


def test_a_parameter_named_port_is_still_the_users():
    plans = [command("${port}", **keys).plan() for keys in ({"params": {"port": 80}}, {})]
    assert [plan["trials"][0]["command"][-1] for plan in plans] == ["80", "${port}"]


@pytest.mark.parametrize("name", sorted(LAUNCHERS.keys() - {"accelerate"}))
def test_every_launcher_knows_its_own_command_line_as_ours_to_set(name):
    placement = NodePlacement(1, 2, 2, "127.0.0.2", "127.0.0.1", 1234, ["4", "5"], Path("logs"))
    launcher = LAUNCHERS[name]
    launch = recognise(["python", "-m", launcher.modules[0], *launcher.arguments(placement)[2:], "train.py"])
    assert (launch.launcher, launch.options, launch.words) == (name, [], ["train.py"])


def test_a_silent_command_fails_with_its_stack_and_leaves_nothing():
    entry = command("fault=hang")._plan(Hardware(({"CPU": 1},)), None, True).trainable.entry()
    with Gang(entry, 1, ".", silence=1) as gang:
        error = gang.run().ended.error
        assert not processes_in(".")
    assert "limits.silence" in error
    assert 'train.py", line' in error


def test_the_shared_memory_that_deepspeed_leaves_under_a_trials_port_is_removed():
    script = """
        import os, pathlib
        name = f"deepspeed_allreduce_buffer_{os.getuid()}_127.0.0.1_{os.environ['MASTER_PORT']}_0"
        pathlib.Path("/dev/shm", name).touch()
        pathlib.Path("name").write_text(name)
    """
    write("t.py", script)
    entry = Sweep(command="t.py", objective=LOSS)._plan(Hardware(({"CPU": 1},)), None, True).trainable.entry()
    with Gang(entry, 1, ".") as gang:
        assert gang.run().ended.error is None
    assert not Path("/dev/shm", Path("name").read_text()).exists()


@pytest.mark.usefixtures("ray_cluster")
class TestRuns:
    def test_values_arrive_as_single_arguments(self):
        params = {
            "text": "a b; $(touch x)",
            "on": True,
            "off": False,
            "betas": [0.9, 0.99],
            "batch": 32,
            "lr": 1e-5,
        }
        write("template.json", '{"text": "${text}", "lr": ${lr}}')
        arguments = "${text} --t=${text} -o a.b=${lr} ${on:+--on} ${off:+--off} "
        arguments += "${betas} ${256 / batch} $$5 config=${config}"
        best = command(arguments, params=params, config="template.json", env={"RATE": "${lr}"}).run().best
        assert seen(best)["arguments"][:-1] == [
            params["text"],
            f"--t={params['text']}",
            "-o",
            "a.b=1e-5",
            "--on",
            "0.9",
            "0.99",
            "8",
            "$5",
        ]
        assert (seen(best)["rate"], best.score) == ("1e-5", 0.1)
        assert '{"text": "a b; $(touch x)", "lr": 1.0e-05}' in best.log().read_text()
        assert not Path("x").exists()

    def test_faults_are_retried_from_the_scripts_own_checkpoint(self):
        keys = {"space": {"fault": ["once", "torn", "port"]}, "resume": "from=${checkpoint}", "prune": "none"}
        results = command("fault=${fault}", **keys).run()
        resumed = {
            trial.params["fault"]: (trial.score, seen(trial)["arguments"][-1][-12:])
            for trial in results.trials
        }
        assert resumed == {
            "once": (0.1, "checkpoint-4"),
            "torn": (0.1, "checkpoint-4"),
            "port": (0.1, "fault=port"),
        }
        client, _, children = mlflow_runs(results)
        assert [len(client.get_metric_history(run.info.run_id, "loss")) for run in children.values()] == [
            10
        ] * 3

    def test_a_port_that_was_taken_costs_no_retry(self):
        assert command("fault=port", limits={"retries": 0}).run().best

    def test_each_trial_has_a_free_port(self):
        script = """
            import os, socket, sys

            ports = int(sys.argv[1]), int(os.environ["MASTER_PORT"])
            servers = [socket.create_server(("127.0.0.1", port)) for port in ports]
            print(f"step 1/1 loss {ports[0]}")
        """
        write("serve.py", script)
        assert (
            Sweep(command="serve.py ${port}", objective=LOSS, limits={"retries": 0}).run().best.score > 1024
        )

    def test_confirm_leaves_the_winners_files_alone(self):
        script = """
            import sys
            from pathlib import Path

            out = Path(sys.argv[2])
            out.mkdir(parents=True, exist_ok=True)
            (out / "model.pt").write_text(sys.argv[3])
            print("step 1/1 loss 1")
        """
        write("save.py", script)
        known, unknown = (
            Sweep(command=f"save.py --{flag} {flag} ${{seed}}", params={"seed": 1}, objective=LOSS)
            for flag in ("output_dir", "into")
        )
        known.run("a")
        assert known.confirm("a", seeds=2)["selected"]
        unknown.run("b")
        assert "a rerun may write over it" in refusal(unknown.confirm, "b")
        assert [Path(flag, "model.pt").read_text() for flag in ("output_dir", "into")] == ["1", "1"]

    def test_secrets_reach_neither_mlflow_nor_the_report(self, monkeypatch):
        monkeypatch.setenv("HF_TOKEN", "hf_abcdef")
        keys = {
            "env": {"MY_TOKEN": "hunter22"},
            "space": {"fault": ["none", "leak"]},
            "limits": {"retries": 0},
        }
        results = command(
            "fault=${fault} ${env.HF_TOKEN} ${url}", params={"url": "https://me:sesame@a.example/x"}, **keys
        ).run()
        assert seen(results.best)["arguments"][1:] == ["hf_abcdef", "https://me:sesame@a.example/x"]
        assert "RuntimeError: ***" in results.trials[1].error
        (results.best.dir / "output/seen.json").unlink()
        (results.trials[1].dir / "output/seen.json").unlink()
        assert holders_of("hf_abcdef", results.dir) + holders_of("sesame", results.dir) == []
        assert {file.name for file in holders_of("hunter22", results.dir)} == {
            "rank-0.log"
        }  # the script printed it
        assert not holders_of("hunter22", results.dir / "mlflow")
        assert "hunter22" not in render_report(results)

    def test_a_script_that_died_in_its_last_evaluation_goes_back_to_before_it(self):
        script = """
            import os, sys
            from pathlib import Path

            out = Path(sys.argv[1])
            for step in range(int(sys.argv[2][-1]) + 1 if sys.argv[2:] else 1, 5):
                print(f"step {step}/4 | loss 1")
                (out / f"checkpoint-{step}").touch()
                if step == 4 and not Path("died").exists():
                    Path("died").touch()
                    sys.exit(3)
                print(f"step {step}/4 | eval_loss {1 / step}")
        """
        write("evaluate.py", script)
        keys = {"resume": "${checkpoint}", "objective": {"metric": "eval_loss", "mode": "min"}}
        assert Sweep(command="evaluate.py ${trial_dir}", **keys).run().best.score == 0.25


@pytest.mark.parametrize("value", ["", "''", "[]"])
def test_an_empty_command_is_named(value):
    file = write("s.yaml", f"command: {value}\nobjective: {{metric: loss, mode: min}}")
    assert "s.yaml:1: command is empty" in refusal(lambda: Sweep.from_file(file).plan())


def test_the_c_stack_that_newer_pythons_print_does_not_crowd_out_the_python_stack():
    frames = '  Binary file "/usr/bin/python", at _PyEval_EvalFrameDefault+0x4a [0x5644e569c397]\n' * 60
    printed = 'Fatal Python error: Aborted\n  File "train.py", line 7 in <module>\n\n'
    printed += f"Current thread's C stack trace (most recent call first):\n{frames}\nExtension modules: a\n"
    assert tail(write("rank-0.log", printed)).endswith('File "train.py", line 7 in <module>')
