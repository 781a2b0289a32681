"""`measure` with the shipped models, on simulated heads and, where they are available, on real images."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from readers.dicom_files import ENCODINGS, build_region, write_dicom
from sonoplane_training.datasets.image_public_data import read_benchmark, select_held_out

import sonoplane
from sonoplane.core.model_directory import SHIPPED_MODEL_DIRECTORY
from sonoplane.evaluation.dataset import evaluate_dataset
from sonoplane.evaluation.images import compute_image_metrics, measure_labelled_images
from sonoplane.pipelines.plane_measurement import measure_planes
from sonoplane.quality.measurements import get_flags
from sonoplane.readers.hc18_dataset import read_hc18
from sonoplane.readers.labels import read_labels
from sonoplane.simulation.phantom import simulate_phantom


def measure_pixels(pixels, *arguments, **options):
    return sonoplane.measure(sitk.GetImageFromArray(pixels), *arguments, **options)


def build_tissue_region(bounds, step_mm):
    return build_region(bounds, (step_mm / 10, step_mm / 10))


@pytest.fixture(scope="module")
def reference(head_image):
    return measure_pixels(head_image.pixels, head_image.step_mm).biometry


@pytest.fixture(scope="module")
def femur_label(shared_data):
    return select_held_out(read_benchmark(shared_data, "femur"))[0]


def test_a_head_is_measured_with_centiles(run_command, head_image, head_image_file, phantom_lengths_mm):
    status, result, _ = run_command(
        "measure", head_image_file, "--mm-per-pixel", head_image.step_mm, "--ga", "22+0", "--json"
    )
    assert (status, result["status"], result["gestational_age_days"]) == (0, "ok", 154)
    for name in ("HC", "BPD", "OFD"):
        assert result["measurements"][name]["mm"] == pytest.approx(phantom_lengths_mm[name], rel=0.035)
        assert result["measurements"][name]["chart"] == "INTERGROWTH-21st"


def test_with_no_scale_there_are_points_and_no_millimetres(run_command, head_image_file, reference):
    _, result, message = run_command("measure", head_image_file, "--ga", "22w", "--json")
    assert (result["mm_per_pixel"], result["measurements"]["BPD"]["mm"]) == (None, None)
    assert result["measurements"]["BPD"]["points"] == pytest.approx(reference.measurements["BPD"].points, abs=0.01)
    assert "--mm-per-pixel" in message


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_scale_in_the_wrong_unit_gives_no_millimetres(head_image, factor):
    result = measure_pixels(head_image.pixels, factor * head_image.step_mm)
    assert (result.status, result.biometry.mm) == ("review", {})


@pytest.mark.parametrize("size", [(640, 400), (300, 510)])
def test_pixels_that_are_not_square_give_the_same_calipers(head_image, reference, size):
    factors = np.divide(head_image.pixels.shape, size)
    stretched = np.asarray(Image.fromarray(head_image.pixels).resize(size, Image.Resampling.BICUBIC))
    biometry = measure_pixels(stretched, tuple(head_image.step_mm * factors)).biometry
    for name in ("HC", "BPD", "OFD"):
        assert biometry.mm[name] == pytest.approx(reference.mm[name], rel=0.01)
        assert (biometry.measurements[name].center + 0.5) * factors - 0.5 == pytest.approx(
            reference.measurements[name].center, abs=0.5
        )


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_dicom_encoding_gives_the_same_circumference(head_image, reference, tmp_path, encoding):
    path = write_dicom(
        tmp_path / "head", head_image.pixels, encoding, [build_tissue_region((0, 0, 319, 319), head_image.step_mm)]
    )
    assert sonoplane.measure(path).biometry.mm["HC"] == pytest.approx(reference.mm["HC"], rel=0.003)


def test_the_region_with_the_head_gives_the_scale(head_image, reference, tmp_path):
    regions = [
        build_tissue_region((0, 0, 319, 319), 2 * head_image.step_mm),
        build_tissue_region((320, 0, 639, 319), head_image.step_mm),
    ]
    result = sonoplane.measure(
        write_dicom(tmp_path / "a.dcm", np.pad(head_image.pixels, [(0, 0), (320, 0)]), regions=regions)
    )
    assert result.biometry.mm["HC"] == pytest.approx(reference.mm["HC"])
    assert result.biometry.measurements["HC"].center == pytest.approx(
        reference.measurements["HC"].center + np.array([320, 0])
    )


def test_a_cine_is_measured_on_its_best_frame(head_image, tmp_path):
    frames = np.random.default_rng(0).integers(0, 40, (12, 320, 320), dtype=np.uint8)
    frames[8], frames[9, :, :150] = head_image.pixels, head_image.pixels[:, 170:]
    path = write_dicom(tmp_path / "cine.dcm", frames)
    assert sonoplane.measure(path).to_dict()["frame"] == 8
    assert sonoplane.measure(path, frame=2).status == "not-found"
    with pytest.raises(sonoplane.InputError, match="frames 0 to 11"):
        sonoplane.measure(path, frame=12)


def test_burned_in_calipers_and_a_banner_neither_change_the_result_nor_reach_the_output(
    head_image, reference, run_command, tmp_path
):
    marked = np.pad(head_image.pixels, [(30, 0), (0, 0)])
    marked[4:26:2, 20:300] = 255
    for x, y in np.concatenate([reference.measurements[name].points for name in ("BPD", "OFD")]).astype(int):
        marked[30 + y, x - 4 : x + 5] = marked[26 + y : 35 + y, x] = 255
    path = write_dicom(tmp_path / "a.dcm", marked, regions=[build_tissue_region((0, 0, 319, 349), head_image.step_mm)])
    _, result, _ = run_command("measure", path, "--out", tmp_path / "out", "--json")
    assert result["measurements"]["HC"]["mm"] == pytest.approx(reference.mm["HC"], rel=0.01)
    assert sitk.ReadImage(tmp_path / "out" / "anatomy.nrrd").GetOrigin()[1] > 30 * head_image.step_mm
    assert not any(b"Madeup" in path.read_bytes() for path in (tmp_path / "out").iterdir())


def test_markups_lie_on_the_saved_anatomy_in_millimetres(run_command, head_image, head_image_file, tmp_path):
    _, result, _ = run_command(
        "measure", head_image_file, "--mm-per-pixel", head_image.step_mm, "--out", tmp_path / "out", "--json"
    )
    markups = json.loads((tmp_path / "out" / "calipers.mrk.json").read_text())["markups"]
    first, second = (
        point["position"] for markup in markups if markup["name"] == "BPD" for point in markup["controlPoints"]
    )
    assert np.linalg.norm(np.subtract(first, second)) == pytest.approx(result["measurements"]["BPD"]["mm"], abs=0.01)
    column, row = np.rint(result["measurements"]["BPD"]["points"][0]).astype(int)
    anatomy = sitk.ReadImage(tmp_path / "out" / "anatomy.nrrd")
    assert anatomy[anatomy.TransformPhysicalPointToIndex(first)] == head_image.pixels[row, column]
    assert max(Image.open(tmp_path / "out" / "overlay.png").size) == 720


@pytest.mark.parametrize("view", [None, "TT", "TC", "abdomen", "femur"])
def test_naming_a_view_forces_no_number(view):
    noise = np.random.default_rng(0).integers(0, 256, (300, 400), dtype=np.uint8)
    for pixels in (noise, noise // 8, np.zeros_like(noise), np.full_like(noise, 255), noise[:5, :7]):
        result = measure_pixels(pixels, 0.2, view).to_dict()
        assert (result["status"], result["view"], result["measurements"]) == ("not-found", None, {})
        assert result["mm_per_pixel"] == [0.2, 0.2]


def test_a_head_is_no_femur_and_half_a_head_is_not_ok(run_command, head_image, head_image_file):
    assert run_command("measure", head_image_file, "--view", "femur")[0] == 3
    assert measure_pixels(head_image.pixels[:, :170], head_image.step_mm).status != "ok"


def test_a_contour_that_runs_through_shadow_is_not_ok(head_image):
    y, x = np.indices(head_image.pixels.shape) - 159.5
    result = measure_pixels(
        np.where(np.abs(y) < 0.35 * np.abs(x), head_image.pixels // 8, head_image.pixels), head_image.step_mm
    )
    assert result.status == "review"
    assert "shadow" in result.reasons[-1]


def test_scanner_files_with_no_fetus_give_no_measurement(shared_data):
    assert {sonoplane.measure(path).status for path in (shared_data / "dicom_us").glob("*.dcm")} == {"not-found"}


def test_a_result_is_a_label_that_can_be_evaluated(head_image, head_image_file):
    label = sonoplane.measure(head_image_file, head_image.step_mm).to_dict()
    label["measurements"]["BPD"]["points"][0][1] += 40
    head_image_file.with_suffix(".json").write_text(json.dumps(label))
    metrics = evaluate_dataset(head_image_file.parent)["images"]["measurements"]
    assert metrics["HC"]["mean_absolute_error_mm"] < 0.01
    assert metrics["BPD"]["mean_absolute_error_mm"] == pytest.approx(40 * head_image.step_mm, rel=0.02)
    assert metrics["BPD"]["within_10_percent"] == 0


def test_heads_are_measured_without_the_non_commercial_models(head_image_file, femur_label, tmp_path):
    shutil.copytree(SHIPPED_MODEL_DIRECTORY, tmp_path / "models", ignore=shutil.ignore_patterns("fetal-body"))
    head_result = sonoplane.measure(head_image_file, models=tmp_path / "models")
    assert (head_result.status, {model["licence"] for model in head_result.models}) == ("ok", {"CC BY 4.0"})
    without_body_models = sonoplane.measure(femur_label.image_path, models=tmp_path / "models")
    assert (without_body_models.status, without_body_models.view, without_body_models.biometry.measurements) == (
        "review",
        "femur",
        {},
    )
    assert "CC BY-NC-SA 4.0" in {model["licence"] for model in sonoplane.measure(femur_label.image_path).models}


def test_several_images_are_one_examination(run_command, head_image, head_image_file, femur_label, tmp_path):
    _, result, _ = run_command("measure", head_image_file, femur_label.image_path, "--out", tmp_path / "out", "--json")
    assert (result["measurements"]["HC"]["image"], result["measurements"]["FL"]["image"]) == (0, 1)
    assert (tmp_path / "out" / "2-overlay.png").exists()


def test_accuracy_on_held_out_real_patients(shared_data):
    datasets = [
        read_hc18(shared_data / "hc18"),
        *(read_benchmark(shared_data, organ) for organ in ("abdomen", "femur")),
    ]
    labels = [label for labels in datasets for label in select_held_out(labels)[::4]]
    metrics = compute_image_metrics(measure_labelled_images(labels))
    assert metrics["ok"] >= 0.85
    assert metrics["measurements"]["HC"]["mean_absolute_error_mm"] < 2.3
    assert all(metrics["measurements"][name]["mean_absolute_error_percent"] < 5 for name in ("AC", "FL"))


def measure_abnormal_head(brain_anatomy, seed):
    scan = simulate_phantom("fetal-brain", seed=seed, weeks=26, atrium_mm=14, cerebellum_factor=0.7, voxels_across=120)
    expected, planes = scan.ground_truth["measurements"], read_labels(scan.ground_truth, brain_anatomy).planes
    return measure_planes(scan.volume, brain_anatomy, planes, expected["OFD"]["mm"] / 74, ga_days=182)[0], expected


@pytest.mark.parametrize("seed", [4, 5])
def test_abnormal_lengths_on_the_planes_of_a_volume_are_flagged(brain_anatomy, seed):
    biometry, expected = measure_abnormal_head(brain_anatomy, seed)
    for name, tolerance in (("HC", 0.035), ("Vp", 0.15), ("TCD", 0.12)):
        assert biometry.mm[name] == pytest.approx(expected[name]["mm"], rel=tolerance)
    assert biometry.measurements["TCD"].center == pytest.approx(np.mean(expected["TCD"]["points"], axis=0), abs=2.5)
    assert biometry.centiles["TCD"].z < -4
    assert "Vp" in get_flags(biometry.mm)


def test_a_small_cerebellum_that_cannot_be_seen_is_omitted_and_not_given_a_normal_size(brain_anatomy):
    biometry, _ = measure_abnormal_head(brain_anatomy, seed=3)  # this scan's posterior fossa is a blur
    assert "TCD" in biometry.omitted
    assert "TCD" not in biometry.measurements
