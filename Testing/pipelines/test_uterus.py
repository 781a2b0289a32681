"""The shipped uterus models, from a volume to the output files."""

import csv
import io
import json
import pickle
import shutil
import subprocess
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import sonoplane
from sonoplane.core.geometry import Plane, build_affine, normalize_vectors, sample_rotation, transform_points
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.core.volume import Volume
from sonoplane.evaluation.overlap import compute_dice
from sonoplane.evaluation.perturbations import transform_volume
from sonoplane.pipelines.volume import locate_from_mask
from sonoplane.readers.labels import read_labels
from sonoplane.readers.masks import read_mask
from sonoplane.simulation.phantom import simulate_phantom
from sonoplane.simulation.uterus import UTERINE_FORMS


@pytest.fixture(scope="module")
def uterus_result(uterus_phantom):
    return sonoplane.locate(uterus_phantom.volume, "uterus")


def truncate_volume(volume, plane):
    """Remove everything on the positive side of `plane`."""
    points = transform_points(volume.index_to_world, np.moveaxis(np.indices(volume.voxels.shape)[::-1], 0, -1))
    return Volume(volume.voxels * (plane.compute_signed_distance(points) < 0), volume.index_to_world)


def test_the_command_writes_planes_cavity_and_measurements(uterus_phantom, uterus_labels, tmp_path, run_command):
    uterus_phantom.save(tmp_path / "scan.nrrd")
    output_directory = tmp_path / "out"
    status, document, _ = run_command(
        "locate", tmp_path / "scan.nrrd", "--anatomy", "uterus", "--out", output_directory, "--json"
    )
    assert (status, document["status"]) == (0, "ok")
    assert document["models"][0]["licence"] == "CC BY-NC-SA 4.0"
    for name, expected in uterus_phantom.ground_truth["measurements"].items():
        assert document["measurements"][name]["mm"] == pytest.approx(expected["mm"], abs=2)
    mask = read_mask(output_directory / "segmentation.seg.nrrd", ("cavity",))
    assert mask.grid_size == uterus_phantom.volume.voxels.shape[::-1]
    assert compute_dice(mask, uterus_labels.segmentation, "cavity") > 0.88
    assert document["volumes_ml"] == pytest.approx(mask.volumes_ml, abs=1e-3)
    report = (output_directory / "report.html").read_text()
    assert all(text in report for text in ('alt="curved-coronal"', "Volume, cavity", "CC BY-NC-SA 4.0"))
    markups = json.loads((output_directory / "calipers.mrk.json").read_text())["markups"]
    assert {markup["name"]: markup["type"] for markup in markups}["cavity_length"] == "Curve"


@pytest.mark.parametrize("form", UTERINE_FORMS)
def test_every_form_is_located_and_its_indentation_measured(form, request, uterus_anatomy):
    phantom = simulate_phantom("uterus", 20 + list(UTERINE_FORMS).index(form), form=form)
    result = sonoplane.locate(phantom.volume, "uterus")
    for name, expected in read_labels(phantom.ground_truth, uterus_anatomy).planes.items():
        assert compute_angle_deg(result.planes[name], expected) < 4
        assert compute_offset_mm(result.planes[name], expected) < 1
    if form == "bicornuate":
        request.applymarker(pytest.mark.xfail(reason="known limit: this indentation is underestimated by 2.6 mm"))
    expected_mm = phantom.ground_truth["measurements"]["fundal_indentation"]["mm"]
    assert result.measurements["fundal_indentation"].mm == pytest.approx(expected_mm, abs=2)


def test_orientation_spacing_and_mirroring_do_not_change_the_result(uterus_phantom, uterus_result):
    motion = build_affine(sample_rotation(np.random.default_rng(0)), [200, -300, 50])
    rotated = transform_volume(uterus_phantom.volume, motion, 0.5)
    anisotropic = Volume(
        rotated.voxels[::2, :, ::-1],
        rotated.index_to_world @ build_affine(np.diag([-1, 1, 2]), [rotated.voxels.shape[2] - 1, 0, 0]),
    )
    result = sonoplane.locate(anisotropic, "uterus")
    for name, plane in uterus_result.planes.items():
        assert compute_angle_deg(result.planes[name], plane.transform(motion)) < 2
    assert result.volumes_ml == pytest.approx(uterus_result.volumes_ml, rel=0.08)


