"""Samples, warps and data splits of the 2D networks."""

from dataclasses import replace

import numpy as np
import pytest
from sonoplane_training.datasets.caliper_contour import compute_contour_offsets, perturb_contour
from sonoplane_training.datasets.caliper_warp import draw_abnormal_warp
from sonoplane_training.datasets.image_cases import ImageCase, ImageDataset
from sonoplane_training.datasets.image_public_data import read_training_labels, read_view_labels, select_held_out

from sonoplane.core.ellipse import Ellipse
from sonoplane.inference.calipers.contour_band import compute_band_points
from sonoplane.inference.calipers.sampling import ImageCrop

HEAD_CONTOUR = Ellipse(np.array([150.0, 120.0]), 120, 95, 0.3)
ENDPOINTS = np.array([[190.0, 150.0], [188.0, 168.0]])
ROW_INDEX_PIXELS = np.broadcast_to(np.arange(240, dtype=np.uint8)[:, None], (240, 300))


def test_target_offsets_lie_on_reference_contour():
    rng = np.random.default_rng(0)
    for initial_contour in (perturb_contour(HEAD_CONTOUR, rng) for _ in range(20)):
        points = compute_band_points(initial_contour, compute_contour_offsets(HEAD_CONTOUR, initial_contour)[:, None])
        assert HEAD_CONTOUR.compute_relative_radius(points) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", ["Vp", "CM", "TCD"])
def test_warp_moves_image_with_its_caliper(name):
    rng, image = np.random.default_rng(0), ImageCrop(ROW_INDEX_PIXELS)
    for warp in (draw_abnormal_warp(name, ENDPOINTS, HEAD_CONTOUR, rng) for _ in range(20)):
        warped_endpoints, points = warp.apply(ENDPOINTS), rng.uniform(0, 240, (50, 2))
        warped_length = np.linalg.norm(warped_endpoints[1] - warped_endpoints[0])
        assert warped_length == pytest.approx(warp.scale_factor * np.hypot(2, 18))
        assert 255 * warp.sample_image(image, warped_endpoints, 1) == pytest.approx(ENDPOINTS[:, 1], abs=0.01)
        assert warp.apply_inverse(warp.apply(points)) == pytest.approx(points)


def test_dataset_digest_depends_on_pixels_and_every_label():
    case = ImageCase(ImageCrop(ROW_INDEX_PIXELS), ("TV",), HEAD_CONTOUR, {"Vp": ENDPOINTS})
    variants = [
        replace(case, image=ImageCrop(ROW_INDEX_PIXELS[::-1])),
        replace(case, image=ImageCrop(ROW_INDEX_PIXELS, 1.1)),
        replace(case, views=("TT",)),
        replace(case, contour=replace(HEAD_CONTOUR, angle=0.31)),
        replace(case, is_contour_coarse=True),
        replace(case, calipers={"Vp": ENDPOINTS + 0.01}),
    ]
    datasets = [ImageDataset([case], []), ImageDataset([], [case]), *(ImageDataset([other], []) for other in variants)]
    assert len({dataset.compute_digest() for dataset in datasets}) == len(datasets)
    copied_case = replace(case, image=ImageCrop(ROW_INDEX_PIXELS.copy()))
    assert ImageDataset([copied_case], []).compute_digest() == datasets[0].compute_digest()


def test_training_labels_exclude_held_out_patients_and_benchmark_head_calipers(shared_data, pytestconfig):
    labels = read_training_labels(shared_data, pytestconfig.rootpath / "Training" / "labels")
    held_out_patients = {label.patient for label in select_held_out(read_view_labels(shared_data))}
    assert len(held_out_patients) > 100
    assert not held_out_patients & {label.image_path.name.partition("_")[0] for label in labels}
    assert not any({"BPD", "OFD"} & set(label.shapes) for label in labels)
