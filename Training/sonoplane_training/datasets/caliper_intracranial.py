"""Training data of the intracranial networks: `overview` of the aligned head, and `detail` of a single caliper."""

from dataclasses import replace

import numpy as np

from sonoplane.core.views import VIEWS
from sonoplane.inference.calipers.sampling import SamplingGrid
from sonoplane_training.datasets.caliper_warp import CaliperWarp, draw_abnormal_warp
from sonoplane_training.datasets.image_cases import CaseSampler, ImageCase, ImageDataset
from sonoplane_training.datasets.image_samples import HeatmapTask, ImageSample, jitter_grid

INTRACRANIAL_CALIPERS = tuple(name for view in VIEWS.values() for name in view.intracranial_calipers)


def _warp_calipers(case: ImageCase, name: str | None, rng: np.random.Generator) -> tuple[ImageCase, CaliperWarp | None]:
    """Resize the caliper `name` with probability 0.5. The caller applies the returned warp to the image."""
    if name is None or case.contour is None or rng.random() > 0.5:
        return case, None
    warp = draw_abnormal_warp(name, case.calipers[name], case.contour, rng)
    return replace(case, calipers={key: warp.apply(endpoints) for key, endpoints in case.calipers.items()}), warp


def _build_warped_sample(
    case: ImageCase, warp: CaliperWarp | None, grid: SamplingGrid, rng: np.random.Generator
) -> ImageSample:
    if warp is None:
        pixels = grid.sample_image(case.image)
    else:
        darkening = rng.uniform(0, 0.9) if warp.scale_factor > 1.4 and rng.random() < 0.6 else 0
        pixels = warp.sample_image(case.image, grid.compute_points(), grid.step, darkening)
    calipers = {name: grid.to_grid_points(endpoints) for name, endpoints in case.calipers.items()}
    return ImageSample(pixels, case.views, None, calipers, case.absent_calipers)


def _draw_overview_sample(case: ImageCase, rng: np.random.Generator) -> ImageSample:
    assert case.contour is not None
    grid = SamplingGrid.from_head(case.contour, case.midline_angle)
    case, warp = _warp_calipers(case, str(rng.choice(list(case.calipers))) if case.calipers else None, rng)
    # In a slice of a volume the probe can be on either side of the head.
    angle = 0.09 * rng.normal() + np.pi * rng.integers(2)
    return _build_warped_sample(case, warp, jitter_grid(grid, rng, angle, 0.05, 3), rng)


def _draw_detail_sample(case: ImageCase, rng: np.random.Generator) -> ImageSample:
    assert case.contour is not None
    name, head_radius = str(rng.choice(list(case.calipers))), case.contour.radius
    case, warp = _warp_calipers(replace(case, calipers={name: case.calipers[name]}, absent_calipers=()), name, rng)
    angle = 0.13 * rng.normal() + np.pi * rng.integers(2)
    grid = jitter_grid(SamplingGrid.from_caliper(case.calipers[name], head_radius), rng, angle, 0.14, 4)
    return _build_warped_sample(case, warp, grid, rng)


OVERVIEW_TASK = HeatmapTask(INTRACRANIAL_CALIPERS, ("head",), _draw_overview_sample)
DETAIL_TASK = HeatmapTask(INTRACRANIAL_CALIPERS, ("head",), _draw_detail_sample, batch_size=24)


def select_intracranial_cases(dataset: ImageDataset) -> ImageDataset:
    """Keep the heads that have a single view, with only the intracranial calipers of that view.

    A TV or TC case without such a caliper is dropped. TT has none, and its real cases are kept as negatives.
    """

    def select_cases(cases: list[ImageCase], views: tuple[str, ...], excluded_name: str = "") -> list[ImageCase]:
        selected_cases = []
        for case in cases:
            if len(case.views) == 1 and (view := case.views[0]) in views:
                names = VIEWS[view].intracranial_calipers
                calipers = {name: case.calipers[name] for name in names if name in set(case.calipers) - {excluded_name}}
                if calipers or not names:
                    absent_calipers = () if view == "TC" else ("TCD", "CM")
                    selected_cases.append(replace(case, calipers=calipers, absent_calipers=absent_calipers))
        return selected_cases

    return ImageDataset(
        select_cases(dataset.real_cases, ("TT", "TV", "TC")),
        select_cases(dataset.simulated_cases, ("TV", "TC"), "FTD"),  # the simulated thalami have no visible edge
    )


def build_intracranial_sampler(dataset: ImageDataset, *, with_negatives: bool) -> CaseSampler:
    """Weight the cases that have a contour.

    Args:
        dataset: The output of `select_intracranial_cases`, with pseudo-labelled heads.
        with_negatives: Whether to add TT planes, which train the network to report no cerebellum.
    """

    def select_cases(view: str, cases: list[ImageCase]) -> list[ImageCase]:
        return [case for case in cases if case.views == (view,) and case.contour is not None]

    return CaseSampler(
        (0.34, select_cases("TV", dataset.real_cases)),
        (0.37, select_cases("TC", dataset.real_cases)),
        (0.09, select_cases("TV", dataset.simulated_cases)),
        (0.15, select_cases("TC", dataset.simulated_cases)),
        (0.05, select_cases("TT", dataset.real_cases) if with_negatives else []),
    )
