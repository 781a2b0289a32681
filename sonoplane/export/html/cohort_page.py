"""The page of a cohort: one card per input, grouped by status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from sonoplane.export.html.rendering import write_page

GROUP_TITLES = {
    "review": "To check",
    "not-found": "Nothing found",
    "error": "Could not be processed",
    "ok": "No doubts",
}


@dataclass(frozen=True)
class CohortCard:
    """The summary of an input.

    Attributes:
        title: The input's name.
        status: A key of `GROUP_TITLES`.
        reasons: The messages to display.
        lengths_mm: By measurement name.
        review_decision: The user's decision, such as `accepted`. Empty if the input is unreviewed.
        report_path: The link's target, relative to the page.
        thumbnail_path: Relative to the page.
    """

    title: str
    status: str
    reasons: Sequence[str]
    lengths_mm: Mapping[str, float]
    review_decision: str
    report_path: PurePath | None
    thumbnail_path: PurePath | None


def write_cohort_page(path: Path, cards: Sequence[CohortCard], table_file_name: str, pending_count: int = 0) -> None:
    """Write the page, with its groups in the order of `GROUP_TITLES`.

    Args:
        path: The HTML file.
        cards: The finished inputs.
        table_file_name: The CSV table that the page links to.
        pending_count: The number of unfinished inputs.
    """
    groups = {status: [card for card in cards if card.status == status] for status in GROUP_TITLES}
    write_page(
        path,
        "cohort.html",
        title="SonoPlane batch",
        groups={status: group for status, group in groups.items() if group},
        group_titles=GROUP_TITLES,
        input_count=len(cards),
        pending_count=pending_count,
        table_file_name=table_file_name,
    )
