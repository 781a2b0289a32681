"""Training data of the network for the abdomen and the femur. Its labels and weights are under CC BY-NC-SA 4.0."""

from dataclasses import replace

import numpy as np

from sonoplane.readers.labels import NO_VIEW
from sonoplane_training.datasets.image_cases import BRAIN_VIEWS, OTHER_BRAIN_VIEW, CaseSampler, ImageCase
from sonoplane_training.datasets.image_samples import (
    HeatmapTask,
    ImageSample,
    build_sample,
    draw_frame_grid,
    draw_negative_sample,
)

CALIPERS_BY_VIEW = {"abdomen": ("TAD", "APAD"), "femur": ("FL",)}
BODY_CALIPERS = (*CALIPERS_BY_VIEW["abdomen"], *CALIPERS_BY_VIEW["femur"])


def _draw_body_sample(case: ImageCase, rng: np.random.Generator) -> ImageSample:
    if case.views[0] not in CALIPERS_BY_VIEW and rng.random() < 0.15:
        return draw_negative_sample(case, rng, BODY_CALIPERS)
    # The spine is lateral in nearly every labelled abdomen, so only rotated samples distinguish TAD from APAD.
    is_freely_rotated = rng.random() < (0.12 if case.views == ("femur",) else 0.3)
    angle = rng.uniform(-np.pi, np.pi) if is_freely_rotated else 0.25 * rng.normal()
    return build_sample(case, draw_frame_grid(case, rng, angle))


BODY_TASK = HeatmapTask(BODY_CALIPERS, (*CALIPERS_BY_VIEW, NO_VIEW), _draw_body_sample)


def build_body_sampler(cases: list[ImageCase]) -> CaseSampler:
    """Weight the cases that have a single view. The other organs are negatives for every caliper."""

    def select_cases(*views: str, has_calipers: bool = False) -> list[ImageCase]:
        absent_calipers = tuple(name for name in BODY_CALIPERS if name not in CALIPERS_BY_VIEW.get(views[0], ()))
        return [
            replace(case, absent_calipers=absent_calipers)
            for case in cases
            if len(case.views) == 1 and case.views[0] in views and bool(case.calipers) == has_calipers
        ]

    return CaseSampler(
        (0.45, select_cases("abdomen", has_calipers=True)),
        (0.32, select_cases("femur", has_calipers=True)),
        (0.03, select_cases("femur")),
        (0.11, select_cases("thorax")),
        (0.06, select_cases("other", "cervix", NO_VIEW)),
        (0.03, select_cases(*BRAIN_VIEWS, OTHER_BRAIN_VIEW)),
    )
