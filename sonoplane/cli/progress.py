"""A progress bar on standard error."""

import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

LOG_INTERVAL_S = 10
Item = TypeVar("Item")


class ProgressBar:
    """A tqdm bar that is redrawn on a terminal. In a log it is one line per `LOG_INTERVAL_S`, and a last line."""

    def __init__(self) -> None:
        self._bar: tqdm | None = None

    def update_counts(self, finished_count: int, total_count: int) -> None:
        """Display the counts. Inputs that are finished at the first call do not affect the estimated time."""
        if self._bar is None:
            from tqdm import tqdm

            is_terminal = sys.stderr.isatty()
            self._bar = tqdm(
                total=total_count,
                initial=finished_count,
                unit="input",
                file=sys.stderr if is_terminal else _LineWriter(),
                mininterval=0 if is_terminal else LOG_INTERVAL_S,
                miniters=1,
            )
        self._bar.update(finished_count - self._bar.n)

    def close(self) -> None:
        """Display the last counts, and end the line."""
        if self._bar is not None:
            self._bar.close()


def track_progress(items: Sequence[Item]) -> Iterator[Item]:
    """Yield `items`, and display how many the caller has finished. An empty sequence displays nothing."""
    with closing(ProgressBar()) as progress_bar:
        for index, item in enumerate(items):
            progress_bar.update_counts(index, len(items))
            yield item
            progress_bar.update_counts(index + 1, len(items))


class _LineWriter(io.StringIO):
    """Forwards each redraw to standard error as a line, without tqdm's carriage returns."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)
