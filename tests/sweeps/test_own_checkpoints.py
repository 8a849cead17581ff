"""Under `resume`, a script goes on only from a checkpoint that is known to be whole."""

import json
import shutil
from pathlib import Path

import pytest

from sweeps import Sweep
from sweeps.core.messages import Ended
from sweeps.scheduling.slurm.progress import JobProgress
from sweeps.store.own_checkpoints import CheckpointWatcher, put_back_copies, trusted_checkpoints
from sweeps.store.trial_folder import TrialFolder
from tests.simulation import Simulation
from tests.support import LOSS, write
from tests.sweeps.hooked import copy_scripts, starts_of
from tests.sweeps.script_parts import Script

FOLDER = TrialFolder(Path("trial"))


def trusted(folder=FOLDER, pattern=None):
    return [path.name for path in trusted_checkpoints(folder, pattern)[0]]


def follow(*events, pattern=None):
    """A number is a step that the logs have reached, and a text a file that is written."""
    FOLDER.output.mkdir(parents=True)
    watcher = CheckpointWatcher(FOLDER, pattern, 0, 0)
    for place, event in enumerate(events):
        if isinstance(event, str):
            write(FOLDER.output / event, "weights" * (place + 1))
        else:
            watcher.note_step(abs(event), is_over=True, is_clean=event < 0)
    return trusted(pattern=pattern)


@pytest.mark.parametrize(
    ("events", "names"),
    [
        ((5, "checkpoint-5/a", 5, 5), []),
        ((4, "checkpoint-5/a", 6), ["checkpoint-5"]),
        ((5, "checkpoint-5/a", -5), ["checkpoint-5"]),
        ((5, "checkpoint-5/a", 6, 10, "checkpoint-10/a", 10), ["checkpoint-5"]),
        ((50, "checkpoint-1/a", 51, 51), []),
        ((50, "checkpoint-1/a", 51, 51, 52), ["checkpoint-1"]),
        ((5, "checkpoint-5/a", 6, "checkpoint-5/b"), []),
        ((5, "last.pt", "train.log", 5, 5, 6, "train.log"), ["last.pt"]),
        ((5, "last.pt", 5, 5, 6, "last.pt", 6), []),
        ((5, "model.pt", "optimizer.pt", 5, 5, 6, "model.pt", 6), []),
    ],
)
def test_a_checkpoint_counts_once_the_script_has_gone_on_or_ended_cleanly(events, names):
    assert follow(*events) == names


def test_a_small_file_that_was_being_overwritten_goes_back_to_its_last_whole_version():
    assert follow(5, "latest.txt", 5, 5, 6, "latest.txt", 6, pattern="latest.txt") == []
    put_back_copies(FOLDER)
    assert (trusted(pattern="latest.txt"), (FOLDER.output / "latest.txt").read_text()) == (
        ["latest.txt"],
        "weights" * 2,
    )
    assert Path("trial/output-1/latest.txt").read_text() == "weights" * 6


def test_it_counts_in_a_copy_and_not_once_a_byte_has_changed():
    follow(5, "checkpoint-5/a", 6)
    copy = TrialFolder(Path(shutil.copytree(FOLDER.path, "copy", copy_function=shutil.copy)))
    write(FOLDER.output / "checkpoint-5/a", "weightsWeights")
    assert (trusted(copy), trusted()) == (["checkpoint-5"], [])


@pytest.mark.parametrize("resume", ["${checkpoint}", "newest"])
def test_a_script_that_is_killed_while_it_saves_goes_on_from_the_checkpoint_before(resume, ray_cluster):
    write(
        "train.py",
        """
        import os, sys
        from pathlib import Path
        out, *given = map(Path, sys.argv[1:])
        saved = given and (max(out.glob("checkpoint-*")) if given[0].name == "newest" else given[0])
        terms = list(map(int, (saved / "terms").read_text().split())) if saved else []
        print("from", saved and saved.name)
        for step in range(int(saved.name[-1]) + 1 if saved else 1, 10):
            terms.append(step)
            print(f"step {step}/9 loss {sum(terms)}", flush=True)
            if step % 3 == 0:
                (folder := out / f"checkpoint-{step}").mkdir()
                is_killed = step == 6 and not saved
                (folder / "terms").write_text(" ".join(map(str, terms[: 2 if is_killed else None])))
                is_killed and os.kill(os.getpid(), 9)
        """,
    )
    best = Sweep(command="train.py ${trial_dir}", resume=resume, objective=LOSS).run().best
    assert (best.score, "from checkpoint-3" in best.log().read_text()) == (45, True)
    assert (best.dir / "output-1/checkpoint-6/terms").read_text() == "1 2"


@pytest.mark.heavy
@pytest.mark.parametrize(("split", "starts"), [("global", 2), ("entropy", 3)])
def test_a_trainer_that_resumes_by_itself_keeps_its_split_or_starts_from_step_0(split, starts, ray_cluster):
    copy_scripts()
    text = Script(split=split, saves=True).text
    write("train.py", text.replace("trainer.train()", "trainer.train(*sys.argv[2:])"))
    write("kill_at", "15")
    keys = {"command": "train.py ${trial_dir}", "resume": "${checkpoint}"}
    best = Sweep(**keys, objective={"metric": "eval_loss", "mode": "min"}).run().best
    last_four_epochs = (best.dir / "trained_on").read_text().split()[-4 * 48 :]
    dev = json.loads((best.dir / "output/result.json").read_text())["dev"]
    assert (starts_of(best), set(map(int, last_four_epochs)) & set(dev)) == (starts, set())


def test_a_slurm_job_has_got_somewhere_only_if_a_trial_has_saved_further_on_than_ever():
    def job(turns, cannot_resume=False):
        def fault(assignment, step):
            is_resumed = cannot_resume and assignment.checkpoint
            return is_resumed and Ended(stopped=True, unusable_checkpoint="its rows differ")

        simulation = Simulation(Sweep(command="train.py", objective=LOSS), fault=fault, loss=lambda *_: 1)
        progress = JobProgress(Path("sim"), simulation.plan.trainable)
        simulation.run(turns, is_killed=False)
        return progress.was_made()

    write("train.py", "")
    assert [job(5), job(5, cannot_resume=True), job(1), job(None)] == [True, False, True, True]
