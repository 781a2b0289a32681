"""The provenance of labels: the models' output must not be reported as their accuracy."""

import json

import pytest

import sonoplane
from sonoplane.evaluation.dataset import evaluate_dataset
from sonoplane.evaluation.volume_trials import VolumeProtocol
from sonoplane.export.volume_files import write_volume_files

STORED_POSE = VolumeProtocol(pose_count=0)


@pytest.fixture
def image_document(head_image_file, head_image):
    return sonoplane.measure(head_image_file, head_image.step_mm).to_dict()


def test_unedited_image_result_is_not_scored_against_itself(head_image_file, head_image, run_command, tmp_path):
    run_command("measure", head_image_file, "--mm-per-pixel", head_image.step_mm, "--out", tmp_path / "out")
    for path in (tmp_path, tmp_path / "out" / "result.json"):
        exit_status, stdout, stderr = run_command("evaluate", path)
        assert (exit_status, stdout) == (2, "")
        assert "skipped 1 unedited result(s)" in stderr


def test_unedited_volume_result_is_not_scored_against_itself(phantom, phantom_file, phantom_result, tmp_path):
    write_volume_files(phantom_result, phantom.volume, phantom_file, tmp_path)
    with pytest.raises(sonoplane.InputError, match="skipped 1 unedited result"):
        evaluate_dataset(tmp_path, STORED_POSE)


def test_skipped_files_are_counted_beside_the_metrics(image_document, head_image_file, run_command, tmp_path):
    (tmp_path / "head.json").write_text(json.dumps(image_document))
    assert evaluate_dataset(tmp_path).keys() == {"images"}
    run_command("measure", head_image_file, "--out", tmp_path / "out")
    for name in ("a.json", "b.json"):
        (tmp_path / name).write_text(json.dumps(image_document | {"review": "rejected"}))
    _, metrics, _ = run_command("evaluate", tmp_path, "--json")
    assert (metrics["images"]["images"], metrics["skipped"]) == (1, {"unedited": 1, "rejected": 2})


def test_automatic_labels_are_reported_separately(image_document, phantom, phantom_file, phantom_result, tmp_path):
    volume_source = {"source": str(phantom_file)}
    documents = {
        "accepted-image": image_document | {"labelled_by": "automatic"},
        "corrected-image": image_document | {"labelled_by": "corrected", "measurements": {"HC": {"mm": 100}}},
        "accepted-volume": phantom_result.to_dict() | volume_source | {"labelled_by": "automatic"},
        "simulated-volume": phantom.ground_truth | volume_source,
    }
    for name, document in documents.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(document))
    metrics = evaluate_dataset(tmp_path, STORED_POSE)
    assert metrics.keys() == {"automatic", "simulated", "images", "automatic_images"}
    assert metrics["automatic"]["scans"] == metrics["simulated"]["scans"] == 1
    assert metrics["automatic_images"]["measurements"]["HC"]["bias_mm"] == pytest.approx(0, abs=0.02)
    expected_bias_mm = image_document["measurements"]["HC"]["mm"] - 100
    assert metrics["images"]["measurements"]["HC"]["bias_mm"] == pytest.approx(expected_bias_mm, abs=0.02)


def test_label_without_millimetres_is_compared_in_pixels(image_document, tmp_path):
    image_document["measurements"]["BPD"]["mm"] = None
    (tmp_path / "head.json").write_text(json.dumps(image_document))
    metrics = evaluate_dataset(tmp_path)["images"]["measurements"]
    assert metrics["BPD"]["mean_absolute_error_percent"] == pytest.approx(0, abs=0.01)
    assert "bias_mm" not in metrics["BPD"]
    assert "bias_mm" in metrics["HC"]
