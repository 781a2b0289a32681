"""The edit operations that apply to any result. Each returns a new result."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from sonoplane.results.base import Result

ResultType = TypeVar("ResultType", bound=Result)


def set_growth_reference(result: ResultType, ga_days: int | None, chart_name: str) -> ResultType:
    """Set the gestational age and the chart that the centiles refer to."""
    return replace(result, biometry=replace(result.biometry, ga_days=ga_days, chart_name=chart_name))


def add_models(result: ResultType, models: Iterable[dict[str, str]]) -> ResultType:
    """Append the descriptions of the model sets that `result` does not list yet."""
    return replace(result, models=[*result.models, *(model for model in models if model not in result.models)])
