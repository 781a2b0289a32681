"""Markdown tables of results, and the significance test that they report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import ttest_rel
from tabulate import tabulate


def format_markdown_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Format `rows` with one column per key. Floats get two decimals, and None or a missing key an empty cell."""
    # Number parsing stays off, because it would round the p-values and other preformatted strings.
    formatted_rows = [
        {column: f"{value:.2f}" if isinstance(value, float) else value for column, value in row.items()} for row in rows
    ]
    return tabulate(formatted_rows, headers="keys", tablefmt="github", disable_numparse=True)


def format_paired_p_value(first: np.ndarray, second: np.ndarray) -> str:
    """Format the p-value of a two-sided paired t-test, or a dash if the differences are constant."""
    return f"{ttest_rel(first, second).pvalue:.1g}" if np.ptp(first - second) > 1e-9 else "-"
