"""The INTERGROWTH-21st standards. Lengths are in millimetres, weights in grams and ages in exact weeks."""

from math import exp, log

# Vp has a chart too. It is excluded because the training labels for Vp only approximate the standard caliper.
RANGE_WEEKS = dict.fromkeys(("HC", "BPD", "OFD", "AC", "FL", "TCD"), (14, 40)) | {"CM": (15, 36)}


def compute_median_mm(name: str, weeks: float) -> float:
    """Compute the 50th centile (Papageorghiou 2014; TCD: Rodriguez-Sibaja 2021; Vp and CM: Napolitano 2020)."""
    g, t = weeks, weeks / 10
    return {
        "HC": -28.2849 + 1.69267 * g**2 - 0.397485 * g**2 * log(g),
        "BPD": 5.60878 + 0.158369 * g**2 - 0.00256379 * g**3,
        "OFD": -12.4097 + 0.626342 * g**2 - 0.148075 * g**2 * log(g),
        "AC": -81.3243 + 11.6772 * g - 0.000561865 * g**3,
        "FL": -39.9616 + 4.32298 * g - 0.0380156 * g**2,
        "TCD": -13.10907 + 20.8941 * t**0.5 + 0.5035914 * t**3,
        "Vp": 4.389214 + 38.10015 / g + 0.0000020063 * g**3,
        "CM": exp(2.098095 - 239.0659 / g**2 - 0.0000001547 * g**3),
    }[name]


def _compute_standard_deviation(name: str, weeks: float) -> float:
    """Compute the SD in millimetres, or for CM the SD of its logarithm."""
    g, ln = weeks, log(weeks)
    return {
        "HC": 1.98735 + g**3 * (0.0136772 - 0.00726264 * ln + 0.000976253 * ln**2),
        "BPD": exp(0.101242 + g**3 * (0.00150557 - 0.000771535 * ln + 0.0000999638 * ln**2)),
        "OFD": exp(-0.880034 + g**2 * (0.0631165 - 0.0317136 * ln + 0.00408302 * ln**2)),
        "AC": -4.36302 + 0.121445 * g**2 + g**3 * (-0.0130256 + 0.00282143 * ln),
        "FL": exp(0.605843 - 42.0014 / g**2 + 0.00000917972 * g**3),
        "TCD": 0.4719837 + 0.0500382 * (g / 10) ** 3,
        "CM": 0.2297936 + 8.1872 / g**2,
    }[name]


def compute_z_score(name: str, mm: float, weeks: float) -> float:
    """Compute the z-score of a length."""
    median = compute_median_mm(name, weeks)
    return (log(mm / median) if name == "CM" else mm - median) / _compute_standard_deviation(name, weeks)


def compute_size(name: str, z: float, weeks: float) -> float:
    """Compute the length in millimetres that has the z-score `z`."""
    median, offset = compute_median_mm(name, weeks), z * _compute_standard_deviation(name, weeks)
    return median * exp(offset) if name == "CM" else median + offset


def estimate_age_weeks(hc: float, fl: float | None = None) -> float:
    """Estimate the age from HC and optionally FL, in millimetres (Papageorghiou 2016; valid for 14 to 26 weeks)."""
    if fl is None:
        return exp(0.05970 * log(hc) ** 2 + 0.000000006409 * hc**3 + 3.3258) / 7
    return exp(0.03243 * log(hc) ** 2 + 0.001644 * fl * log(hc) + 3.813) / 7


def estimate_weight_2017(hc: float, ac: float) -> float:
    """Estimate the weight in grams from HC and AC, in millimetres (Stirnemann 2017; valid for 22 to 40 weeks)."""
    ac_m, hc_m = ac / 1000, hc / 1000
    return exp(5.084820 - 54.06633 * ac_m**3 - 95.80076 * ac_m**3 * log(ac_m) + 3.136370 * hc_m)


def compute_weight_z_score_2017(grams: float, weeks: float) -> float:
    """Compute the z-score of a weight. Valid only for weights from `estimate_weight_2017`."""
    g = weeks
    power = -4.257629 - 2162.234 / g**2 + 0.0002301829 * g**3
    median = 4.956737 + 0.0005019687 * g**3 - 0.0001227065 * g**3 * log(g)
    variation = 0.0001 * (-6.997171 + 0.057559 * g**3 - 0.01493946 * g**3 * log(g))
    return _compute_lms_z_score(grams, power, median, variation)


def compute_weight_z_score_2020(grams: float, weeks: float) -> float:
    """Compute the z-score of a weight (Stirnemann 2020). Valid only for Hadlock (HC, AC, FL) at 18 to 40 weeks."""
    t = weeks / 10
    power = 9.43643 + (9.41579 - 83.54220 * log(t)) / t**2
    median = -2.42272 + 1.86478 * weeks**0.5 - 0.0000193299 * weeks**3
    variation = 0.0193557 + (0.0310716 - 0.0657587 * log(t)) / t**2
    return _compute_lms_z_score(grams, power, median, variation)


def _compute_lms_z_score(grams: float, power: float, median: float, variation: float) -> float:
    """Apply the LMS transform to the log weight; `variation` is the coefficient of variation."""
    return ((log(grams) / median) ** power - 1) / (power * variation)
