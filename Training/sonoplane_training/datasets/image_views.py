"""Training data of the network that classifies the view and segments the head.

It excludes the benchmark's calipers, whose licence is non-commercial.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sonoplane.core.ellipse import Ellipse, build_rotation_2d
from sonoplane.core.views import VIEWS
from sonoplane.inference.calipers.heatmaps import Heatmaps
from sonoplane.inference.calipers.sampling import ImageCrop, SamplingGrid
from sonoplane.readers.labels import NO_VIEW
from sonoplane_training.datasets.image_cases import BRAIN_VIEWS, OTHER_BRAIN_VIEW, CaseSampler, ImageCase, ImageDataset
from sonoplane_training.datasets.image_samples import (
    HeatmapTask,
    ImageSample,
    build_sample,
    draw_frame_grid,
    draw_negative_sample,
)

HEAD_DIAMETERS = ("BPD", "OFD")
BONE_THICKNESS = 0.1  # of the occipital bone in the image, in head radii
NEGATIVE_CROP_SHAPE = (176, 240)


def _draw_view_sample(case: ImageCase, rng: np.random.Generator) -> ImageSample:
    if case.views != ("femur",) and rng.random() < 0.04:
        return draw_negative_sample(case, rng, HEAD_DIAMETERS)
    angle = rng.uniform(-np.pi, np.pi) if rng.random() < 0.12 else 0.22 * rng.normal() + np.pi * (rng.random() < 0.2)
    return build_sample(case, draw_frame_grid(case, rng, angle))


VIEW_TASK = HeatmapTask(HEAD_DIAMETERS, (*VIEWS, NO_VIEW), _draw_view_sample)


def build_view_sampler(dataset: ImageDataset, negative_cases: Sequence[ImageCase] = ()) -> CaseSampler:
    """Weight the cases by view.

    Simulated heads train only the contour, so that the brain planes are learned from the clinician's labels alone.
    """

    def select_cases(*candidate_views: tuple[str, ...]) -> list[ImageCase]:
        return [label_head_diameters(case) for case in dataset.real_cases if case.views in candidate_views]

    return CaseSampler(
        (0.17, select_cases(("TT", "TV"))),
        (0.16, select_cases(("TT",))),
        (0.16, select_cases(("TV",))),
        (0.11, select_cases(("TC",))),
        (0.01, [replace(case, views=BRAIN_VIEWS) for case in select_cases((OTHER_BRAIN_VIEW,))]),
        (0.04, [label_head_diameters(replace(case, views=BRAIN_VIEWS)) for case in dataset.simulated_cases]),
        (0.12, select_cases(("abdomen",))),
        (0.09, select_cases(("femur",))),
        (0.09, select_cases(("thorax",))),
        (0.05, select_cases(("other",), ("cervix",), (NO_VIEW,))),
        (0.06, negative_cases),
    )


def label_head_diameters(case: ImageCase) -> ImageCase:
    """Label a head with its contour's axes, the four landmarks of Zhou 2023. Any other case keeps only its view."""
    if case.contour is None or case.views[0] not in BRAIN_VIEWS:
        return ImageCase(case.image, case.views)
    contour = case.contour
    angles = {"BPD": contour.angle + np.pi / 2, "OFD": contour.angle}
    return replace(case, calipers={name: contour.compute_diameter_endpoints(angle) for name, angle in angles.items()})


def fit_landmark_ellipse(heatmaps: Heatmaps) -> Ellipse:
    """Fit Zhou 2023's ellipse to the predicted endpoints of BPD and OFD, which it takes to be perpendicular."""
    return Ellipse.from_diameters(*(heatmaps.find_summed_endpoints(name)[0] for name in HEAD_DIAMETERS))


def trim_contour_at_occiput(case: ImageCase) -> ImageCase:
    """Shorten a coarse contour to just behind the occipital bone, where the CM caliper ends, and mark it as exact.

    A contour that is detected on a transcerebellar plane tends to include the nuchal skin, which HC18 never shows.
    """
    if case.contour is None or not case.is_contour_coarse or "CM" not in case.calipers:
        return case
    contour, cisterna_endpoints = case.contour, case.calipers["CM"]
    bone_offset = cisterna_endpoints[np.argmax(contour.compute_relative_radius(cisterna_endpoints))] - contour.center
    posterior = bone_offset / np.linalg.norm(bone_offset)
    contour_distance = 1 / contour.compute_relative_radius(contour.center + posterior)
    excess = max(0.0, contour_distance - np.linalg.norm(bone_offset) - BONE_THICKNESS * contour.radius)
    compression = np.eye(2) - excess / (2 * contour_distance) * np.outer(posterior, posterior)
    trimmed_contour = Ellipse.from_axes(contour.center - excess / 2 * posterior, compression @ contour.axes)
    return replace(case, contour=trimmed_contour, is_contour_coarse=False)


def crop_negative_cases(cases: list[ImageCase], rng: np.random.Generator) -> list[ImageCase]:
    """Crop images of no view from beside the heads: placenta, fluid, limbs, and skull arcs that resemble a femur."""
    negative_cases = []
    for case in 3 * cases:
        if case.contour is None or case.views[0] not in BRAIN_VIEWS:
            continue
        direction = build_rotation_2d(rng.uniform(-np.pi, np.pi))[0]
        center = case.contour.center + case.contour.axes @ direction * rng.uniform(1.15, 1.6)
        axes = np.eye(2) * case.contour.radius * rng.uniform(1.1, 2) / NEGATIVE_CROP_SHAPE[1]
        pixels = SamplingGrid(center, axes, NEGATIVE_CROP_SHAPE).sample_image(case.image)
        if np.mean(pixels > 0.04) > 0.55:  # mostly inside the scan sector
            negative_cases.append(ImageCase(ImageCrop(np.rint(255 * pixels).astype(np.uint8)), (NO_VIEW,)))
    return negative_cases
