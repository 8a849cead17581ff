"""What the migrations make of released folders. Reading one needs no Ray, and writes nothing."""

import json
import shutil
from pathlib import Path

import pytest

from sweeps import Results
from sweeps.results.confirmation import stored_verdict
from sweeps.store.folder import SweepFolder
from sweeps.store.journal import Journal
from sweeps.store.migrations import upgraded_trial
from tests.file_systems import read_only
from tests.support import SWEEP, sweep, write

HERE = Path(__file__).parent
STORED = sorted(file.parent for file in HERE.glob("format_*/**/sweep.json"))


def copied(name):
    return SweepFolder(shutil.copytree(HERE / name, "stored"))


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: str(folder.relative_to(HERE)))
def test_a_released_folder_is_read_in_the_newest_format_and_left_as_it_was(folder):
    before, written = contents(folder), json.loads((folder / "sweep.json").read_bytes())
    results = Results.load(folder)
    manifest, stored = results.details.manifest, Journal(folder / "study.journal").trials.values()
    assert (len(STORED), manifest.format, manifest.settings.checkpoint.inexact) == (16, 3, False)
    assert manifest.settings.limits.grace == written["settings"]["limits"]["grace"]
    assert {trial.id for trial in results.trials} >= {listed["id"] for listed in written["trials"]}
    flags = {flag for one in stored for flag in (one.status.is_reviewed, one.definition.has_all_data)}
    assert flags == {written["format"] == 3}
    assert contents(folder) == before


def test_commands_that_read_work_on_a_read_only_folder_of_format_1():
    copied("format_1/built_in/stored")
    done = sweep("results", "stored", "--json", program=read_only("stored", SWEEP))
    assert json.loads(done.stdout)["best"] == "8588ac3e0a99", done.stderr
    assert sweep("report", "stored", "-o", "page.html", program=read_only("stored", SWEEP)).returncode == 0


@pytest.mark.parametrize(("lines", "is_whole"), [(4, True), (3, False), (0, False)])
def test_a_curve_of_format_1_is_whole_if_it_reaches_the_last_step(lines, is_whole):
    folder = copied("format_1/function/stored")
    trial = folder.trial("6d7fff5c3b59")
    trial.keep_reports(lines)
    assert trial.has_curve_of(Journal(folder.journal).trials["6d7fff5c3b59"].status) is is_whole


def test_format_1_gets_the_step_of_its_best_score_from_the_curve():
    trials = copied("format_1/function/stored").trials
    definition = {"id": "6d7fff5c3b59", "objective": {"metric": "loss", "mode": "max", "at": "best"}}
    _, status = upgraded_trial(definition, {"state": "completed", "step": 4, "score": 1.5}, trials)
    assert (status["score_step"], status["reports"], status["ran_to_end"]) == (2, 4, True)


def test_the_settings_files_of_format_2_move_from_its_variables_to_its_data():
    files = {"base.YAML": "a", "the file in env.CONFIG": "b"}
    others = {"env.MODE": "c", "the module my.conf": "d", "`setup`": "e"}
    written = {"id": "0" * 12, "objective": {"at": "last"}, "watched": files | others}
    definition, _ = upgraded_trial(written, {"ran_to_end": False, "step": 0}, Path())
    assert (definition["data"], definition["watched"]) == (files, others)


def test_secrets_that_an_earlier_release_stored_are_hidden():
    folder = copied("format_1/function/stored")
    stored = json.loads(folder.manifest.read_bytes())
    stored["settings"]["params"] = stored["trials"][0]["params"] = {"hf_token": "FAKE-1234567"}
    write(folder.manifest, json.dumps(stored))
    assert "FAKE" not in json.dumps(folder.read_manifest().to_json())


@pytest.mark.parametrize(("mode", "holds"), [("min", True), ("max", False)])
def test_a_verdict_of_format_1_holds_under_the_objective_of_its_reruns(mode, holds):
    folder = copied("format_2/built_in")
    verdict, reruns = json.loads(folder.verdict.read_bytes()), SweepFolder(folder.confirmation).manifest
    del verdict["grounds"]
    write(folder.verdict, json.dumps(verdict))
    write(reruns, reruns.read_text().replace('"mode": "min"', f'"mode": "{mode}"'))
    assert stored_verdict(Results.load("stored")) == (verdict | {"repeat": "seed"} if holds else None)
