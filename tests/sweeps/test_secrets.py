"""No secret is in a file of ours or in MLflow, and a trial still gets the real value."""

import json
from pathlib import Path

import pytest

from sweeps import Results, Sweep
from sweeps.core.secrets.redaction import Redactor, redacted
from sweeps.decision.rerun import plan_again, plan_whole
from sweeps.results import table_rows
from tests.simulation import Simulation
from tests.support import LOSS, holders_of, refusal, sweep, write

SHAPED = "hf_" + "FAKEa" * 6 + "bcde"
FILE = f"""
command: train.py --t ${{hf_token}} --wandb-api-key FAKE111 --key ${{env.MY_API_KEY}}
  --cfg ${{config}} -p {SHAPED} --x ${{x}} --seed ${{seed}} --out ${{trial_dir}}
config: base.yaml
setup: true --password=FAKE888
params: {{hf_token: FAKE222, seed: 1, db: "postgres://ann:FAKE555@db/x", pad_token: "<|endoftext|>"}}
space: {{x: [1, 2]}}
env: {{WANDB_API_KEY: FAKE666}}
profiles: {{p: {{env: {{WANDB_API_KEY: FAKE777}}}}}}
objective: {{metric: loss, mode: min}}
"""
TRAIN = """
import os, sys
from pathlib import Path
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
print(*given.values(), Path(given["--cfg"]).read_text().split(), os.environ["WANDB_API_KEY"])
Path(given["--out"], "weights.pt").touch()
print("step 1/1 loss 0.5")
sys.exit(given["--x"] == "2")
"""


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "FAKE333")
    write("train.py", TRAIN)
    write("base.yaml", "hub:\n  api_key: FAKE444\n  token: ${env.MY_API_KEY}")
    return write("s.yaml", FILE)


@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ({"hub": {"token": "abcdef"}, "db_password": 1234}, {"hub": {"token": "***"}, "db_password": "***"}),
        ({"api_key": {"choice": ["abcdef"]}}, {"api_key": {"choice": ["***"]}}),
        (["wandb", "login", "abcdef"], ["wandb", "login", "***"]),
        (["--password", "a b c", "--hub_token=abcdef"], ["--password", "***", "--hub_token=***"]),
        (
            "hf auth login --token 'abcdef' && wandb login abcdef",
            "hf auth login --token '***' && wandb login ***",
        ),
        ("run --set params.hf_token=abcdef", "run --set params.hf_token=***"),
        ("--set=params.hf_token=abcdef", "--set=params.hf_token=***"),
        ({"openai_key": "a1b2c3d4e5f6g7"}, {"openai_key": "***"}),
        ({"slack_token": "made-up-value-0123456789"}, {"slack_token": "***"}),
        (["--login", '{"api_key": "abcdef"}'], ["--login", '{"api_key": "***"}']),
        ({"header": "Authorization: Bearer abcdef"}, {"header": "Authorization: Bearer ***"}),
        (f"Bearer {SHAPED}", "Bearer ***TOKEN"),
    ],
)
def test_a_secret_is_hidden_wherever_people_write_it(written, stored):
    assert (redacted(written), redacted(stored)) == (stored, stored)


@pytest.mark.parametrize(
    "plain",
    [
        {"pad_token": "<|endoftext|>", "eos_token": "[unused1]", "step_token": "ки", "max_token": 1000000},
        {
            "text_key": "sentence1",
            "metric_key": "eval_accuracy_top1",
            "key": "query_key_value",
            "pass": "forward",
            "file_pat": "*.jsonl",
        },
        {
            "tokenizer": "org/bert4096v2base01",
            "token_dropout": 0.123456,
            "use_auth_token": True,
            "token": None,
        },
        {
            "credentials": "/home/ann/key.json",
            "hf_token": "${env.HF_TOKEN}",
            "cache_key": "a/b/0123456789abcd",
        },
        ["--use_auth_token", "--do_train", "--use_auth_token", "False", "--max_tokens", "1000000"],
    ],
)
def test_a_setting_that_only_sounds_like_one_stays(plain):
    assert redacted(plain) == plain


def test_text_that_only_sounds_like_one_stays():
    text = "Invalid token: unexpected; tokens=1234567 key=attention --token"
    assert Redactor()(text) == text


def test_no_file_of_the_driver_has_one_and_a_rerun_gets_them_back(project):
    run = Simulation(Sweep.from_file(project), "runs/s", save=None)
    results = run.run_mirrored()
    assert run.assignments[0].params["hf_token"] == "FAKE222"
    assert holders_of("FAKE", "runs") == []
    assert "FAKE" not in json.dumps([results.to_json(), table_rows(results), Sweep.from_file(project).plan()])
    assert results.best.params["pad_token"] == "<|endoftext|>"
    assert {one.id for one in plan_whole(results).trials} == {one.id for one in results.trials}
    write(project, FILE.replace("FAKE111", "FAKE111 --other"))
    assert "command held a secret" in refusal(plan_again, results, [{"x": 1}], {})


def test_an_id_is_that_of_the_first_release(project):
    assert [trial["id"] for trial in Sweep.from_file(project).plan()["trials"]] == [
        "d58cb9086d92",
        "fe7b2723eedc",
    ]


def test_one_that_no_file_has_comes_from_the_program_or_from_the_shell(monkeypatch):
    write("train.py", "def train(trial):\n    pass")
    given = Sweep(
        trainable="train.py:train", params={"hf_token": "FAKE222", "x": 1, "rule": "***"}, objective=LOSS
    )
    Simulation(given).run()
    assert plan_again(given._results("sim"), [{}], {}).example.params["hf_token"] == "FAKE222"
    assert "params.hf_token held a secret" in refusal(plan_again, Results.load("sim"), [{}], {})
    monkeypatch.setenv("HF_TOKEN", "FAKE999")
    assert plan_again(Results.load("sim"), [{}], {}).example.params["hf_token"] == "FAKE999"


def test_a_search_over_secrets_goes_on_from_its_trials():
    space = {"api_key": ["FAKE111", "FAKE222"], "x": {"uniform": [0, 1]}}
    for trials, steps in ((3, 60), (4, 20)):
        search = {"sampler": "tpe", "trials": trials}
        run = Simulation(
            Sweep(trainable=print, space=space, search=search, objective=LOSS, prune="none"), save=None
        )
        assert (len(run.run().trials), run.steps, holders_of("FAKE", "sim")) == (trials, steps, [])


@pytest.mark.heavy
def test_a_command_through_run_confirm_report_and_export(project):
    commands = ["run s.yaml", "confirm runs/s --top 1 --seeds 2", "report runs/s", "export runs/s"]
    for command in (*commands, "results runs/s --csv"):
        done = sweep(*command.split())
        assert (done.returncode, "FAKE" in done.stdout + done.stderr) == (0, False), done.stdout + done.stderr
    logs = sorted(Path("runs").glob("**/trials/*/rank-0.log"))
    assert (len(logs), sorted(holders_of("FAKE", "runs"))) == (4, logs)
    for secret in ("FAKE111", "FAKE222", "FAKE333", "FAKE444", "FAKE666", SHAPED):
        assert all(secret in log.read_text() for log in logs)
    assert "# Put the secrets back" in Path("runs/s/export/sweep.yaml").read_text()
