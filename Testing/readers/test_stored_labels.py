"""Label files of format 1, written by release f3d3bcb from simulated scans."""

from pathlib import Path

import numpy as np
import pytest

from sonoplane.core.json_files import read_json
from sonoplane.readers.label_discovery import LabelledScan, find_labelled_scans
from sonoplane.readers.labels import read_image_label, read_labels
from sonoplane.readers.volume import read_volume

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "labels"


def test_search_separates_labels_from_unedited_and_rejected_results():
    search = find_labelled_scans([FIXTURE_DIRECTORY])
    assert {
        scan.label_path.stem: (scan.scan_path.name, scan.is_image, scan.is_simulated, scan.is_automatic)
        for scan in search.scans
    } == {
        "phantom": ("phantom.nrrd", False, True, False),
        "volume_corrected": ("phantom.nrrd", False, False, False),
        "image_accepted": ("head.png", True, False, True),
        "image_corrected": ("head.png", True, False, False),
    }
    assert (search.unedited_count, search.rejected_count) == (2, 1)
    assert read_volume(search.scans[0].scan_path).is_spacing_known


@pytest.mark.parametrize("name", ["phantom.json", "volume_output/result.json", "reviews/volume_corrected.json"])
def test_volume_label_keeps_every_landmark_plane_and_caliper(name, brain_anatomy):
    document, labels = read_json(FIXTURE_DIRECTORY / name), read_labels(FIXTURE_DIRECTORY / name, brain_anatomy)
    assert {name: point.tolist() for name, point in labels.landmarks.items()} == document["landmarks"]
    assert labels.planes.keys() == document["planes"].keys() == brain_anatomy.planes.keys()
    for plane_name, plane in labels.planes.items():
        expected = [document["planes"][plane_name][key] for key in ("center", "normal", "x_axis")]
        np.testing.assert_allclose([plane.center, plane.normal, plane.x_axis], expected, atol=1e-4)
    expected_endpoints = {name: entry["points"] for name, entry in document["measurements"].items() if name != "HC"}
    assert {name: points.tolist() for name, points in labels.caliper_endpoints.items()} == expected_endpoints


def test_slicer_markups_give_the_landmarks_of_their_result(brain_anatomy):
    markups, result = (
        read_labels(FIXTURE_DIRECTORY / "volume_output" / name, brain_anatomy)
        for name in ("landmarks.mrk.json", "result.json")
    )
    np.testing.assert_allclose(markups.points, result.points, atol=1e-3)


@pytest.mark.parametrize(
    "name", ["image_output/result.json", "reviews/image_accepted.json", "reviews/image_corrected.json"]
)
def test_image_label_keeps_every_shape_and_length(name):
    document = read_json(FIXTURE_DIRECTORY / name)
    label = read_image_label(LabelledScan(FIXTURE_DIRECTORY / name, FIXTURE_DIRECTORY / "head.png", document))
    entries = document["measurements"]
    assert (label.view, label.frame) == (document["view"], document.get("frame"))
    assert (label.patient, list(label.mm_per_pixel)) == (document.get("patient", "head"), document["mm_per_pixel"])
    assert label.lengths_mm == pytest.approx({name: entry["mm"] for name, entry in entries.items()}, abs=0.01)
    assert label.shapes.keys() == entries.keys() == {"HC", "BPD", "OFD"}
    assert all(label.shapes[name].tolist() == entries[name]["points"] for name in ("BPD", "OFD"))
    ellipse, expected = label.shapes["HC"], entries["HC"]["ellipse"]
    assert [*ellipse.center, ellipse.semi_a, ellipse.semi_b] == pytest.approx(
        expected["center"] + expected["semi_axes"]
    )
    assert np.degrees(ellipse.angle) == pytest.approx(expected["angle_deg"])
