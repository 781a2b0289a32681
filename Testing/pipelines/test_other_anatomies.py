"""The abdomen, whose shipped models have seen only simulated scans, and the simulated uterus."""

from functools import cache

import numpy as np
import pytest

import sonoplane
from sonoplane.biometry.growth.intergrowth import compute_median_mm
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.evaluation.perturbations import sample_initial_plane
from sonoplane.interactive.tasks import simulate_image
from sonoplane.readers.labels import read_labels
from sonoplane.simulation.phantom import simulate_demo_phantom, simulate_phantom


@cache
def simulate_case(anatomy):
    phantom = simulate_demo_phantom(anatomy)
    return phantom, read_labels(phantom.ground_truth, load_anatomy(anatomy))


def test_abdominal_plane_and_lengths_are_found_and_always_need_review(tmp_path, run_command):
    anatomy = "fetal-abdomen"
    phantom, labels = simulate_case(anatomy)
    phantom.save(tmp_path / "scan.nrrd")
    status, result, _ = run_command("locate", tmp_path / "scan.nrrd", "--anatomy", anatomy, "--out", tmp_path, "--json")
    assert (status, result["status"]) == (0, "review")
    assert "simulated scans alone" in result["reasons"][0]
    assert "simulated scans alone" in (tmp_path / "report.html").read_text()
    for name, plane in read_labels(result, load_anatomy(anatomy)).planes.items():
        assert compute_angle_deg(plane, labels.planes[name]) < 6
        assert compute_offset_mm(plane, labels.planes[name]) < 2
    for name, expected in phantom.ground_truth["measurements"].items():
        assert result["measurements"][name]["mm"] == pytest.approx(expected["mm"], rel=0.07, abs=1.5)


@pytest.mark.parametrize(
    ("anatomy", "name"),
    [
        ("fetal-abdomen", "AM"),
        ("uterus", "S"),
        ("uterus", "T"),
        pytest.param("uterus", "C", marks=pytest.mark.xfail(reason="known limit: the agent ends 16 degrees off")),
    ],
)
def test_refine_from_25_degrees_and_10_mm(anatomy, name):
    phantom, labels = simulate_case(anatomy)
    start = sample_initial_plane(labels.planes[name], np.random.default_rng(0)).to_dict()
    result = sonoplane.refine(phantom.volume, name, start, anatomy)
    assert compute_angle_deg(result.planes[name], labels.planes[name]) < 8
    assert compute_offset_mm(result.planes[name], labels.planes[name]) < 2.5
    assert any("simulated scans alone" in reason for reason in result.reasons) == (anatomy == "fetal-abdomen")


@pytest.mark.parametrize(("anatomy", "other_anatomy"), [("uterus", "fetal-abdomen"), ("fetal-abdomen", "uterus")])
def test_another_organ_is_not_found(anatomy, other_anatomy, phantom):
    for volume in (simulate_case(other_anatomy)[0].volume, phantom.volume):
        assert sonoplane.locate(volume, anatomy).status == "not-found"
    assert sonoplane.locate(simulate_case(other_anatomy)[0].volume).status == "not-found"


def test_an_inaccurate_refined_uterine_plane_needs_review():
    phantom, labels = simulate_case("uterus")
    start = sample_initial_plane(labels.planes["C"], np.random.default_rng(0)).to_dict()
    result = sonoplane.refine(phantom.volume, "C", start, "uterus")
    assert result.status == "review" or compute_angle_deg(result.planes["C"], labels.planes["C"]) < 8


def test_a_confused_corner_needs_review():
    phantom = simulate_phantom("uterus", 133)
    expected = read_labels(phantom.ground_truth, load_anatomy("uterus")).planes["S"]
    result = sonoplane.locate(phantom.volume, "uterus")
    assert result.status == "review" or compute_angle_deg(result.planes["S"], expected) < 6


@pytest.mark.parametrize(
    "seed", [pytest.param(133, marks=pytest.mark.xfail(reason="known limit: a horn is taken for the tip")), 140]
)
def test_a_horn_is_not_confused_with_the_cervix(seed):
    """These cavities are nearly symmetric under a rotation by 120 degrees."""
    phantom = simulate_phantom("uterus", seed)
    labels = read_labels(phantom.ground_truth, load_anatomy("uterus"))
    assert compute_angle_deg(sonoplane.locate(phantom.volume, "uterus").planes["S"], labels.planes["S"]) < 6


def test_a_clear_scan_needs_review_only_for_its_simulated_training():
    anatomy = "fetal-abdomen"
    assert all(
        "simulated scans" in reason for reason in sonoplane.locate(simulate_case(anatomy)[0].volume, anatomy).reasons
    )


def test_the_2d_models_recognize_a_simulated_abdomen():
    phantom = simulate_case("fetal-abdomen")[0]
    result = sonoplane.measure(simulate_image(phantom, "AM"))
    assert result.view == "abdomen"
    assert result.biometry.mm["AC"] == pytest.approx(phantom.ground_truth["measurements"]["AC"]["mm"], rel=0.06)
    assert phantom.ground_truth["measurements"]["AC"]["mm"] == pytest.approx(compute_median_mm("AC", 24), rel=0.12)
