import json

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image

import sonoplane
from sonoplane.core.atlas import fit_label_pose
from sonoplane.core.geometry import Plane, build_affine, build_rotation, compute_scale_factor, transform_points
from sonoplane.core.plane_errors import compute_angle_deg, compute_offset_mm
from sonoplane.core.volume import Volume
from sonoplane.evaluation.perturbations import degrade_volume, sample_initial_plane, sample_motion, transform_volume
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.alignment.reference_plane import estimate_reference_plane
from sonoplane.inference.runtime import load_model_set
from sonoplane.quality.planes import check_reference_plane
from sonoplane.readers.labels import read_labels
from sonoplane.readers.volume import read_volume
from sonoplane.simulation.phantom import simulate_phantom


def assert_planes_close(predicted, expected, max_angle_deg, max_offset_mm):
    assert predicted.keys() == expected.keys()
    for name in expected:
        assert compute_angle_deg(predicted[name], expected[name]) < max_angle_deg, name
        assert compute_offset_mm(predicted[name], expected[name]) < max_offset_mm, name


def compute_mean_errors(predicted, expected):
    return np.mean(
        [
            (compute_angle_deg(predicted[name], expected[name]), compute_offset_mm(predicted[name], expected[name]))
            for name in expected
        ],
        axis=0,
    )


def test_planes_of_an_unseen_phantom_are_accurate(phantom_result, phantom_labels):
    assert phantom_result.status == "ok"
    assert_planes_close(phantom_result.planes, phantom_labels.planes, 3, 1)
    assert np.linalg.norm(np.array(list(phantom_result.landmarks.values())) - phantom_labels.points, axis=1).max() < 2


def test_result_records_its_pose_and_search_steps(phantom_result, brain_anatomy):
    result = json.loads(json.dumps(phantom_result.to_dict()))
    positions = transform_points(np.array(result["atlas_to_volume"]), brain_anatomy.points)
    np.testing.assert_allclose(positions, list(result["landmarks"].values()), atol=1.5)
    for plane in result["planes"].values():
        steps = plane["search"]["steps"]
        assert steps[plane["search"]["chosen"]]["normal"] == plane["normal"]
        assert {len(step["q_values"]) for step in steps} == {8}
        assert 6 <= len(steps) - 1 < 75


@pytest.mark.parametrize("seed", range(3))
def test_a_real_head_in_any_pose_and_size(seed, shared_data, brain_anatomy):
    """The shipped models trained on this head: this guards the pipeline, and is no measure of accuracy."""
    volume, labels = (
        read_volume(shared_data / "heads_3d/25w.nrrd"),
        read_labels(shared_data / "heads_3d/25w.json", brain_anatomy),
    )
    motion = sample_motion(brain_anatomy, 1, np.random.default_rng(seed))
    result = sonoplane.locate(transform_volume(volume, motion, 0.7 * compute_scale_factor(motion)).to_image())
    expected = labels.transform(motion).planes
    assert_planes_close(result.planes, expected, 5, 1.2)
    np.testing.assert_array_less(compute_mean_errors(result.planes, expected), [2, 0.8])


@pytest.mark.parametrize(
    "transform_image",
    [
        lambda image: sitk.PermuteAxes(image, [1, 0, 2]),
        lambda image: image[::-1, :, :],
        lambda image: sitk.Cast(image, sitk.sitkFloat64) / 255 - 3,
        lambda image: sitk.ConstantPad(sitk.Cast(image, sitk.sitkInt16) * 16, [150, 9, 0], [3, 90, 60], -1024),
        lambda image: sitk.Compose(image, image, image),
        lambda image: image[:, :, ::2],
    ],
    ids=["axis order", "left-handed", "floats", "padding", "colour", "thick slices"],
)
def test_planes_are_invariant_to_the_voxel_layout(transform_image, phantom, phantom_result):
    result = sonoplane.locate(transform_image(phantom.volume.to_image()))
    assert_planes_close(result.planes, phantom_result.planes, 1, 0.4)
    assert all(result.planes[name].y_axis @ plane.y_axis > 0.99 for name, plane in phantom_result.planes.items())


@pytest.mark.parametrize("degradation", ["cut", "shadow", "coarse", "noise"])
def test_planes_of_a_degraded_scan_are_accurate(degradation, phantom, phantom_labels, brain_anatomy):
    volume = degrade_volume(
        phantom.volume,
        degradation,
        fit_label_pose(phantom_labels, brain_anatomy),
        brain_anatomy,
        np.random.default_rng(0),
    )
    assert_planes_close(sonoplane.locate(volume).planes, phantom_labels.planes, 5, 1.5)


