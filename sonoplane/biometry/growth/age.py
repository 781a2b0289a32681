"""Parsing and formatting of gestational ages."""

import re
from numbers import Real

from sonoplane.core.errors import InputError

AGE_RANGE_DAYS = (28, 315)  # 4 to 45 weeks
_WEEK_UNIT, _DAY_UNIT = r"(?:w|wks?|weeks?)", r"(?:d|days?)"
_AGE_PATTERNS = [
    rf"(?P<weeks>\d{{1,2}}) ?(?:{_WEEK_UNIT}(?: ?[+,])?|\+) ?(?P<days>[0-6]) ?(?:{_DAY_UNIT}|/7)?",
    rf"(?P<weeks>\d{{1,2}}) ?{_WEEK_UNIT}",
    rf"(?P<days>\d{{1,3}}) ?{_DAY_UNIT}",
]


def parse_age(age: str | float) -> int:
    """Convert a gestational age to days.

    Args:
        age: Text such as `22w3d`, `22+3`, `22w` or `157d`, or a number of days. A number up to 45 is rejected,
            because it could also be a number of weeks.

    Raises:
        InputError: If `age` is ambiguous or outside `AGE_RANGE_DAYS`.
    """
    min_days, max_days = AGE_RANGE_DAYS
    if isinstance(age, Real):
        if not 45 < age <= max_days or age % 1:
            raise InputError(f"gestational age {age!r}: expected whole days from 46 to 315, or text such as '22w3d'")
        return int(age)
    text = " ".join(str(age).lower().split())
    match = next(filter(None, (re.fullmatch(pattern, text) for pattern in _AGE_PATTERNS)), None)
    if match is None:
        raise InputError(f"gestational age {age!r}: expected the format 22w3d, 22+3 or 157d")
    days = 7 * int(match.groupdict().get("weeks", 0)) + int(match.groupdict().get("days", 0))
    if not min_days <= days <= max_days:
        raise InputError(f"gestational age {age!r}: expected 4 to 45 weeks")
    return days


def format_age(days: float) -> str:
    """Format an age as completed weeks and days, such as `22w3d`."""
    weeks, remaining_days = divmod(int(days), 7)
    return f"{weeks}w{remaining_days}d"
