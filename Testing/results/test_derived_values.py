"""The ages, centiles, weights and statuses that follow from measurements and edits."""

import copy
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from sonoplane import InputError
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.image import Image, UltrasoundRegion
from sonoplane.core.measurement import Measurement
from sonoplane.results.biometry_format import serialize_biometry
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult

SCALE = (0.5, 0.5)


def build_points(name, length_mm):
    if name in ("HC", "AC"):
        return 500 + length_mm / np.pi * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
    return np.array([[0, 0], [2 * length_mm, 0]])


def build_result(view, ga_days=None, **lengths_mm):
    measurements = {name: Measurement(build_points(name, mm), SCALE, 0.9) for name, mm in lengths_mm.items()}
    image = Image.from_frames([np.zeros((1000, 4000), np.uint8)], SCALE, "given")
    return ImageResult(image=image, view=view, mm_per_pixel=SCALE, biometry=Biometry(measurements, ga_days=ga_days))


@pytest.fixture
def split_screen_result():
    """A result whose left region has 0.5 mm per pixel, and whose right region has twice that."""
    result = build_result("TT", HC=196.3)
    regions = [UltrasoundRegion(0, 0, 2000, 1000, SCALE), UltrasoundRegion(2000, 0, 4000, 1000, (1.0, 1.0))]
    return replace(result, image=replace(result.image, regions=regions))


def test_centiles_need_a_given_age():
    without_age = build_result("TT", HC=196.3).to_dict()
    assert without_age["gestational_age_days"] == pytest.approx(154, abs=2)
    assert "centile" not in without_age["measurements"]["HC"]
    with_age = build_result("TT", 154, HC=196.3 + 7.9).to_dict()
    assert (with_age["gestational_age_days"], with_age["gestational_age_source"]) == (154, "given")
    assert with_age["measurements"]["HC"]["centile"] == pytest.approx(84.1, abs=0.2)


def test_atrium_has_no_centile_and_is_flagged_from_10_mm():
    assert build_result("TV", 154, Vp=9.9).status == "ok"
    document = build_result("TV", 154, Vp=10).to_dict()
    assert (document["status"], document["measurements"]["Vp"]["flag"]) == ("review", "10 mm or more")
    assert "centile" not in document["measurements"]["Vp"]


def test_extreme_z_score_keeps_the_length_and_flags_only_that_measurement():
    document = build_result("TC", 154, TCD=16, FTD=18, HC=200).to_dict()
    assert document["reasons"] == ["More than 4 SD from the mean for this age: TCD."]
    assert document["reason_codes"] == ["z-score-extreme"]
    statuses = {name: entry["status"] for name, entry in document["measurements"].items()}
    assert statuses == {"TCD": "review", "FTD": "ok", "HC": "ok"}
    assert document["measurements"]["FTD"]["ratio_to_HC"] == pytest.approx(0.09)


def test_reason_about_two_measurements_is_listed_once():
    document = build_result("TC", 154, TCD=16, HC=260).to_dict()
    assert document["reason_codes"] == ["z-score-extreme"]
    assert {entry["status"] for entry in document["measurements"].values()} == {"review"}


def test_no_derived_values_without_a_scale():
    document = serialize_biometry(build_result("TT", 154, HC=196, BPD=55).biometry.apply_scale(None))
    assert [entry["mm"] for entry in document["measurements"].values()] == [None, None]
    assert "estimated_age_days" not in document
    assert not {"centile", "outer_to_inner_mm"} & set(document["measurements"]["BPD"])


def test_derived_values_follow_an_edit():
    original = build_result("TV", 154, HC=196.3, Vp=12)
    edited = original.edited("Vp", build_points("Vp", 7)).edited("HC", build_points("HC", 188.4))
    assert (original.status, edited.status) == ("review", "ok")
    assert (original.edits, edited.edits) == (set(), {"caliper.Vp", "caliper.HC"})
    assert edited.biometry.centiles["HC"].z == pytest.approx(-1, abs=0.01)
    assert edited.biometry.estimated_age.value < original.biometry.estimated_age.value - 3
    assert list(edited.edited("Vp", None).to_dict()["measurements"]) == ["HC"]
    with pytest.raises(FrozenInstanceError):
        original.view = "TT"


def test_edited_caliper_takes_the_scale_of_its_region(split_screen_result):
    edited = split_screen_result.edited("BPD", [[2100, 10], [2100, 73.1]])
    assert (edited.status, edited.biometry.mm["BPD"]) == ("ok", pytest.approx(63.1))


def test_edited_caliper_across_regions_has_no_millimetres(split_screen_result):
    edited = split_screen_result.edited("BPD", [[1960, 10], [2040, 10]])
    assert (edited.reason_codes, edited.measurements["BPD"].mm) == (["caliper-outside-region"], None)


def test_implausible_edited_length_needs_review():
    assert build_result("TT", HC=196.3).edited("BPD", build_points("BPD", 1577)).reason_codes == ["length-implausible"]


def test_edited_resolves_the_name_in_any_case():
    assert build_result("TT", BPD=50).edited("bpd", build_points("BPD", 55)).biometry.mm == {"BPD": pytest.approx(55)}


@pytest.mark.parametrize(
    ("name", "points", "message"),
    [
        ("BDP", [[0, 0], [9, 9]], "name is 'BDP'"),
        ("BDP", None, "name is 'BDP'"),
        ("HC", [[0, 0], [99, 99]], r"expected \(4, 2\)"),
        ("BPD", build_points("HC", 200), r"expected \(2, 2\)"),
        ("BPD", [[0, 0, 0], [9, 9, 9]], r"expected \(2, 2\)"),
        ("BPD", [[5, 5], [5, 5]], "spans no length"),
    ],
)
def test_edited_rejects_invalid_arguments(name, points, message):
    with pytest.raises(InputError, match=message):
        build_result("TT", HC=196.3).edited(name, points)


def test_edited_projects_a_caliper_onto_its_plane_in_a_volume(phantom_result):
    plane = phantom_result.planes["TT"]
    edited = phantom_result.edited("bpd", [plane.center + 3 * plane.normal, plane.center + 50 * plane.y_axis])
    assert edited.biometry.mm["BPD"] == pytest.approx(50)


def test_examination_gives_a_weight_and_takes_the_head_from_the_standard_plane():
    images = [
        build_result("TT", HC=280),
        build_result("TC", HC=270),
        build_result("abdomen", AC=260),
        build_result("femur", FL=56),
    ]
    document = Examination.from_images(images).to_dict()
    assert (document["status"], document["weight_g"], document["measurements"]["HC"]["image"]) == ("ok", 1495, 0)


def test_images_that_disagree_need_review():
    images = [build_result("femur", FL=56), build_result("femur", FL=40), build_result("TT", HC=280)]
    document = Examination.from_images(images).to_dict()
    assert document["reasons"] == ["The images disagree on FL: from 40.0 to 56.0 mm."]
    assert {name: entry["status"] for name, entry in document["measurements"].items()} == {"FL": "review", "HC": "ok"}


@pytest.mark.parametrize("copy_result", [copy.deepcopy, lambda result: pickle.loads(pickle.dumps(result))])
def test_copied_result_keeps_its_weight_centile(copy_result):
    result = build_result("TT", 210, HC=280, AC=260, FL=56, Vp=11)
    assert "weight_centile" in result.to_dict()
    assert copy_result(result).to_dict() == result.to_dict()