@pytest.mark.parametrize("spacing_mm", [1, 0.0006])
def test_an_untrusted_spacing_gives_planes_but_no_size(spacing_mm, uterus_phantom, uterus_result):
    image = uterus_phantom.volume.to_image()
    image.SetSpacing([spacing_mm] * 3)
    result = sonoplane.locate(image, "uterus")
    assert result.status == "review"
    assert compute_angle_deg(result.planes["C"], uterus_result.planes["C"]) < 1
    assert result.to_dict()["volumes_ml"] == {"cavity": None}
    assert {measurement.mm for measurement in result.measurements.values()} == {None}


def test_a_length_that_ends_at_the_edge_of_the_scan_is_omitted(uterus_phantom, uterus_labels):
    tip = uterus_labels.landmarks["endometrium_bottom"]
    outward = normalize_vectors(tip - uterus_labels.planes["C"].center)
    result = sonoplane.locate(
        truncate_volume(uterus_phantom.volume, Plane.from_vectors(tip - 4 * outward, outward)), "uterus"
    )
    assert list(result.measurements) == ["interostial", "fundal_indentation", "endometrial_thickness"]
    assert "edge of the scan" in result.biometry.omitted["cavity_length"].text
    assert "wall_bottom" in result.biometry.omitted.keys() - result.landmarks.keys()
    assert result.volumes_ml == pytest.approx(uterus_labels.segmentation.volumes_ml, rel=0.15)


def test_a_scan_that_truncates_a_horn_gives_neither_width_nor_volume(uterus_phantom, uterus_labels):
    first_horn, second_horn = (uterus_labels.landmarks[name] for name in ("horn_1", "horn_2"))
    boundary = Plane.from_vectors(0.3 * first_horn + 0.7 * second_horn, second_horn - first_horn)
    result = sonoplane.locate(truncate_volume(uterus_phantom.volume, boundary), "uterus")
    assert result.status != "ok"
    assert not result.measurements.keys() & {"interostial", "fundal_indentation"}
    assert result.volumes_ml == {}


def test_fluid_is_not_measured_as_endometrium(uterus_phantom, uterus_labels, uterus_anatomy):
    mask, volume = uterus_labels.segmentation, uterus_phantom.volume
    is_fluid = sitk.GetArrayFromImage(sitk.BinaryErode(mask.to_image(), [3] * 3)) > 0
    with_fluid = Volume(np.where(is_fluid, np.uint8(3), volume.voxels), volume.index_to_world)
    assert (
        "fluid"
        in locate_from_mask(with_fluid, uterus_anatomy, mask, uterus_labels.landmarks)
        .biometry.omitted["endometrial_thickness"]
        .text
    )


def test_an_edited_mask_sets_the_planes_and_measurements(uterus_phantom, uterus_labels, uterus_anatomy, uterus_result):
    edited = locate_from_mask(
        uterus_phantom.volume, uterus_anatomy, uterus_labels.segmentation, uterus_result.landmarks
    )
    assert edited.status == "ok"
    assert compute_angle_deg(edited.planes["C"], uterus_labels.planes["C"]) < 0.5
    for name, expected in uterus_phantom.ground_truth["measurements"].items():
        assert edited.measurements[name].mm == pytest.approx(expected["mm"], abs=1)
    empty = replace(uterus_labels.segmentation, labels=np.zeros((1, 1, 1), np.uint8))
    with pytest.raises(sonoplane.InputError, match="0 voxels"):
        locate_from_mask(uterus_phantom.volume, uterus_anatomy, empty, uterus_result.landmarks)


@pytest.mark.parametrize("horns", [("horn_1", "horn_2"), ("horn_2", "horn_1")])
def test_given_corners_set_the_planes_without_the_cervix(horns, uterus_phantom, uterus_labels):
    corners = [uterus_labels.landmarks[name] for name in (*horns, "endometrium_bottom")]
    landmarks = dict(zip(("horn_1", "horn_2", "endometrium_bottom"), corners, strict=True))
    result = sonoplane.locate(uterus_phantom.volume, "uterus", landmarks)
    assert result.status == "ok"
    assert np.abs(result.planes["C"].compute_signed_distance(corners)).max() < 1.5
    assert result.measurements["interostial"].mm == pytest.approx(np.linalg.norm(corners[0] - corners[1]), abs=0.05)
    assert len(result.measurements) == 4


