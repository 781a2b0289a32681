"""The fields and status that every result has."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sonoplane.biometry.growth.charts import DEFAULT_CHART_NAME
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.json_files import FORMAT_VERSION
from sonoplane.core.measurement import Measurement
from sonoplane.core.reasons import CALIPER_PREFIX, PLANE_PREFIX, Reason, deduplicate_reasons
from sonoplane.quality.measurements import check_measurements
from sonoplane.quality.status import Status, derive_component_status, derive_status
from sonoplane.results.biometry_format import serialize_biometry


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """A result never changes: each edit returns a new one.

    Attributes:
        is_found: Whether the anatomy was detected, or placed by the user.
        models: The name, version and licence of each model set that was used.
        stage_reasons: The reasons from reading and inference. Those about measurements and edits are derived.
        biometry: The measurements.
        edits: The subjects that the user placed, moved or deleted.
    """

    is_found: bool = True
    models: list[dict[str, str]] = field(default_factory=list)
    stage_reasons: tuple[Reason, ...] = ()
    biometry: Biometry = field(default_factory=Biometry)
    edits: frozenset[str] = frozenset()

    @cached_property
    def coded_reasons(self) -> list[Reason]:
        """Every reason, once for each subject that it applies to."""
        return self._collect_reasons()

    @property
    def reasons(self) -> list[str]:
        return [reason.text for reason in deduplicate_reasons(self.coded_reasons)]

    @property
    def reason_codes(self) -> list[str]:
        """The identifier of each entry of `reasons`."""
        return [reason.code.value for reason in deduplicate_reasons(self.coded_reasons)]

    @property
    def status(self) -> Status:
        return derive_status(self.is_found, self.coded_reasons)

    @property
    def measurements(self) -> dict[str, Measurement]:
        return self.biometry.measurements

    def get_status(self, subject: str) -> Status:
        """Return the status of a plane or measurement, such as `plane.TT` or `caliper.HC`."""
        measurement = self.measurements.get(subject.removeprefix(CALIPER_PREFIX))
        subjects = [subject, PLANE_PREFIX + measurement.plane] if measurement and measurement.plane else [subject]
        return derive_component_status(self.coded_reasons, subjects)

    def to_dict(self) -> dict[str, Any]:
        """Serialize to the JSON document of docs/formats.md."""
        return {
            "format": FORMAT_VERSION,
            "status": self.status,
            "reasons": self.reasons,
            "reason_codes": self.reason_codes,
            "models": list(self.models),
        }

    def format_summary(self) -> list[str]:
        """Return the values as lines for a terminal."""
        raise NotImplementedError

    def _collect_reasons(self) -> list[Reason]:
        # The status must not depend on the chart that the user selects.
        centiles = replace(self.biometry, chart_name=DEFAULT_CHART_NAME).centiles
        z_scores = {name: centile.z for name, centile in centiles.items()}
        return [*self.stage_reasons, *check_measurements(self.measurements, z_scores, self.edits)]

    def _serialize_biometry(self) -> dict[str, Any]:
        document = serialize_biometry(self.biometry)
        for name, entry in document["measurements"].items():
            entry["status"] = self.get_status(CALIPER_PREFIX + name)
        return document
