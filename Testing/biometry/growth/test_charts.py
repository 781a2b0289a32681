"""Published test values: the papers' examples and the tables of independent implementations."""

import copy
import math
import pickle

import numpy as np
import pytest

from sonoplane import InputError
from sonoplane.biometry.growth import hadlock, intergrowth, who
from sonoplane.biometry.growth.charts import CHARTS, Centile, format_centile, get_chart
from sonoplane.biometry.growth.estimates import estimate_age, estimate_weight

INTERGROWTH, WHO = CHARTS["intergrowth"], CHARTS["who"]
HADLOCK_CM = {"BPD": 7.5, "HC": 28, "AC": 26, "FL": 5.6}


def compute_median_sizes(weeks, *names):
    return {name: intergrowth.compute_median_mm(name, weeks) for name in names}


@pytest.mark.parametrize(
    ("name", "at_14", "at_24", "at_40"),
    [
        ("HC", (97.88, 5.58), (219.07, 8.30), (333.95, 12.92)),
        ("BPD", (29.61, 1.74), (61.39, 2.65), (94.92, 3.92)),
        ("OFD", (33.76, 1.94), (77.30, 3.24), (115.77, 6.20)),
        ("AC", (80.61, 4.13), (191.16, 9.48), (349.80, 22.42)),
        ("FL", (13.11, 1.52), (41.89, 1.93), (72.13, 3.21)),
        ("TCD", (13.00, 0.61), (26.22, 1.16), (60.91, 3.67)),
    ],
)
def test_intergrowth_means_and_deviations(name, at_14, at_24, at_40):
    for weeks, (mean, deviation) in ((14, at_14), (24, at_24), (40, at_40)):
        assert intergrowth.compute_size(name, 0, weeks) == pytest.approx(mean, abs=0.006)
        assert intergrowth.compute_size(name, 1, weeks) - mean == pytest.approx(deviation, abs=0.011)


def test_the_cisterna_magna_is_log_normal():
    assert intergrowth.compute_median_mm("CM", 24) == pytest.approx(5.37, abs=0.005)
    low, high = (intergrowth.compute_size("CM", z, 24) for z in (-2, 2))
    assert math.sqrt(low * high) == pytest.approx(5.37, abs=0.005)


@pytest.mark.parametrize("chart", [INTERGROWTH, WHO])
def test_z_scores_and_sizes_are_inverses(chart):
    rng = np.random.default_rng(0)
    for name, ages in chart.range_weeks.items():
        for weeks, z in zip(rng.uniform(*ages, 10), rng.uniform(-1.9, 1.9, 10), strict=True):
            assert chart.compute_z_score(name, chart.compute_size(name, z, weeks), weeks) == pytest.approx(z)
        assert (np.diff(chart.compute_curves(name)[1], axis=0) > 0).all()


def test_intergrowth_age_and_weight():
    assert 7 * intergrowth.estimate_age_weeks(250) == pytest.approx(189.80, abs=0.005)
    assert 7 * intergrowth.estimate_age_weeks(250, 55) == pytest.approx(200.52, abs=0.005)
    assert intergrowth.estimate_weight_2017(290, 260) == pytest.approx(1498.6, abs=0.05)
    for z, grams_2017, grams_2020 in ((-1.881, 1106, 1175), (0, 1396, 1435), (1.881, 1783, 1760)):
        assert intergrowth.compute_weight_z_score_2017(grams_2017, 30) == pytest.approx(z, abs=0.01)
        assert intergrowth.compute_weight_z_score_2020(grams_2020, 30) == pytest.approx(z, abs=0.01)


@pytest.mark.parametrize(
    ("formulas", "inputs", "expected"),
    [
        (hadlock.AGE_WEEKS_FORMULAS, "BPD", 30.08),
        (hadlock.AGE_WEEKS_FORMULAS, "HC", 30.67),
        (hadlock.AGE_WEEKS_FORMULAS, "AC", 30.15),
        (hadlock.AGE_WEEKS_FORMULAS, "FL", 29.46),
        (hadlock.AGE_WEEKS_FORMULAS, "BPD HC AC FL", 29.65),
        (hadlock.WEIGHT_GRAMS_FORMULAS, "AC FL", 1513.4),
        (hadlock.WEIGHT_GRAMS_FORMULAS, "BPD AC FL", 1492.9),
        (hadlock.WEIGHT_GRAMS_FORMULAS, "HC AC FL", 1494.7),
    ],
)
def test_hadlock_takes_millimetres(formulas, inputs, expected):
    value, input_names = hadlock.apply_preferred_formula(
        formulas, {name: 10 * HADLOCK_CM[name] for name in inputs.split()}
    )
    assert value == pytest.approx(expected, rel=2e-4)
    assert input_names == tuple(inputs.split())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("HC", (267.91, 280.93, 294.72)),
        ("BPD", (72.00, 76.54, 81.00)),
        ("AC", (242.88, 259.78, 276.99)),
        ("FL", (53.43, 56.45, 59.54)),
        ("EFW", (1313.0, 1523.4, 1752.7)),
    ],
)
def test_who_quantiles(name, expected):
    assert who.compute_quantiles(name, 30)[1:4] == pytest.approx(expected, rel=1e-4)


