"""A set of measurements, with the age, centiles and weight that follow from it."""

from dataclasses import dataclass, field, replace
from typing import Self

from sonoplane.biometry.growth.charts import CHARTS, DEFAULT_CHART_NAME, Centile, Chart
from sonoplane.biometry.growth.estimates import Estimate, estimate_age, estimate_weight
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import Reason


@dataclass(frozen=True)
class Biometry:
    """Derived values are computed on access, so they always agree with the points.

    Attributes:
        measurements: By name.
        omitted: Why each expected measurement, landmark or volume is absent.
        ga_days: The gestational age that the user gave.
        chart_name: The growth chart for centiles.
    """

    measurements: dict[str, Measurement] = field(default_factory=dict)
    omitted: dict[str, Reason] = field(default_factory=dict)
    ga_days: int | None = None
    chart_name: str = DEFAULT_CHART_NAME

    @property
    def chart(self) -> Chart:
        return CHARTS[self.chart_name]

    @property
    def mm(self) -> dict[str, float]:
        """The length of each measurement that has a scale."""
        return {name: mm for name, measurement in self.measurements.items() if (mm := measurement.mm) is not None}

    @property
    def estimated_age(self) -> Estimate | None:
        return estimate_age(self.mm)

    @property
    def weight(self) -> Estimate | None:
        return estimate_weight(self.mm, self.ga_days, self.chart)

    @property
    def centiles(self) -> dict[str, Centile]:
        """Empty without `ga_days`: against an age estimated from the same lengths, every fetus would be average."""
        if self.ga_days is None:
            return {}
        centiles = {name: self.chart.compute_centile(name, mm, self.ga_days) for name, mm in self.mm.items()}
        return {name: centile for name, centile in centiles.items() if centile}

    def replace_measurement(self, name: str, measurement: Measurement | None) -> Self:
        """Return a copy with the measurement `name` replaced, added or, for None, deleted."""
        measurements = {key: value for key, value in (self.measurements | {name: measurement}).items() if value}
        omitted = {key: reason for key, reason in self.omitted.items() if key != name}
        return replace(self, measurements=measurements, omitted=omitted)

    def apply_scale(self, scale: tuple[float, ...] | None) -> Self:
        """Return a copy in which every measurement has `scale`, in millimetres per unit."""
        measurements = {name: replace(measurement, scale=scale) for name, measurement in self.measurements.items()}
        return replace(self, measurements=measurements)
