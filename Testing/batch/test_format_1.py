"""A reviewed batch of simulated scans that release 0.1.0 wrote.

In the fixture, `ROOT` replaces the absolute path. To keep it small, rendered images are removed or empty, and markups
are removed.
"""

import json
import shutil
from pathlib import Path

import pytest
from batch.output_files import read_result_mtimes, read_table

from sonoplane.batch import records
from sonoplane.batch.entries import read_entries
from sonoplane.batch.fingerprints import compute_input_fingerprint, compute_stat_fingerprint
from sonoplane.batch.inputs import BatchInput
from sonoplane.batch.run import run_batch
from sonoplane.core.output_index import compute_checksum, read_output_index, write_output_index
from sonoplane.evaluation.dataset import evaluate_dataset
from sonoplane.evaluation.volume_trials import VolumeProtocol
from sonoplane.interactive.review import load_case, read_decision, read_review_queue

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1"
EXPECTED_DECISIONS = {
    "accepted.png": "accepted",
    "corrected.png": "corrected",
    "rejected.png": "rejected",
    "first.png": None,
    "second.png": None,
    "head.nrrd": "corrected",
}

pytestmark = pytest.mark.usefixtures("in_process")


@pytest.fixture
def output_directory(tmp_path):
    """The output directory in a copy of the fixture, with absolute paths and checksums that match the copy."""
    shutil.copytree(FIXTURE_DIRECTORY / "batch", tmp_path, dirs_exist_ok=True)
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text().replace("ROOT", tmp_path.as_posix()))
    for directory in tmp_path.glob("out/cases/*"):
        result_checksum = compute_checksum(directory / "result.json")
        write_output_index(directory, read_output_index(directory) | {"result.json": result_checksum})
    return tmp_path / "out"


def read_nonempty_values(output_directory):
    """Return the table without its empty fields and reasons, which depend on the version."""
    return {
        source: {column: value for column, value in row.items() if value and column != "reasons"}
        for source, row in read_table(output_directory).items()
    }


def read_records(output_directory):
    """Return each case's record without its stat fingerprint, which depends on the copy."""
    paths = output_directory.glob("cases/*/case.json")
    return {path.parent.name: json.loads(path.read_text()) | {"glance": None} for path in paths}


def test_batch_resumes_without_reprocessing(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "__version__", "0.1.0")
    readers = (read_result_mtimes, read_records, read_nonempty_values)
    expected_state = [read_state(output_directory) for read_state in readers]
    # These are the release's manifests without their networks, so reprocessing would fail.
    run_batch(tmp_path / "scans" / "list.csv", output_directory, models=FIXTURE_DIRECTORY / "model_manifests")
    assert [read_state(output_directory) for read_state in readers] == expected_state
    assert not list(output_directory.rglob("kept-*"))


def test_review_decisions_are_kept_when_a_new_version_reprocesses(output_directory, tmp_path, monkeypatch):
    monkeypatch.setattr(records, "__version__", "99.0")
    previous_mtimes = read_result_mtimes(output_directory)
    run_batch(tmp_path / "scans" / "list.csv", output_directory)
    mtimes, rows = read_result_mtimes(output_directory), read_table(output_directory)
    assert mtimes.keys() == previous_mtimes.keys()
    assert not mtimes.items() & previous_mtimes.items()
    assert {source: row["review"] or None for source, row in rows.items()} == EXPECTED_DECISIONS
    assert (rows["corrected.png"]["BPD_mm"], rows["head.nrrd"]["BPD_mm"]) == ("72.88", "50.0")
    assert not list(output_directory.rglob("kept-*"))


def test_every_entry_opens_for_review(output_directory):
    entries = read_entries(output_directory)
    assert {entry.source: read_decision(entry) for entry in entries} == EXPECTED_DECISIONS
    assert [entry.source for entry in read_review_queue(output_directory, "image")][:2] == ["first.png", "second.png"]
    for entry in entries:
        assert entry.read_automatic_result()["measurements"]["HC"]["mm"] == entry.cells["HC_mm"]
        _, automatic_result, saved_result = load_case(entry, None)
        decision = EXPECTED_DECISIONS[entry.source]
        assert (saved_result is automatic_result) == (decision is None)
        assert saved_result.edits == ({"caliper.BPD"} if decision == "corrected" else set())
        if decision:
            label = json.loads(entry.label_path.read_text())
            document = label.get("rejected", label)
            expected_mm = {name: measurement["mm"] for name, measurement in document["measurements"].items()}
            assert saved_result.biometry.mm == pytest.approx(expected_mm, abs=0.01)
            assert (saved_result.status, saved_result.reasons) == (document["status"], document["reasons"])


def test_evaluation_uses_only_reviewed_labels(output_directory):
    metrics = evaluate_dataset(output_directory, VolumeProtocol(pose_count=0))
    assert metrics.keys() == {"real", "images", "automatic_images", "skipped"}
    assert (metrics["real"]["scans"], metrics["images"]["images"], metrics["automatic_images"]["images"]) == (1, 1, 1)
    assert list(metrics["images"]["worst"]) == ["corrected.png"]
    assert metrics["skipped"] == {"unedited": 5, "rejected": 1}


def test_fingerprints_equal_those_of_the_release():
    batch_input = BatchInput("a/b.png", "/missing/a/b.png", ["/missing/1"], "17", {"ga": "157d"}, "invalid")
    assert compute_stat_fingerprint([batch_input]) == "68a4311003df5adf"
    assert compute_input_fingerprint(batch_input) == "bd4fce03d17486d3"
