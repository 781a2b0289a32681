"""`sonoplane.refine`: the agent alone, from a plane that the user placed approximately."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sonoplane.core.anatomy import DEFAULT_ANATOMY
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import compute_scale_factor
from sonoplane.core.label_parsing import parse_plane
from sonoplane.core.model_directory import ModelDirectory
from sonoplane.core.search import SearchTrace
from sonoplane.inference.alignment.aligners import align_volume
from sonoplane.inference.alignment.reference_plane import estimate_reference_plane
from sonoplane.inference.runtime import load_model_set
from sonoplane.inference.search.agent import orient_plane, search_planes
from sonoplane.inference.search.episode import Episode
from sonoplane.pipelines.volume import create_initial_result, mark_not_found
from sonoplane.quality.alignment import check_training_data
from sonoplane.quality.calibration import check_calibration
from sonoplane.quality.planes import check_agent_estimate, check_initial_plane, check_reference_plane
from sonoplane.readers.volume import VolumeSource, read_volume
from sonoplane.results.volume import VolumeResult

# From a distant start, one search often reaches the step limit with its slices rotated within their plane. The
# second starts from the best step in canonical orientation, and is short.
SEARCH_COUNT = 2


def refine(
    source: VolumeSource,
    plane: str,
    start: Mapping[str, Any],
    anatomy: str = DEFAULT_ANATOMY,
    *,
    spacing: Sequence[float] | None = None,
    models: ModelDirectory = None,
    adt: bool = True,
) -> VolumeResult:
    """Search for one standard plane. The search uses the organ's detected centre and size, but not its pose.

    Args:
        source: A volume file, a DICOM directory or a SimpleITK image.
        plane: The name of the standard plane.
        start: The initial plane: `center`, `normal` and optionally `x_axis`, in LPS millimetres.
        anatomy: The name of the anatomy.
        spacing: Overrides the file's voxel spacing, in millimetres along its three axes.
        models: A model directory, in place of the shipped one.
        adt: If false, the search runs every step, and the best one is selected afterwards.

    Returns:
        A result with that plane alone, in the volume's LPS millimetres.

    Raises:
        InputError: If an input cannot be read or used.
    """
    definition = load_anatomy(anatomy, models)
    if plane not in definition.planes:
        raise InputError(f"{anatomy} has no plane {plane!r}; expected one of {', '.join(definition.planes)}")
    current = parse_plane(start, plane)
    model_set = load_model_set(definition.name, models)
    volume = read_volume(source, spacing)
    result = create_initial_result(volume, definition, model_set)
    alignment = align_volume(volume, definition, model_set)
    if alignment is None:
        return mark_not_found(result, model_set)
    center, scale_factor = alignment.pose[:3, 3], compute_scale_factor(alignment.pose)
    radius_mm = scale_factor * definition.radius_mm
    if reasons := check_initial_plane(current, center, radius_mm, definition.organ):
        return replace(result, is_found=False, stage_reasons=tuple(reasons))

    search = SearchTrace()
    for _ in range(SEARCH_COUNT):
        current = orient_plane(volume, definition, model_set, plane, current.center_on(center), scale_factor)
        episodes = {plane: Episode(volume, definition, current, center, scale_factor)}
        search = search.concatenate(search_planes(episodes, model_set, is_warm_start=False, adt=adt)[plane])
        current = search.plane

    reference = estimate_reference_plane(volume, definition, model_set, plane, current, alignment, center, scale_factor)
    scale_reasons = check_calibration(volume, definition, scale_factor)
    return replace(
        result,
        searches={plane: search},
        scale_factor=scale_factor,
        is_calibrated=not scale_reasons,
        stage_reasons=(
            *check_training_data(definition, is_simulated_only=model_set.is_simulated_only),
            *scale_reasons,
            *volume.reasons,
            *check_agent_estimate(plane, search.estimate),
            *check_reference_plane(plane, current, reference, radius_mm),
        ),
    )
