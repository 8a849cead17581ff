"""Each trial of a function has a process of its own, and imports its module as a run by hand would."""

import gzip
import os
import sys
from pathlib import Path

import pytest

from sweeps.core.messages import Ended, Entry, Order
from sweeps.core.scoring.curve import Report
from tests.support import Gang, is_gone, write

LIBRARY = """
import os
SEEN = os.environ.get("SETTING")
IMPORTED_IN = os.getpid()
def helper(): return "own"
"""


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    write("site-packages/library/__init__.py", LIBRARY)
    write("site-packages/library/part.py", LIBRARY)
    monkeypatch.setenv("PYTHONPATH", str(Path("site-packages").absolute()), prepend=os.pathsep)


def trials(source, *params, ranks=1, **gang):
    """What each reports. `shared(module)` is 1 if that was imported before the trial's process began."""
    shared = "def shared(module):\n    import os\n    return module.IMPORTED_IN != os.getpid()\n"
    file = write("train.py", source)
    file.write_text(f"{file.read_text()}\n{shared}")
    entry = Entry(file=str(file.absolute()), function="train", path=(str(Path.cwd()),))
    with Gang(entry, ranks, ".", **gang) as gang:
        outcomes = [gang.run(one) for one in params or [{}] * 3]
    assert [one.ended.error for one in outcomes] == [None] * len(outcomes)
    return [tuple(one.of(Report)[-1].metrics.values()) for one in outcomes]


COUNTING = """
import library
calls = []
def train(trial):
    calls.append(1)
    library.calls = getattr(library, "calls", 0) + 1
    trial.report({"own": len(calls), "library": library.calls, "shared": shared(library)})
"""


def test_nothing_outlives_a_trial_though_its_libraries_are_imported_once():
    assert trials(COUNTING, ranks=2) == [(1, 1, 0), (1, 1, 1), (1, 1, 1)]


def test_reuse_ranks_keeps_the_globals():
    assert trials(COUNTING, reuse_ranks=True) == [(1, 1, 0), (2, 2, 0), (3, 3, 0)]


@pytest.mark.parametrize(
    ("before", "check", "is_shared"),
    [
        ("os.environ['SETTING'] = 'a'", "library.SEEN == 'a'", 1),
        ("os.environ.setdefault('SETTING', 'a')", "library.SEEN == 'a'", 1),
        ("import own_settings", "library.SEEN == 'b'", 1),
        ("import library; os.environ['SETTING'] = 'late'", "library.SEEN is None", 1),
        ("os.environ['SETTING'] = str(os.getpid())", "library.SEEN == str(os.getpid())", 0),
        ("sys.path.insert(0, 'other/site-packages')", "library.SEEN == 'other'", 1),
        ("sys.modules['absent'] = None", "True", 0),
        ("import library; library.helper = lambda: 'patched'; import user", "user.helper() == 'patched'", 0),
        ("import starts_thread as library", "library.thread.is_alive()", 0),
        ("import opens_device as library", "True", 0),
        ("import random; random.seed(1); import draws as library", "0.847 < random.random() < 0.848", 0),
        ("import uses_own as library", "True", 0),
    ],
)
def test_what_a_module_does_before_an_import_takes_effect_in_every_trial(before, check, is_shared):
    write("own_settings.py", "import os\nos.environ['SETTING'] = 'b'")
    write("other/site-packages/library.py", f"{LIBRARY}\nSEEN = 'other'")
    for name, text in {
        "user": "from library import helper",
        "starts_thread": "import threading as t\n(thread := t.Timer(99, int)).daemon = True\nthread.start()",
        "opens_device": "device = open('/dev/zero', 'rb')",
        "draws": "import random\nrandom.random()",
        "uses_own": "import own_settings",
    }.items():
        write(f"site-packages/{name}.py", f"{LIBRARY}\n{text}")
    imports = "" if "library" in before else "import library"
    source = f"import os, sys\n{before}\n{imports}\ndef train(trial):\n"
    source += f"    trial.report({{'right': {check}, 'shared': shared(sys.modules.get('user', library))}})"
    assert trials(source) == [(1, 0), (1, is_shared), (1, is_shared)]


def test_imports_at_the_top_of_the_function_are_shared_too_and_conditional_ones_are_not():
    write("site-packages/patcher.py", "import library\nlibrary.is_patched = True")
    source = """
    def train(trial):
        import library
        if trial.params["patch"]:
            import patcher
        import library.part
        trial.report({"patched": hasattr(library, "is_patched"), "shared": shared(library.part)})
    """
    assert trials(source, {"patch": True}, {"patch": False}) == [(1, 0), (0, 1)]


def test_a_variable_that_only_a_later_trial_sets_reaches_its_imports():
    source = """
    import os, library
    def train(trial):
        if trial.params["sets"]:
            os.environ["SETTING"] = "a"
        import library.part
        trial.report({"seen": library.part.SEEN == "a"})
    """
    assert trials(source, {"sets": False}, {"sets": True}, {"sets": False}) == [(0,), (1,), (0,)]


def test_a_seed_that_the_module_sets_holds():
    source = "import random\nrandom.seed(1)\ndef train(trial):\n    trial.report({'draw': random.random()})"
    assert trials(source) == [(0.13436424411240122,)] * 3


def test_a_trial_ends_as_a_process_does_also_when_it_is_pruned():
    def train(trial):
        import atexit
        import subprocess
        import threading

        sys.kept = [(trial.dir / "plain").open("w"), gzip.open(trial.dir / "packed", "wt")]  # noqa: SIM115
        for file in sys.kept:
            file.write("kept")
        atexit.register((trial.dir / "at-exit").touch)
        threading.Timer(0.2, (trial.dir / "by-thread").touch).start()
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        trial.report({"loss": 1, "child": child.pid}, 1, 10)

    with Gang(train, 1, ".") as gang:
        for outcome, is_pruned in ((gang.run(), False), (gang.run(orders=[Order.STOP]), True)):
            assert outcome.ended == Ended(stopped=is_pruned)
            assert is_gone(int(outcome.series("child")[0]))
            assert (outcome.dir / "plain").read_text() == "kept"
            assert gzip.decompress((outcome.dir / "packed").read_bytes()) == b"kept"
            assert (outcome.dir / "at-exit").exists() and (outcome.dir / "by-thread").exists()


@pytest.mark.heavy
def test_wandb_and_accelerate_do_not_remember_the_last_trial():
    source = """
    import wandb
    from accelerate import Accelerator
    def train(trial):
        wandb.init(mode="offline", config=trial.params)
        precision = Accelerator(cpu=True, mixed_precision=trial.params["precision"]).mixed_precision
        trial.report({"lr": wandb.config.lr, "is_bf16": precision == "bf16"})
    """
    points = [{"lr": lr, "precision": precision} for lr, precision in [(1, "bf16"), (2, "bf16"), (3, None)]]
    assert trials(source, *points) == [(1, 1), (2, 1), (3, 0)]
