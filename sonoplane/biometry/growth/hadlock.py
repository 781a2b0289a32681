"""Hadlock's formulas for age (1984) and weight (1985), for 14 to 40 weeks.

BPD is outer to inner. A formula is identified by its inputs, because the published numberings disagree.
"""

from collections.abc import Callable, Mapping

Formulas = dict[tuple[str, ...], Callable[..., float]]

# In order of preference. The inputs are in centimetres, as in the papers.
AGE_WEEKS_FORMULAS: Formulas = {
    ("BPD", "HC", "AC", "FL"): lambda bpd, hc, ac, fl: 10.85 + 0.060 * hc * fl + 0.6700 * bpd + 0.1680 * ac,
    ("HC",): lambda hc: 8.96 + 0.540 * hc + 0.0003 * hc**3,
    ("FL",): lambda fl: 10.35 + 2.460 * fl + 0.170 * fl**2,
    ("BPD",): lambda bpd: 9.54 + 1.482 * bpd + 0.1676 * bpd**2,
    ("AC",): lambda ac: 8.14 + 0.753 * ac + 0.0036 * ac**2,
}
WEIGHT_GRAMS_FORMULAS: Formulas = {
    ("HC", "AC", "FL"): lambda hc, ac, fl: 10 ** (1.326 - 0.00326 * ac * fl + 0.0107 * hc + 0.0438 * ac + 0.158 * fl),
    ("BPD", "AC", "FL"): lambda bpd, ac, fl: (
        10 ** (1.335 - 0.0034 * ac * fl + 0.0316 * bpd + 0.0457 * ac + 0.1623 * fl)
    ),
    ("AC", "FL"): lambda ac, fl: 10 ** (1.304 + 0.05281 * ac + 0.1938 * fl - 0.004 * ac * fl),
}


def apply_preferred_formula(formulas: Formulas, mm: Mapping[str, float]) -> tuple[float, tuple[str, ...]] | None:
    """Evaluate the first formula whose inputs are all in `mm`.

    Args:
        formulas: `AGE_WEEKS_FORMULAS` or `WEIGHT_GRAMS_FORMULAS`.
        mm: Sizes in millimetres by measurement name, with BPD outer to inner.

    Returns:
        The formula's value and the names of its inputs, or None if every formula lacks an input.
    """
    for input_names, formula in formulas.items():
        if all(name in mm for name in input_names):
            return formula(*(mm[name] / 10 for name in input_names)), input_names
    return None


def to_outer_to_inner(bpd_mm: float) -> float:
    """Convert an outer-to-outer BPD to outer to inner, by the regression of Wong 2018."""
    return (bpd_mm - 0.555934) / 1.027318
