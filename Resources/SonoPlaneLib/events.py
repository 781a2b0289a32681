"""Helpers for VTK observers and deferred calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import qt
import slicer


class ObserverGroup:
    """VTK observers that are suppressed and removed together."""

    def __init__(self) -> None:
        self.isSuppressed = False
        self._tags: list[tuple[Any, int]] = []

    def add(self, source: Any, event: Any, handler: Callable[[Any], Any], *, skipInBatch: bool = False) -> None:
        """Call `handler(source)` on `event`. With `skipInBatch`, ignore events during scene batch processing."""

        def dispatchEvent(caller: Any, _event: Any) -> None:
            if not self.isSuppressed and not (skipInBatch and slicer.mrmlScene.IsBatchProcessing()):
                handler(caller)

        self._tags.append((source, source.AddObserver(event, dispatchEvent)))

    def removeFrom(self, source: Any) -> None:
        """Remove the observers of `source`."""
        for observed, tag in self._tags:
            if observed is source:
                source.RemoveObserver(tag)
        self._tags = [(observed, tag) for observed, tag in self._tags if observed is not source]

    def removeAll(self) -> None:
        """Remove every observer."""
        for source, tag in self._tags:
            source.RemoveObserver(tag)
        self._tags.clear()

    @contextmanager
    def suppressEvents(self) -> Iterator[None]:
        """Ignore all events within the context, which may be nested."""
        wasSuppressed, self.isSuppressed = self.isSuppressed, True
        try:
            yield
        finally:
            self.isSuppressed = wasSuppressed


def createSingleShotTimer(handler: Callable[[], Any]) -> Any:
    """Return a QTimer whose `start(0)` calls `handler` once, when control returns to the event loop."""
    timer = qt.QTimer()
    timer.setSingleShot(True)
    timer.connect("timeout()", handler)
    return timer