def test_who_reads_bpd_outer_to_inner_and_gives_no_centile_beyond_its_quantiles():
    outer_to_outer = 0.555934 + 1.027318 * 76.54
    assert WHO.compute_centile("BPD", outer_to_outer, 210).to_dict()["centile"] == pytest.approx(50, abs=0.2)
    assert WHO.compute_centile("HC", 200, 210).to_dict() == {"centile": None, "beyond": "below 2.5", "chart": "WHO"}


@pytest.mark.parametrize("chart", [INTERGROWTH, WHO])
def test_no_centile_outside_a_chart(chart):
    assert [chart.compute_centile("HC", 200, days) is not None for days in (97, 98, 280, 281)] == [
        False,
        True,
        True,
        False,
    ]
    assert chart.compute_centile("Vp", 6, 150) is None
    assert chart.compute_centile("FTD", 16, 150) is None


@pytest.mark.parametrize("names", ["HC", "HC FL", "FL", "AC", "BPD", "HC BPD AC FL"])
def test_median_sizes_give_approximately_their_age(names):
    for weeks in range(16, 37, 2):
        assert estimate_age(compute_median_sizes(weeks, *names.split())).value / 7 == pytest.approx(weeks, rel=0.07)


def test_each_age_formula_applies_only_in_its_range():
    assert estimate_age(compute_median_sizes(20, "HC")).formula.startswith("INTERGROWTH")
    assert estimate_age(compute_median_sizes(32, "HC")).formula.startswith("Hadlock")
    assert [estimate_age({"HC": mm}) for mm in (28, 75, 385, 2800)] == [None] * 4


def test_a_weight_has_a_centile_only_at_a_given_age_and_on_a_matching_chart():
    sizes = compute_median_sizes(30, "HC", "AC", "FL")
    assert estimate_weight(sizes, None, INTERGROWTH).centile is None
    estimate = estimate_weight(sizes, 210, INTERGROWTH)
    assert (estimate.centile.chart, estimate.centile.z) == ("INTERGROWTH-21st 2020", pytest.approx(0, abs=0.2))
    assert estimate_weight(sizes, 210, WHO).centile.chart == "WHO"
    assert (
        estimate_weight(compute_median_sizes(30, "HC", "AC"), 210, INTERGROWTH).centile.chart == "INTERGROWTH-21st 2017"
    )
    assert estimate_weight(compute_median_sizes(30, "HC", "AC"), 210, WHO).centile is None
    assert estimate_weight(compute_median_sizes(30, "AC", "FL"), 210, INTERGROWTH).centile is None
    assert estimate_weight(compute_median_sizes(18, "HC", "AC"), 126, INTERGROWTH) is None
    assert estimate_weight(compute_median_sizes(30, "HC", "FL"), 210, INTERGROWTH) is None


@pytest.mark.parametrize("chart", CHARTS.values(), ids=CHARTS)
@pytest.mark.parametrize("names", ["HC AC FL", "HC AC"])
def test_a_copied_chart_gives_the_same_weight(chart, names):
    sizes = compute_median_sizes(30, *names.split())
    for chart_copy in (pickle.loads(pickle.dumps(chart)), copy.deepcopy(chart)):
        assert chart_copy is not chart
        assert {chart_copy} == {chart}
        assert estimate_weight(sizes, 210, chart_copy) == estimate_weight(sizes, 210, chart)


def test_charts_are_looked_up_by_name():
    assert [get_chart(name).name for name in CHARTS] == ["intergrowth", "who"]
    assert INTERGROWTH != WHO
    with pytest.raises(InputError, match="chart 'hadlock': expected one of intergrowth, who"):
        get_chart("hadlock")


@pytest.mark.parametrize(
    ("z", "expected"),
    [(0, "50"), (-3, "below 1"), (3, "above 99"), (-math.inf, "below 2.5"), (math.inf, "above 97.5")],
)
def test_an_extreme_centile_is_formatted_as_a_limit(z, expected):
    assert format_centile(Centile(z, "WHO")) == expected
