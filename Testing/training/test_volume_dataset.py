import json
import shutil
from collections import Counter

import numpy as np
import pytest
from sonoplane_training.datasets.volume_cases import CaseSampler
from sonoplane_training.datasets.volume_dataset import read_volume_dataset

from sonoplane.core.geometry import TO_LPS
from sonoplane.readers.label_discovery import find_labelled_scans


@pytest.mark.parametrize("seed", range(4))
def test_a_split_keeps_patients_and_duplicate_scans_together(seed, pear_directory, tmp_path, run_training):
    shutil.copy(pear_directory / "0.nrrd", pear_directory / "copy.nrrd")
    (pear_directory / "copy.json").write_text((pear_directory / "0.json").read_text().replace(', "patient": 7', ""))
    arguments = ["--anatomy", pear_directory / "pear.json", "--out", tmp_path / "split", "--seed", seed]
    assert run_training("split", pear_directory, *arguments)[0] == 0
    test_names, training_names = (
        {scan.scan_path.stem for scan in find_labelled_scans([tmp_path / "split" / subset]).scans}
        for subset in ("test", "train")
    )
    assert test_names in ({"0", "1", "copy"}, {"2", "3"}, {"4", "5"})
    assert len(test_names | training_names) == len(test_names) + len(training_names) == 7


def test_a_patient_in_both_subsets_is_refused(pear_directory, tmp_path, run_training):
    label_paths = [pear_directory / "0.json", pear_directory / "2.json"]
    arguments = ["--anatomy", pear_directory / "pear.json", "--held-out", pear_directory / "1.json"]
    status, _, stderr = run_training("planes", *label_paths, *arguments, "--out", tmp_path / "models")
    assert status == 2
    assert "both trained on and held out" in stderr


def test_every_invalid_label_is_reported_before_training_starts(phantom, phantom_labels, tmp_path, run_training):
    phantom.save(tmp_path / "scans" / "head.nrrd")
    landmarks, ras_labels = phantom.ground_truth["landmarks"], phantom_labels.transform(TO_LPS["RAS"])
    ras_fields = {
        "landmarks": {name: point.tolist() for name, point in ras_labels.landmarks.items()},
        "planes": {name: plane.to_dict() for name, plane in ras_labels.planes.items()},
    }
    label_cases = {
        "declared": (ras_fields | {"coordinate_system": "RAS"}, None),
        "undeclared": (ras_fields, "its points fit the scan as RAS"),
        "missing": (
            {"landmarks": {name: landmarks[name] for name in ("genu", "vermis")}},
            "landmark 'splenium' is missing",
        ),
        "foreign": ({"anatomy": "uterus"}, "labels the anatomy 'uterus'"),
        "swapped": (
            {"landmarks": landmarks | {"genu": landmarks["splenium"], "splenium": landmarks["genu"]}},
            "its landmarks do not fit the atlas",
        ),
        "misnamed": ({"planes": {"TT": phantom.ground_truth["planes"]["MSP"]}}, "its plane TT is far"),
        "orphan": ({"source": "deleted.nrrd"}, "its scan is missing"),
    }
    for name, (fields, _) in label_cases.items():
        document = phantom.ground_truth | {"source": "head.nrrd"} | fields
        (tmp_path / "scans" / f"{name}.json").write_text(json.dumps(document))
    status, _, stderr = run_training("planes", tmp_path / "scans", "--out", tmp_path / "models")
    assert status == 2
    assert not (tmp_path / "models").exists()
    expected_errors = [f"{name}.json: {message}" for name, (_, message) in label_cases.items() if message]
    assert [error for error in expected_errors if error not in stderr] == []
    assert len(stderr.splitlines()) == len(expected_errors)
    plane_counts = "".join(f"1 with the plane {name}\n" for name in phantom_labels.planes)
    expected_output = f"1 scans of 1 patients\n{plane_counts}no validation errors\n"
    assert run_training("check", tmp_path / "scans" / "declared.json")[:2] == (0, expected_output)


def test_a_small_dataset_is_warped_and_mixed_with_phantoms(phantom_file):
    dataset = read_volume_dataset([phantom_file.parent], "fetal-brain")
    sampler, rng = CaseSampler(dataset, seed=0, warped_copy_count=1, rehearsal_count=1), np.random.default_rng(0)
    draw_counts = Counter(sampler.draw_case(rng).volume.digest for _ in range(2000))
    assert sorted(draw_counts.values()) == pytest.approx([400, 400, 1200], rel=0.15)
    assert draw_counts[sampler.simulated[0].volume.digest] < 500
