"""A set of measurements as JSON fields and as text."""

from typing import Any

from sonoplane.biometry.growth.age import format_age
from sonoplane.biometry.growth.charts import Centile, format_centile
from sonoplane.biometry.growth.hadlock import to_outer_to_inner
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.views import QUANTITIES
from sonoplane.quality.measurements import get_flags


def serialize_biometry(biometry: Biometry) -> dict[str, Any]:
    """Return a result's `measurements`, `omitted`, age and weight fields."""
    document: dict[str, Any] = {
        "measurements": _serialize_measurements(biometry),
        "omitted": {name: reason.text for name, reason in biometry.omitted.items()},
    }
    if age := biometry.estimated_age:
        document |= {"estimated_age_days": round(age.value, 1), "estimated_age_formula": age.formula}
        document |= {"gestational_age_days": round(age.value, 1), "gestational_age_source": age.formula}
    if biometry.ga_days is not None:
        document |= {"gestational_age_days": biometry.ga_days, "gestational_age_source": "given"}
    if weight := biometry.weight:
        document |= {"weight_g": round(weight.value), "weight_formula": weight.formula}
        if weight.centile:
            document |= {f"weight_{key}": value for key, value in weight.centile.to_dict().items()}
    return document


def format_biometry(biometry: Biometry) -> list[str]:
    """Return one line per measurement, omission and estimate, for a terminal or a caption."""
    lines, centiles = [], biometry.centiles
    for name, measurement in biometry.measurements.items():
        length = "no scale" if measurement.mm is None else f"{measurement.mm:.1f} mm"
        suffix = " (doubtful)" if measurement.reason else ""
        lines.append(f"{name}: {length}{_format_centile_suffix(centiles.get(name))}{suffix}")
    lines += [f"{name}: left out. {reason.text}" for name, reason in biometry.omitted.items()]
    if age := biometry.estimated_age:
        lines.append(f"age by size: {format_age(age.value)}, {age.formula}")
    if weight := biometry.weight:
        lines.append(f"weight: {weight.value:.0f} g, {weight.formula}{_format_centile_suffix(weight.centile)}")
    return lines


def _serialize_measurements(biometry: Biometry) -> dict[str, dict[str, Any]]:
    entries = {name: measurement.to_dict() for name, measurement in biometry.measurements.items()}
    lengths_mm = biometry.mm
    for name in entries.keys() & QUANTITIES.keys():
        quantity = QUANTITIES[name]
        if quantity.convention:
            entries[name]["convention"] = quantity.convention
        if lengths_mm.get(name) and (denominator_mm := lengths_mm.get(quantity.ratio_to or "")):
            entries[name][f"ratio_to_{quantity.ratio_to}"] = round(lengths_mm[name] / denominator_mm, 4)
    if "BPD" in lengths_mm:
        entries["BPD"]["outer_to_inner_mm"] = round(to_outer_to_inner(lengths_mm["BPD"]), 2)
    for name, centile in biometry.centiles.items():
        entries[name] |= centile.to_dict()
    for name, flag in get_flags(lengths_mm).items():
        entries[name]["flag"] = flag
    return entries


def _format_centile_suffix(centile: Centile | None) -> str:
    return "" if centile is None else f", centile {format_centile(centile)} ({centile.chart})"
