"""Estimates of gestational age and fetal weight, each by the preferred formula that is valid for the inputs."""

from collections.abc import Mapping
from dataclasses import dataclass

from sonoplane.biometry.growth import hadlock, intergrowth
from sonoplane.biometry.growth.charts import INTERGROWTH_CHART, Centile, Chart

# These ranges span 14 to 40 weeks with a margin. The formulas' polynomials are invalid outside them.
_VALID_RANGES_MM = {"HC": (70, 390), "BPD": (20, 112), "AC": (60, 440), "FL": (7, 86)}


@dataclass(frozen=True)
class Estimate:
    """An age in days or a weight in grams, with the title of its formula."""

    value: float
    formula: str
    centile: Centile | None = None


def estimate_age(mm: Mapping[str, float]) -> Estimate | None:
    """Estimate the gestational age: by INTERGROWTH-21st from 14 to 26 weeks, otherwise by Hadlock from 14 to 40.

    Args:
        mm: Sizes in millimetres by measurement name, with BPD outer to outer.

    Returns:
        The age in days, or None if no formula is valid.
    """
    inputs_mm = _select_inputs(mm)
    if "HC" in inputs_mm:
        weeks = intergrowth.estimate_age_weeks(inputs_mm["HC"], inputs_mm.get("FL"))
        if 14 <= weeks <= 26:
            return Estimate(7 * weeks, f"INTERGROWTH-21st 2016 ({'HC, FL' if 'FL' in inputs_mm else 'HC'})")
    weeks, input_names = hadlock.apply_preferred_formula(hadlock.AGE_WEEKS_FORMULAS, inputs_mm) or (0.0, ())
    if not 14 <= weeks <= 40:
        return None
    caution = "; this late it may be out by two to three weeks" if weeks > 26 else ""
    return Estimate(7 * weeks, f"Hadlock 1984 ({', '.join(input_names)}){caution}")


def estimate_weight(mm: Mapping[str, float], ga_days: float | None, chart: Chart) -> Estimate | None:
    """Estimate the fetal weight.

    Args:
        mm: Sizes in millimetres by measurement name, with BPD outer to outer.
        ga_days: The given gestational age. Without it the estimate has no centile.
        chart: The chart for the centile, which exists only if that chart was built with the same weight formula.

    Returns:
        The weight in grams, or None if no formula is valid.
    """
    inputs_mm, estimated_age = _select_inputs(mm), estimate_age(mm)
    if estimated_age is None:
        return None
    weeks, is_intergrowth = (ga_days or 0) / 7, chart.name == INTERGROWTH_CHART.name
    centile = None
    if hadlock_estimate := hadlock.apply_preferred_formula(hadlock.WEIGHT_GRAMS_FORMULAS, inputs_mm):
        grams, input_names = hadlock_estimate
        if "HC" in input_names and not is_intergrowth:
            centile = chart.compute_centile("EFW", grams, 7 * weeks)
        elif "HC" in input_names and 18 <= weeks <= 40:
            centile = Centile(intergrowth.compute_weight_z_score_2020(grams, weeks), "INTERGROWTH-21st 2020")
        return Estimate(grams, f"Hadlock 1985 ({', '.join(input_names)})", centile)
    if "HC" in inputs_mm and "AC" in inputs_mm and 22 <= (weeks or estimated_age.value / 7) <= 40:
        grams = intergrowth.estimate_weight_2017(inputs_mm["HC"], inputs_mm["AC"])
        if weeks and is_intergrowth:
            centile = Centile(intergrowth.compute_weight_z_score_2017(grams, weeks), "INTERGROWTH-21st 2017")
        return Estimate(grams, "INTERGROWTH-21st 2017 (HC, AC)", centile)
    return None


def _select_inputs(mm: Mapping[str, float]) -> dict[str, float]:
    """Return the sizes that lie in their valid range, with BPD converted to outer to inner."""
    valid_mm = {name: mm[name] for name, (low, high) in _VALID_RANGES_MM.items() if low <= mm.get(name, 0) <= high}
    return {name: hadlock.to_outer_to_inner(size) if name == "BPD" else size for name, size in valid_mm.items()}