def test_a_result_pickles_with_its_segmentation(uterus_result, uterus_phantom):
    restored = pickle.loads(pickle.dumps(uterus_result))
    assert restored.to_dict() == uterus_result.to_dict()
    assert sitk.Hash(restored.segmentation) == sitk.Hash(uterus_result.segmentation)
    assert restored.segmentation.GetOrigin() == uterus_phantom.volume.to_image().GetOrigin()


def test_a_batch_reports_the_volume_and_skips_masks(uterus_phantom, uterus_result, tmp_path, run_command):
    uterus_phantom.save(tmp_path / "scans" / "a.nrrd")
    sitk.WriteImage(uterus_result.segmentation, tmp_path / "scans" / "a.seg.nrrd")
    assert (
        run_command("batch", tmp_path / "scans", "--out", tmp_path / "out", "--anatomy", "uterus", "--workers", 1)[0]
        == 0
    )
    (row,) = csv.DictReader((tmp_path / "out" / "results.csv").read_text().splitlines())
    assert (row["anatomy"], row["status"]) == ("uterus", "ok")
    assert float(row["cavity_ml"]) == pytest.approx(uterus_result.volumes_ml["cavity"], abs=0.01)


@pytest.mark.parametrize("input_type", ["zeros", "noise", "one voxel", "no organ"])
def test_a_volume_without_anatomy_is_not_found(input_type):
    voxels = np.zeros((60, 70, 80), np.uint8)
    if input_type == "noise":
        voxels = np.random.default_rng(0).integers(256, size=voxels.shape, dtype=np.uint8)
    voxels[30, 30, 30] = input_type == "one voxel"
    volume = (
        simulate_phantom("uterus", 3, with_organ=False).volume
        if input_type == "no organ"
        else Volume(voxels, build_affine(0.8 * np.eye(3)))
    )
    result = sonoplane.locate(volume, "uterus")
    assert (result.status, result.segmentation) == ("not-found", None)


@pytest.mark.parametrize("name", ["21w", "23w", "25w"])
def test_a_real_head_is_not_a_uterus(name, shared_data):
    assert sonoplane.locate(shared_data / "heads_3d" / f"{name}.nrrd", "uterus").status == "not-found"


@pytest.mark.parametrize("case", ["04_23", "13_29", "13_45", "22_18"])
def test_a_real_uterus_is_no_other_organ(case, uterus_dataset):
    path = uterus_dataset / "annotated_volumes" / f"{case}.nii.gz"
    assert [sonoplane.locate(path, name).is_found for name in ("uterus", "fetal-brain", "fetal-abdomen")] == [
        True,
        False,
        False,
    ]


def test_other_anatomies_work_without_the_non_commercial_set(phantom, tmp_path):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "models", ignore=shutil.ignore_patterns("uterus"))
    assert sonoplane.locate(phantom.volume, models=tmp_path / "models").status == "ok"
    with pytest.raises(sonoplane.InputError, match=r"uterus.model\.json"):
        sonoplane.locate(phantom.volume, "uterus", models=tmp_path / "models")


def test_a_format_1_model_set_gives_the_result_that_it_gave(uterus_phantom, tmp_path):
    archive = subprocess.run(
        ["git", "archive", "f3d3bcb:sonoplane/data/models", "uterus"],
        cwd=Path(__file__).parents[2],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip("this checkout lacks commit f3d3bcb")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path, filter="data")
    document = sonoplane.locate(uterus_phantom.volume, "uterus", models=tmp_path).to_dict()
    # The output of commit f3d3bcb for this volume.
    assert {name: entry["mm"] for name, entry in document["measurements"].items()} == pytest.approx(
        {"interostial": 30.38, "fundal_indentation": 9.25}, abs=0.05
    )
    assert document["planes"]["C"]["normal"] == pytest.approx([-0.0106, -0.2126, -0.9771], abs=1e-3)
    assert (document["omitted"], len(document["landmarks"])) == ({}, 4)
