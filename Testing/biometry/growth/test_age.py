import contextlib

import pytest
from hypothesis import given, settings, strategies

from sonoplane import InputError
from sonoplane.biometry.growth.age import format_age, parse_age


@pytest.mark.parametrize(
    "age", ["22w3d", "22+3", "157d", 157, " 22W 3D ", "22 + 3", "22w+3d", "22 weeks, 3 days", "22w3"]
)
def test_equivalent_notations_give_the_same_age(age):
    assert parse_age(age) == 157


@pytest.mark.parametrize(
    "age", ["20.3", "20,3", "22", "157", "20+7", "22w10d", "", "22d", "99w", 22, 22.5, float("nan")]
)
def test_an_ambiguous_or_invalid_age_is_rejected(age):
    with pytest.raises(InputError, match="gestational age"):
        parse_age(age)


def test_formatting_round_trips_and_never_gives_a_seventh_day():
    assert all(parse_age(format_age(days)) == days for days in range(28, 316))
    assert format_age(20.99 * 7) == "20w6d"


@settings(max_examples=3000, derandomize=True, deadline=None, database=None)
@given(strategies.text("01237wd+ .²", min_size=1, max_size=6))
def test_any_text_gives_a_valid_age_or_an_input_error(text):
    with contextlib.suppress(InputError):
        assert 28 <= parse_age(text) <= 315
