"""The millimetre lengths of 2D labels."""

import numpy as np
import pytest
from readers.dicom_files import build_region, write_dicom

from sonoplane import InputError
from sonoplane.readers.image import read_image
from sonoplane.readers.label_discovery import LabelledScan
from sonoplane.readers.labels import NO_VIEW, read_image_label
from sonoplane.results.image_edits import create_empty_image_result

LEFT_CALIPER, RIGHT_CALIPER, CROSSING_CALIPER = [[5, 9], [55, 9]], [[65, 9], [115, 9]], [[35, 9], [85, 9]]


@pytest.fixture
def dual_image_path(tmp_path):
    """A DICOM image with 0.2 mm per pixel in its left region and 0.4 mm in its right region."""
    regions = [build_region((0, 0, 59, 89), (0.02, 0.02)), build_region((60, 0, 119, 89), (0.04, 0.04))]
    return write_dicom(tmp_path / "a.dcm", np.zeros((90, 120), np.uint8), regions=regions)


def read_document(image_path, document):
    return read_image_label(LabelledScan(image_path.with_suffix(".json"), image_path, document))


@pytest.mark.parametrize(("points", "expected_mm"), [(LEFT_CALIPER, 10), (RIGHT_CALIPER, 20), (CROSSING_CALIPER, None)])
def test_label_and_edit_use_the_scale_of_the_containing_region(points, expected_mm, dual_image_path):
    result = create_empty_image_result(read_image(dual_image_path), 0).edited("CM", LEFT_CALIPER).edited("TCD", points)
    document = result.to_dict()
    assert document["measurements"]["TCD"]["mm"] == expected_mm
    assert read_document(dual_image_path, document).lengths_mm.get("TCD") == pytest.approx(expected_mm)
    document["measurements"]["TCD"]["mm"] = 99  # stale, as after a user moves the points in the file
    assert read_document(dual_image_path, document).lengths_mm.get("TCD") == pytest.approx(expected_mm)


@pytest.mark.parametrize(
    ("fields", "entry", "expected_mm"),
    [
        ({"mm_per_pixel": 0.2}, {"mm": None}, None),
        ({"mm_per_pixel": 0.2}, {}, 20),
        ({"mm_per_pixel": 0.2, "scale_source": "given"}, {}, 10),
        ({"mm_per_pixel": 0.5}, {}, 25),
        ({}, {"mm": 17}, 17),
        ({}, {}, None),
    ],
)
def test_length_follows_the_scale_of_the_label_and_null_stays_null(fields, entry, expected_mm, dual_image_path):
    label = read_document(dual_image_path, fields | {"measurements": {"TCD": entry | {"points": RIGHT_CALIPER}}})
    assert label.lengths_mm.get("TCD") == pytest.approx(expected_mm)
    assert label.shapes["TCD"].tolist() == RIGHT_CALIPER


def test_not_found_label_has_no_view(dual_image_path):
    assert read_document(dual_image_path, {"status": "not-found", "view": None}).view == NO_VIEW


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"mm_per_pixel": -1}, "mm_per_pixel -1 is not a valid scale"),
        ({"measurements": []}, "not a valid image label file"),
        ({"measurements": {"TCD": {"points": [[0, 0, 0], [1, 1, 1]]}}}, "not a valid image label file"),
    ],
)
def test_invalid_label_error_names_the_file_and_cause(document, message, dual_image_path):
    with pytest.raises(InputError, match=rf"a\.json: {message}"):
        read_document(dual_image_path, document)
