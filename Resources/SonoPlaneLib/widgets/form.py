"""A module's widgets, with the signal connections and the error handling that all sections of its panel use."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer

from sonoplane.core.errors import InputError
from sonoplane.workers.worker import WorkerError

UI_DIRECTORY = Path(__file__).parent / "UI"
SHARED_FORM_NAMES = ("Source", "Run", "Result", "Review")


class Form:
    """The module's .ui file, with each shared form inserted into its `<name>Slot` widget.

    Attributes:
        widget: The root widget.
        ui: Every child widget, by object name.
        errorMessage: The error of the last action or task. It is displayed as plain text, since it may contain a file
            name that Qt would read as markup.
        isUpdating: Whether the panel is writing to its widgets, during which their signals are ignored.
    """

    def __init__(self, uiPath: str, onActionFinished: Callable[[], None]) -> None:
        self.widget = slicer.util.loadUI(uiPath)
        slots = slicer.util.childWidgetVariables(self.widget)
        for name in SHARED_FORM_NAMES:
            sharedWidget = slicer.util.loadUI(str(UI_DIRECTORY / f"{name}.ui"))
            getattr(slots, f"{name.lower()}Slot").layout().addWidget(sharedWidget)
        self.ui = slicer.util.childWidgetVariables(self.widget)
        self.errorMessage = ""
        self.isUpdating = False
        self._onActionFinished = onActionFinished

    def connectSignal(self, widget: Any, signal: str, action: Callable[[], Any]) -> None:
        """Pass `action` to `runAction` whenever the user causes `widget` to emit `signal`."""
        widget.connect(signal, lambda: None if self.isUpdating else self.runAction(action))

    def connectClick(self, button: Any, action: Callable[[], Any]) -> None:
        """Pass `action` to `runAction` whenever `button` is clicked."""
        self.connectSignal(button, "clicked()", action)

    def runAction(self, action: Callable[[], Any]) -> None:
        """Call `action`, and store an input, worker or file error in `errorMessage` instead of raising it."""
        self.errorMessage = ""
        try:
            action()
        except (InputError, WorkerError, OSError) as error:
            self.errorMessage = str(error)
        self._onActionFinished()

    def promptForDirectory(self, title: str) -> str:
        """Return the directory that the user selects, or an empty string if the dialog is cancelled."""
        return qt.QFileDialog.getExistingDirectory(self.widget, title)

    @contextmanager
    def ignoreSignals(self) -> Iterator[None]:
        """Set `isUpdating` within the context."""
        self.isUpdating = True
        try:
            yield
        finally:
            self.isUpdating = False


def setComboBoxItems(comboBox: Any, items: Iterable[tuple[str, Any]]) -> None:
    """Set the (text, data) items of `comboBox`. Its selection is preserved if they are unchanged."""
    items = list(items)
    if items != [(comboBox.itemText(index), comboBox.itemData(index)) for index in range(comboBox.count)]:
        comboBox.clear()
        for text, data in items:
            comboBox.addItem(text, data)
