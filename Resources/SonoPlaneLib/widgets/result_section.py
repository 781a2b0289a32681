"""The panel section that displays a result: its status, planes, measurements and growth estimates."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import qt

from sonoplane.biometry.growth.age import format_age
from sonoplane.biometry.growth.charts import format_centile
from sonoplane.biometry.measurement_set import Biometry
from sonoplane.core.views import VIEWS
from sonoplane.results.image import ImageResult
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib import logic
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.slice_views import MAIN_VIEW, getSliceViews
from SonoPlaneLib.widgets.form import Form, setComboBoxItems
from SonoPlaneLib.widgets.measurement_table import MeasurementTable

# The title, background colour and text colour for each status of a result, and for the two states without a result.
STATUS_STYLES = {
    "ok": ("OK", "#dcf2df", "#14501f"),
    "review": ("Needs review", "#fff0c8", "#5f4300"),
    "not-found": ("Not found", "#fde3df", "#7a1c10"),
    "invalid-volume": ("No result", "#fde3df", "#7a1c10"),
    "no-case": ("No result yet", "#e8eaed", "#3c4043"),
}


class ResultSection:
    """The widgets of Result.ui.

    Attributes:
        biometry: The measurements in the table.
        table: The table.
        planeButtons: The button that displays each plane, by its name.
    """

    def __init__(
        self, form: Form, getCase: Callable[[], Case | None], listReportedCases: Callable[[], list[Case]]
    ) -> None:
        self._form, self._ui = form, form.ui
        self._getCase, self._listReportedCases = getCase, listReportedCases
        self._status = ""
        self.biometry = Biometry()
        self.table = MeasurementTable(form.ui.table)
        self.planeButtons: dict[str, Any] = {}
        form.connectSignal(form.ui.caseBox, "activated(int)", self._selectCase)
        form.connectSignal(form.ui.table, "itemSelectionChanged()", self._showSelectedPlane)
        form.connectClick(form.ui.undoButton, lambda: case.undo() if (case := getCase()) else None)
        form.connectClick(form.ui.resetButton, lambda: case.reset() if (case := getCase()) else None)
        form.connectClick(form.ui.reportButton, self._saveReport)

    def refresh(self) -> None:
        """Update the widgets from the reported cases."""
        ui, case, reportedCases = self._ui, self._getCase(), self._listReportedCases()
        cases = self._listVolumeCases()
        setComboBoxItems(
            ui.caseBox, ((item.name + (", edited" if item.result.edits else ""), item.name) for item in cases)
        )
        ui.caseBox.currentIndex, ui.caseRow.visible = cases.index(case) if case else -1, len(cases) > 1
        result = None
        if reportedCases:
            result = reportedCases[0].result if len(reportedCases) == 1 else logic.buildExamination(reportedCases)
            self._showStatus(result.status, _listStatusDetails(reportedCases), result.reasons)
        else:
            reasons = [case.volumeError] if case and case.volumeError else []
            self._showStatus("invalid-volume" if case else "no-case", [], reasons)
        volumeResult = result if isinstance(result, VolumeResult) else None
        self.biometry = result.biometry if result and result.is_found else Biometry()
        self._showPlaneButtons(volumeResult)
        self.table.setValues(self.biometry, volumeResult.volumes_ml if volumeResult else {})
        self._showGrowthEstimates()
        ui.actionsRow.visible = bool(reportedCases)
        ui.undoButton.enabled = bool(case and case.history)
        ui.resetButton.enabled = bool(case and case.result.edits)

    def _listVolumeCases(self) -> list[Case]:
        case = self._getCase()
        return getCaseRegistry().listCases(case.volumeNode) if case else []

    def _selectCase(self) -> None:
        case = self._listVolumeCases()[self._ui.caseBox.currentIndex]
        getCaseRegistry().setCurrentCase(case)
        getSliceViews().showCase(case, case.volumeNode)

    def _showSelectedPlane(self) -> None:
        measurement = self.biometry.measurements.get(self.table.selectedName or "")
        if measurement and measurement.plane:
            getSliceViews().showPlane(measurement.plane)

    def _saveReport(self) -> None:
        if path := qt.QFileDialog.getSaveFileName(self._form.widget, "Save the report", "report.html", "HTML (*.html)"):
            logic.exportReport(Path(path), self._listReportedCases())

    def _showStatus(self, status: str, details: list[str], reasons: list[str]) -> None:
        label, (title, background, color) = self._ui.statusLabel, STATUS_STYLES[status]
        label.text = "\n".join([" · ".join([title, *details]), *(f"• {reason}" for reason in reasons)])
        if status != self._status:
            label.styleSheet = f"QLabel {{ background: {background}; color: {color}; border-radius: 3px; }}"
            self._status = status

    def _showPlaneButtons(self, result: VolumeResult | None) -> None:
        planes = result.planes if result else {}
        for name in result.anatomy.planes if result else ():
            if name not in self.planeButtons:
                self.planeButtons[name] = button = qt.QPushButton(name)
                button.checkable = True
                self._ui.planesRow.layout().addWidget(button)
                self._form.connectClick(button, partial(getSliceViews().showPlane, name))
        for name, button in self.planeButtons.items():
            button.visible, button.checked = name in planes, getSliceViews().planeNames.get(MAIN_VIEW) == name
            if result and name in planes:
                button.toolTip = f"Show the {result.anatomy.titles[name].lower()} plane in the Red view."
        self._ui.planesRow.visible = bool(planes)

    def _showGrowthEstimates(self) -> None:
        lines = []
        if age := self.biometry.estimated_age:
            lines.append(f"Age by size: {format_age(age.value)}, {age.formula}")
        if weight := self.biometry.weight:
            centile = f", centile {format_centile(weight.centile)}" if weight.centile else ""
            lines.append(f"Weight: {weight.value:.0f} g{centile}, {weight.formula}")
        self._ui.growthLabel.text, self._ui.growthLabel.visible = "\n".join(lines), bool(lines)


def _listStatusDetails(cases: list[Case]) -> list[str]:
    """Return the texts that follow the status title: the image count or the view and frame, and whether edited."""
    details, result = [], cases[0].result
    if len(cases) > 1:
        details.append(f"{len(cases)} images")
    elif isinstance(result, ImageResult):
        if view := VIEWS.get(result.view or ""):
            details.append(view.title)
        if result.is_found and len(result.image.frames) > 1:
            details.append(f"frame {result.frame}")
    if any(case.result.edits for case in cases):
        details.append("edited")
    return details
