"""The editing operations that need no Slicer."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sonoplane import InputError
from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.measurement import Measurement
from sonoplane.core.segmentation import Segmentation
from sonoplane.interactive.handles import compute_endpoints_from_handles, compute_handles
from sonoplane.interactive.labelmaps import merge_labelmaps, split_labelmaps
from sonoplane.results.image_edits import create_empty_image_result
from sonoplane.results.schema import parse_editable_result, serialize_editable_result

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "scenes"
FRAMES = [np.zeros((320, 320), np.uint8)]


def read_fixture(name):
    """Read a result as a release wrote it into scenes and label files. These files must never be regenerated."""
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("fixture_name", "edited_name", "edited_mm"),
    [("volume-format-1", "BPD", 50), ("image-format-1", "FL", 30), ("uterus-format-1", "interostial", 25)],
)
def test_stored_result_is_unchanged_by_a_round_trip(fixture_name, edited_name, edited_mm):
    document = read_fixture(fixture_name)
    result = parse_editable_result(document, FRAMES)
    assert result.edits == {f"caliper.{edited_name}"}
    assert result.biometry.mm[edited_name] == pytest.approx(edited_mm)
    expected_mm = {name: measurement["mm"] for name, measurement in document["measurements"].items()}
    assert result.biometry.mm == pytest.approx(expected_mm, abs=0.01)
    reloaded = parse_editable_result(json.loads(json.dumps(serialize_editable_result(result))), FRAMES)
    assert (reloaded.biometry.mm, reloaded.reasons) == (result.biometry.mm, document["reasons"])


@pytest.mark.parametrize(
    ("editing", "expected_message"), [({"format": 2}, "format is 2"), ({"format": 1}, "not a result that SonoPlane")]
)
def test_newer_or_corrupt_format_is_refused(editing, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_editable_result(read_fixture("volume-format-1") | {"editing": editing})


def test_ellipse_is_unchanged_by_a_round_trip_through_its_handles():
    ellipse = Measurement.from_points([[-50, 0], [50, 0], [0, -40], [0, 40]], (1, 1))
    assert ellipse.mm == pytest.approx(283.6, abs=0.05)
    assert_allclose(compute_endpoints_from_handles(compute_handles(ellipse)), ellipse.points, atol=1e-9)


@pytest.mark.parametrize(
    ("endpoints", "expected_mm"),
    [([[10, 50], [110, 50]], 20), ([[170, 50], [270, 50]], 40), ([[10, 50], [10, 250]], None)],
)
def test_caliper_has_the_scale_of_its_region_and_none_outside(endpoints, expected_mm):
    regions = [UltrasoundRegion(0, 0, 160, 200, (0.2, 0.2)), UltrasoundRegion(160, 0, 320, 200, (0.4, 0.4))]
    result = create_empty_image_result(Image(FRAMES, regions), 0).edited("FL", np.array(endpoints))
    assert result.measurements["FL"].mm == pytest.approx(expected_mm)
    assert result.status == ("review" if expected_mm is None else "ok")


def test_labelmaps_on_other_grids_are_merged_by_structure_and_clipped_to_the_volume():
    labels = np.zeros((6, 7, 8), np.uint8)
    labels[1:3, 2:5, 5:], labels[4, 1, 1] = 1, 2
    reference = Segmentation.from_array(labels, np.eye(4), ["first", "second"])
    half_step_to_world = np.array([[0.5, 0, 0, 4.75], [0, 0.5, 0, 1.75], [0, 0, 0.5, 0.75], [0, 0, 0, 1]])
    oversampled = Segmentation.from_array(np.ones((4, 6, 40)), half_step_to_world, ["first"])
    merged = merge_labelmaps(split_labelmaps(reference) | {"first": oversampled}, reference)
    assert np.array_equal(merged.to_array(), labels)
    assert merge_labelmaps({}, reference).is_empty
