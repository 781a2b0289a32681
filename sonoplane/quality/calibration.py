"""The status rules for a volume's voxel spacing."""

from sonoplane.core.anatomy import Anatomy
from sonoplane.core.reasons import SCALE_SUBJECT, Reason, ReasonCode
from sonoplane.core.volume import Volume


def is_plausible_scale_factor(anatomy: Anatomy, scale_factor: float) -> bool:
    """Return whether an organ exists at `scale_factor` times the size of the atlas."""
    return anatomy.scale_factor_range[0] <= scale_factor <= anatomy.scale_factor_range[1]


def check_calibration(volume: Volume, anatomy: Anatomy, scale_factor: float = 1.0) -> list[Reason]:
    """Return the reasons not to trust the volume's millimetres, for an organ of `scale_factor` times the atlas."""
    if not volume.is_spacing_known:
        return [Reason(ReasonCode.SPACING_MISSING, SCALE_SUBJECT)]
    if not is_plausible_scale_factor(anatomy, scale_factor):
        values = {"organ": anatomy.organ, "length_mm": 2 * scale_factor * anatomy.radius_mm}
        return [Reason(ReasonCode.SPACING_IMPLAUSIBLE, SCALE_SUBJECT, values)]
    return []
