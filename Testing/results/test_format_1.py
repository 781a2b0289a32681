"""Results that release f3d3bcb wrote for the `phantom` fixture."""

import json
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import sonoplane
from sonoplane.core.plane_image import PlaneImage
from sonoplane.readers.labels import read_labels

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format_1" / "results"


def assert_contains(actual, expected, path=""):
    """Assert that `actual` has every field of `expected`. The tolerance covers other CPUs' floating-point kernels."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}[{index}]")
    else:
        assert actual == (pytest.approx(expected, abs=0.11) if isinstance(expected, float) else expected), path


@pytest.mark.parametrize("name", ["locate", "locate_landmarks", "refine", "measure", "examination"])
def test_the_same_weights_give_the_stored_result(name, phantom, phantom_labels, phantom_lengths_mm):
    planes = phantom_labels.planes
    slices = [PlaneImage.from_volume(phantom.volume, planes[key], phantom_lengths_mm["OFD"]) for key in ("TT", "TC")]
    images, spacing_mm = [sitk.GetImageFromArray(image.pixels) for image in slices], slices[0].step_mm
    document = {
        "locate": lambda: sonoplane.locate(phantom.volume, ga="22w0d"),
        "locate_landmarks": lambda: sonoplane.locate(phantom.volume, landmarks=phantom_labels.landmarks),
        "refine": lambda: sonoplane.refine(phantom.volume, "TT", planes["TC"].to_dict()),
        "measure": lambda: sonoplane.measure(images[0], spacing_mm, ga="22w0d"),
        "examination": lambda: sonoplane.measure(images, spacing_mm, ga="26w0d"),
    }[name]().to_dict()
    expected = json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())
    if document["models"] != expected["models"]:
        pytest.skip("the shipped weights differ from those that wrote the fixture")
    assert_contains(document, expected)


def test_a_stored_result_opens_as_a_label(brain_anatomy):
    path = FIXTURE_DIRECTORY / "locate.json"
    labels, document = read_labels(path, brain_anatomy), json.loads(path.read_text())
    np.testing.assert_allclose(labels.points, list(document["landmarks"].values()))
    for name, plane in document["planes"].items():
        np.testing.assert_allclose(labels.planes[name].normal, plane["normal"], atol=1e-6)
    np.testing.assert_allclose(labels.caliper_endpoints["BPD"], document["measurements"]["BPD"]["points"])