def test_half_a_head_is_never_ok(phantom):
    half = phantom.volume.to_image()[: phantom.volume.voxels.shape[2] // 2]
    assert sonoplane.locate(half).status != "ok"


def build_negative_volume(input_type, phantom):
    rng, voxels = np.random.default_rng(1), phantom.volume.voxels
    radii = np.linalg.norm((np.indices((120, 150, 170)).T - [60, 75, 85]) / [50, 55, 70], axis=-1).T
    if input_type == "blocks":
        blocks = voxels[:144, :144, :144].reshape(9, 16, 9, 16, 9, 16).transpose(0, 2, 4, 1, 3, 5)
        shuffled = rng.permutation(blocks.reshape(-1, 16, 16, 16)).reshape(blocks.shape)
        return shuffled.transpose(0, 3, 1, 4, 2, 5).reshape(144, 144, 144)
    return {
        "zeros": lambda: np.zeros((40, 40, 40)),
        "nan": lambda: np.full((40, 40, 40), np.nan),
        "noise": lambda: rng.rayleigh(40, (120, 120, 120)),
        "shell": lambda: (np.abs(radii - 1) < 0.04) * 200 + rng.rayleigh(10, radii.shape),
        "shuffled": lambda: rng.permutation(voxels.ravel()).reshape(voxels.shape),
        "tissue": lambda: simulate_phantom("fetal-brain", 5, voxels_across=90, with_organ=False).volume.voxels.copy(),
    }[input_type]()


@pytest.mark.parametrize("input_type", ["zeros", "nan", "noise", "shell", "shuffled", "blocks", "tissue"])
def test_a_volume_without_a_head_is_not_found(input_type, phantom, tmp_path, run_command):
    image = sitk.GetImageFromArray(build_negative_volume(input_type, phantom).astype(np.float32))
    image.SetSpacing([0.5] * 3)
    sitk.WriteImage(image, str(tmp_path / "a.nrrd"))
    status, result, _ = run_command("locate", tmp_path / "a.nrrd", "--json", "--out", tmp_path)
    assert (status, result["status"], result["planes"], result["measurements"]) == (3, "not-found", {}, {})
    assert result["reasons"] == ["No fetal head was found in this volume."]


@pytest.mark.parametrize("spacing", [1, 0.0005, 6])
def test_an_untrusted_spacing_gives_planes_and_no_millimetres(spacing, phantom, phantom_result):
    image = phantom.volume.to_image()
    image.SetSpacing([spacing] * 3)
    result = sonoplane.locate(image, ga="22w0d")
    assert result.status == "review"
    assert "spacing" in result.reasons[0]
    assert compute_angle_deg(result.planes["TT"], phantom_result.planes["TT"]) < 1
    assert {entry["mm"] for entry in result.to_dict()["measurements"].values()} == {None}
    assert "centile" not in json.dumps(result.to_dict())

    repaired = sonoplane.locate(image, spacing=phantom.volume.spacing)
    assert repaired.status == "ok"
    assert repaired.measurements["HC"].mm == pytest.approx(phantom_result.measurements["HC"].mm, rel=0.002)


def test_planes_follow_given_landmarks_exactly(phantom, phantom_labels):
    motion = build_affine(build_rotation([0.1, 0.05, 0]), [1, 0, 2])
    first, second = (
        sonoplane.locate(phantom.volume, landmarks=labels.landmarks)
        for labels in (phantom_labels, phantom_labels.transform(motion))
    )
    assert_planes_close(first.planes, phantom_labels.planes, 3, 1)
    assert_planes_close(
        second.planes, {name: plane.transform(motion) for name, plane in first.planes.items()}, 1e-3, 1e-6
    )


def test_swapped_or_foreign_landmarks_are_flagged(phantom, phantom_labels):
    swapped = phantom_labels.landmarks | {
        "genu": phantom_labels.landmarks["vermis"],
        "vermis": phantom_labels.landmarks["genu"],
    }
    assert "landmarks-atypical" in sonoplane.locate(phantom.volume, landmarks=swapped).reason_codes
    blank = Volume(np.zeros_like(phantom.volume.voxels), phantom.volume.index_to_world)
    result = sonoplane.locate(blank, landmarks=phantom_labels.landmarks)
    assert (result.status, len(result.planes), result.measurements) == ("review", 4, {})


def test_refine_from_25_degrees_and_10_mm(phantom, phantom_labels):
    predicted = {}
    for name, expected in phantom_labels.planes.items():
        start = sample_initial_plane(expected, np.random.default_rng(1))
        result = sonoplane.refine(phantom.volume.to_image(), name, start.to_dict())
        assert_planes_close({name: result.searches[name].planes[0]}, {name: start}, 1e-3, 1e-3)
        predicted |= result.planes
    assert_planes_close(predicted, phantom_labels.planes, 5, 2.5)
    np.testing.assert_array_less(compute_mean_errors(predicted, phantom_labels.planes), [5, 1.2])


def test_a_refined_plane_that_is_tilted_is_flagged(phantom, phantom_labels, brain_anatomy):
    pose, expected = fit_label_pose(phantom_labels, brain_anatomy), phantom_labels.planes["TT"]
    model_set, scale_factor = load_model_set(brain_anatomy.name), compute_scale_factor(pose)
    alignment = align_volume(phantom.volume, brain_anatomy, model_set)

    def check_plane(plane):
        reference = estimate_reference_plane(
            phantom.volume, brain_anatomy, model_set, "TT", plane, alignment, pose[:3, 3], scale_factor
        )
        return check_reference_plane("TT", plane, reference, scale_factor * brain_anatomy.radius_mm)

    assert not check_plane(expected)
    for axis in (expected.x_axis, expected.y_axis):
        normal = build_rotation(np.radians(10) * axis) @ expected.normal
        assert check_plane(Plane.from_vectors(expected.center, normal, expected.x_axis))


def test_refine_rejects_an_invalid_plane_or_start(phantom, phantom_labels):
    with pytest.raises(sonoplane.InputError, match="no plane 'AM'"):
        sonoplane.refine(phantom.volume, "AM", phantom_labels.planes["TT"].to_dict())
    with pytest.raises(sonoplane.InputError, match="needs a center and a normal"):
        sonoplane.refine(phantom.volume, "TT", {"center": [0, 0, 0]})
    distant = Plane.from_vectors(
        phantom_labels.planes["TT"].center + 200 * phantom_labels.planes["TT"].normal,
        phantom_labels.planes["TT"].normal,
    )
    assert sonoplane.refine(phantom.volume, "TT", distant.to_dict()).status == "not-found"


def test_output_directory_has_the_result_and_its_markups_load_as_landmarks(
    phantom_file, tmp_path, run_command, brain_anatomy
):
    status, result, _ = run_command("locate", phantom_file, "--out", tmp_path, "--json")
    assert status == 0
    assert json.loads((tmp_path / "result.json").read_text()) == result | {"source": str(phantom_file)}
    for name in [*brain_anatomy.planes, "overview"]:
        assert np.asarray(Image.open(tmp_path / f"{name}.png")).std() > 20
    to_aligned = sitk.ReadTransform(str(tmp_path / "alignment.tfm")).GetInverse()
    aligned = [to_aligned.TransformPoint(point) for point in result["landmarks"].values()]
    np.testing.assert_allclose(
        aligned, compute_scale_factor(np.array(result["atlas_to_volume"])) * brain_anatomy.points, atol=1.2
    )

    _, corrected, _ = run_command("locate", phantom_file, "--landmarks", tmp_path / "landmarks.mrk.json", "--json")
    for name, plane in result["planes"].items():
        np.testing.assert_allclose(
            corrected["planes"][name]["normal"], plane["search"]["steps"][0]["normal"], atol=1e-4
        )


def test_demo_locates_its_phantom(tmp_path, run_command):
    status, stdout, _ = run_command("demo", "--out", tmp_path)
    assert (status, stdout.splitlines()[0]) == (0, "status: ok")
    assert (tmp_path / "overview.png").exists()


def test_evaluate_reports_real_and_simulated_scans_separately(phantom, phantom_file, tmp_path, run_command):
    for name, labelled_by in (("a", "simulator"), ("b", "model")):
        labels = phantom.ground_truth | {"source": str(phantom_file), "labelled_by": labelled_by}
        if name == "b":
            labels["planes"] = {"TT": labels["planes"]["MSP"]}
        (tmp_path / f"{name}.json").write_text(json.dumps(labels))
    _, metrics, _ = run_command("evaluate", tmp_path, "--poses", 2, "--json")
    assert metrics["simulated"]["planes"]["mean"]["angle_deg"] < 3
    assert metrics["simulated"]["planes"]["mean"]["repeatability_deg"] < 1
    assert metrics["real"]["planes"]["TT"]["angle_deg"] > 85
    assert metrics["real"]["over_10_deg_or_not_found"] == 2
