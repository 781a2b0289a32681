"""Growth charts and centiles. No chart is extrapolated beyond its age range."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import isfinite
from statistics import NormalDist
from typing import Any

import numpy as np

from sonoplane.biometry.growth import hadlock, intergrowth, who
from sonoplane.core.errors import InputError


@dataclass(frozen=True)
class Centile:
    """The rank of a size on a growth chart.

    Attributes:
        z: The z-score. It is infinite beyond the outer centiles of a chart that defines nothing there.
        chart: The chart's title.
    """

    z: float
    chart: str

    def to_dict(self) -> dict[str, Any]:
        """Serialize the centile and either its z-score or the limit that it exceeds."""
        if not isfinite(self.z):
            return {"centile": None, "beyond": "above 97.5" if self.z > 0 else "below 2.5", "chart": self.chart}
        return {"centile": round(100 * NormalDist().cdf(self.z), 1), "z_score": round(self.z, 2), "chart": self.chart}


@dataclass(frozen=True)
class Chart:
    """A growth standard. Charts compare by name, so that a pickled copy equals its original.

    Attributes:
        name: The key in `CHARTS`, which results store.
        title: The display name.
        range_weeks: The inclusive age range, by measurement name.
        compute_z_score: Maps (measurement name, size in the chart's convention, weeks) to a z-score.
        compute_size: The inverse: maps (measurement name, z-score, weeks) to a size.
        is_bpd_outer_to_inner: Whether the chart's BPD is measured outer to inner.
    """

    name: str
    title: str = field(compare=False)
    range_weeks: Mapping[str, tuple[int, int]] = field(compare=False, repr=False)
    compute_z_score: Callable[[str, float, float], float] = field(compare=False, repr=False)
    compute_size: Callable[[str, float, float], float] = field(compare=False, repr=False)
    is_bpd_outer_to_inner: bool = field(default=False, compare=False)

    def to_chart_convention(self, name: str, mm: float) -> float:
        """Convert a measured size, with BPD outer to outer, to this chart's caliper convention."""
        return hadlock.to_outer_to_inner(mm) if name == "BPD" and self.is_bpd_outer_to_inner else mm

    def compute_centile(self, name: str, mm: float, ga_days: float) -> Centile | None:
        """Compute the centile of a measured size.

        Args:
            name: The measurement's name, or `EFW`.
            mm: The size in millimetres, with BPD outer to outer. For `EFW`, the weight in grams.
            ga_days: The gestational age.

        Returns:
            None if the chart does not cover `name` at `ga_days`.
        """
        if name not in self.range_weeks:
            return None
        min_weeks, max_weeks = self.range_weeks[name]
        size = self.to_chart_convention(name, mm)
        if not min_weeks <= ga_days / 7 <= max_weeks or size <= 0:
            return None
        return Centile(self.compute_z_score(name, size, ga_days / 7), self.title)

    def compute_curves(self, name: str, centiles: tuple[float, ...] = (3, 50, 97)) -> tuple[np.ndarray, np.ndarray]:
        """Sample the centile curves of a measurement at each whole week.

        Returns:
            The weeks, shape (n,), and the sizes in the chart's convention, shape (len(centiles), n).
        """
        min_weeks, max_weeks = self.range_weeks[name]
        weeks = np.arange(min_weeks, max_weeks + 1)
        z_scores = [NormalDist().inv_cdf(centile / 100) for centile in centiles]
        return weeks, np.array([[self.compute_size(name, z, float(week)) for week in weeks] for z in z_scores])


INTERGROWTH_CHART = Chart(
    "intergrowth", "INTERGROWTH-21st", intergrowth.RANGE_WEEKS, intergrowth.compute_z_score, intergrowth.compute_size
)
WHO_CHART = Chart("who", "WHO", who.RANGE_WEEKS, who.compute_z_score, who.compute_size, is_bpd_outer_to_inner=True)
CHARTS = {chart.name: chart for chart in (INTERGROWTH_CHART, WHO_CHART)}
DEFAULT_CHART_NAME = INTERGROWTH_CHART.name


def get_chart(name: str) -> Chart:
    """Return the chart called `name`, or raise `InputError`."""
    if name not in CHARTS:
        raise InputError(f"chart {name!r}: expected one of {', '.join(CHARTS)}")
    return CHARTS[name]


def format_centile(centile: Centile | None) -> str:
    """Format a centile as a whole number or a limit, such as `42` or `below 1`. None gives a dash."""
    if centile is None:
        return "\N{EN DASH}"
    document = centile.to_dict()
    if not isfinite(centile.z):
        return document["beyond"]
    percent = document["centile"]
    return "below 1" if percent < 1 else "above 99" if percent > 99 else f"{percent:.0f}"
