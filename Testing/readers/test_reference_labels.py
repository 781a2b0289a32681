"""Labels that consist of a mask, landmarks or both."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from sonoplane import InputError
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.core.segmentation import Segmentation
from sonoplane.export.segmentation import write_segmentation
from sonoplane.readers.label_discovery import find_labelled_scans
from sonoplane.readers.masks import read_mask
from sonoplane.readers.reference_labels import read_reference_labels
from sonoplane.simulation.phantom import simulate_phantom


def read_only_case(directory, anatomy):
    (scan,) = find_labelled_scans([directory]).scans
    return scan, read_reference_labels(scan.document, scan.label_path, anatomy)


@pytest.mark.parametrize("names", [["endometrium_bottom"], ["horn_1", "horn_2"], ["horn_2", "endometrium_bottom"]])
def test_mask_completes_the_landmarks_and_planes(names, uterus_phantom, uterus_labels, uterus_anatomy):
    landmarks = {name: uterus_phantom.ground_truth["landmarks"][name] for name in names} | {"wall_bottom": None}
    document = {"segmentation": uterus_phantom.ground_truth["segmentation"], "landmarks": landmarks}
    labels = read_reference_labels(document, Path("a.json"), uterus_anatomy)
    assert list(labels.landmarks) == uterus_anatomy.required_landmarks
    for name, plane in uterus_labels.planes.items():
        assert compute_angle_deg(labels.planes[name], plane) < 1.5
        assert compute_offset_mm(labels.planes[name], plane) < 0.7


def test_ambiguous_corners_are_omitted(uterus_anatomy):
    z, y, x = np.indices((60, 10, 60)) - np.array([30, 5, 30])[:, None, None, None]
    equilateral = (np.abs(y) < 3) & (z < 12) & (np.abs(x) < (z + 24) / 3**0.5)
    document = {"segmentation": Segmentation.from_array(equilateral, np.eye(4), ["cavity"]).to_dict()}
    labels = read_reference_labels(document, Path("a.json"), uterus_anatomy)
    assert (labels.landmarks, list(labels.planes)) == ({}, ["C"])


def test_mask_with_the_name_of_its_scan_needs_no_label_file(uterus_anatomy, tmp_path):
    phantom = simulate_phantom("uterus", 2, voxels_across=70, form="normal")
    sitk.WriteImage(phantom.volume.to_image(), tmp_path / "case 1.nii.gz")
    write_segmentation(tmp_path / "case 1.seg.nrrd", Segmentation.from_dict(phantom.ground_truth["segmentation"]))
    scan, labels = read_only_case(tmp_path, uterus_anatomy)
    assert scan.scan_path.name == "case 1.nii.gz"
    np.testing.assert_allclose(
        labels.landmarks["endometrium_bottom"], phantom.ground_truth["landmarks"]["endometrium_bottom"], atol=3
    )
    (tmp_path / "case 1.json").write_text(json.dumps({"landmarks": phantom.ground_truth["landmarks"]}))
    assert read_only_case(tmp_path, uterus_anatomy)[1].segmentation.volumes_ml == labels.segmentation.volumes_ml


def test_uterus_dataset_layout_pairs_a_mask_on_another_grid(
    uterus_phantom, uterus_labels, uterus_anatomy, tmp_path, run_command
):
    """As in UterUS, the probe is at the origin: here, beside the tip."""
    shift = -uterus_labels.landmarks["endometrium_bottom"]
    images = {
        "annotated_volumes": uterus_phantom.volume.to_image(),
        "annotations": uterus_labels.segmentation.to_image()[5:, 3:, ::-1],
    }
    for directory, image in images.items():
        (tmp_path / "dataset" / directory).mkdir(parents=True)
        image.SetOrigin(image.GetOrigin() + shift)
        sitk.WriteImage(image, tmp_path / "dataset" / directory / "01_01.nii.gz")
    scan, labels = read_only_case(tmp_path, uterus_anatomy)
    assert scan.scan_path.resolve() == tmp_path / "dataset/annotated_volumes/01_01.nii.gz"
    assert np.linalg.norm(labels.landmarks["endometrium_bottom"]) < 1.5
    metrics = run_command("evaluate", tmp_path, "--poses", 0, "--json")[1]["real"]
    assert metrics["structures"]["cavity"]["dice"] > 0.85
    assert metrics["structures"]["cavity"]["volume_error_percent"] < 15
    assert metrics["measurements"]["interostial"]["error_mm"] < 2.5


def test_mask_with_unexpected_values_is_rejected(tmp_path):
    sitk.WriteImage(
        sitk.GetImageFromArray(np.arange(1000, dtype=np.uint16).reshape(10, 10, 10) % 3), tmp_path / "a.nii"
    )
    with pytest.raises(InputError, match=r"a\.nii: has the values \[1, 2\]"):
        read_mask(tmp_path / "a.nii", ("cavity",))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"landmarks": {"horn": [0, 0, 0]}}, "neither a landmark"),
        ({"segmentation": "missing.nrrd"}, "no such file"),
        ({"segmentation": 3}, "a file name or an embedded mask"),
        ({"segmentation": Segmentation.from_array(np.zeros((9, 9, 9)), np.eye(4), ["cavity"]).to_dict()}, "0 voxels"),
    ],
)
def test_invalid_label_error_names_the_file_and_cause(document, message, uterus_anatomy):
    with pytest.raises(InputError, match=rf"^a\.json: .*{message}"):
        read_reference_labels(document, Path("a.json"), uterus_anatomy)
