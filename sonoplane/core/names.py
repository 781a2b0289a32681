"""Comparison of user-supplied names of anatomies, landmarks, planes and measurements."""

import re


def normalize_name(name: str) -> str:
    """Return the comparison key of `name`: lower case, without whitespace, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name).lower()
