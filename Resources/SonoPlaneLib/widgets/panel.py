"""The base class of both panels: scan selection, gestational age, Apply, messages and the model directory."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import qt
import slicer

from sonoplane.biometry.growth.age import format_age, parse_age
from sonoplane.biometry.growth.charts import CHARTS
from sonoplane.core.errors import InputError
from sonoplane.core.model_directory import MANIFEST_FILE_NAME
from sonoplane.interactive import tasks as workerTasks
from sonoplane.results.edits import set_growth_reference
from SonoPlaneLib import logic, packages, settings
from SonoPlaneLib.events import ObserverGroup, createSingleShotTimer
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.point_picker import PointPicker
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.stored_names import SELECTED_VOLUME_REFERENCE
from SonoPlaneLib.tasks import getTaskRunner
from SonoPlaneLib.widgets.form import Form, setComboBoxItems
from SonoPlaneLib.widgets.result_section import ResultSection
from SonoPlaneLib.widgets.review_section import ReviewSection


class Panel:
    """Every change ends in `refresh`, which writes the current state to all widgets.

    Attributes:
        inputType: The type of the batch entries that a subclass reviews: `volume` or `image`.
    """

    inputType: str

    def __init__(self, uiPath: str, moduleLogic: Any) -> None:
        logic.initializeObservers()
        self.logic, self.form = moduleLogic, Form(uiPath, self.refresh)
        self.ui = self.form.ui
        self.ui.resultExtras.visible = False
        self.isActive = False
        self._ageVolumeNode: Any = None  # the volume and the result that the age field was last synchronized with
        self._ageResult: Any = None
        self._volumeObservers, self._sceneObservers = ObserverGroup(), ObserverGroup()
        # Deferred, since a node is selected and modified while it is still being loaded.
        self._refreshTimer = createSingleShotTimer(self.refresh)
        self.picker = PointPicker(self.refresh)
        self.resultSection = ResultSection(self.form, lambda: self.case, self.listReportedCases)
        self.reviewSection = ReviewSection(
            self.form, self.inputType, lambda: self.case, lambda: self.anatomyName, self.selectVolume
        )
        setComboBoxItems(self.ui.chartBox, ((chart.title, name) for name, chart in CHARTS.items()))
        self.ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        self._connectWidgets()
        getCaseRegistry().listeners.append(self._handleCaseChange)
        getTaskRunner().listeners.append(self._handleTaskChange)
        scene = slicer.mrmlScene
        self._sceneObservers.add(scene, scene.StartCloseEvent, lambda _: self.picker.stop())
        self._sceneObservers.add(scene, scene.EndBatchProcessEvent, lambda _: self._restoreSelection())

    @property
    def volumeNode(self) -> Any:
        return self.ui.volumeSelector.currentNode()

    @property
    def case(self) -> Case | None:
        return getCaseRegistry().getCurrentCase(self.volumeNode)

    @property
    def gaDays(self) -> int | None:
        """The entered gestational age. Raises `InputError` if it cannot be parsed."""
        return parse_age(self.ui.ageEdit.text) if self.ui.ageEdit.text.strip() else None

    @property
    def chartName(self) -> str:
        return self.ui.chartBox.currentData

    @property
    def anatomyName(self) -> str | None:
        """The selected anatomy, or None in a panel for 2D images."""
        return None

    def runPipeline(self) -> None:
        """Start the module's pipeline on the selected scan."""
        raise NotImplementedError

    def loadSample(self) -> None:
        """Start simulating a scan, and select it when it is ready."""
        raise NotImplementedError

    def refreshModuleWidgets(self) -> None:
        """Update the widgets that the module's .ui file defines."""
        raise NotImplementedError

    def listReportedCases(self) -> list[Case]:
        """Return the cases in the table and the report, starting with the current case."""
        return [self.case] if self.case and not self.case.volumeError else []

    def activate(self) -> None:
        """Select the scan that the views display, and start the worker in advance."""
        self.isActive = True
        if displayedCase := getSliceViews().case:
            self.selectVolume(displayedCase.volumeNode)
        self._restoreSelection()
        if not packages.listMissingRequirements():
            self.form.runAction(getTaskRunner().ensureWorker)

    def deactivate(self) -> None:
        """Stop refreshing and picking points."""
        self.isActive = False
        self.picker.stop()

    def dispose(self) -> None:
        """Finish any review, stop the worker and remove all observers."""
        self.deactivate()
        self._volumeObservers.removeAll()
        self._sceneObservers.removeAll()
        self.reviewSection.closeReview()
        getCaseRegistry().listeners.remove(self._handleCaseChange)
        getTaskRunner().listeners.remove(self._handleTaskChange)
        getTaskRunner().stopWorker()

    def selectVolume(self, volumeNode: Any) -> None:
        """Select `volumeNode`, and display it with its current case."""
        self.ui.volumeSelector.setCurrentNode(volumeNode)
        self._handleVolumeSelection()

    def pickPoints(self, pointCount: int, hint: str, onPicked: Callable[[np.ndarray], None]) -> None:
        """Start the `PointPicker` on the selected scan. An error in `onPicked` is displayed in the panel."""
        self.picker.start(
            self.volumeNode, pointCount, hint, lambda points: self.form.runAction(partial(onPicked, points))
        )

    def ensureEditableCase(self, anatomyName: str | None, frameIndex: int = 0) -> Case:
        """Call `logic.ensureEditableCase` for the selected scan. A new empty result gets the entered age."""
        setGrowth = partial(set_growth_reference, ga_days=self.gaDays, chart_name=self.chartName)
        previousResult = self.case and self.case.result
        case = logic.ensureEditableCase(self.volumeNode, anatomyName, frameIndex)
        if case.result is not previousResult:
            case.applyToHistory(setGrowth)
        return case

    def refresh(self) -> None:
        """Update all widgets, unless the panel is inactive or the scene is batch processing."""
        if self.form.isUpdating or not self.isActive or slicer.mrmlScene.IsBatchProcessing():
            return
        with self.form.ignoreSignals():
            self._refreshAge()
            self._refreshRunWidgets()
            self.resultSection.refresh()
            self.reviewSection.refresh()
            self.refreshModuleWidgets()

    def _connectWidgets(self) -> None:
        form, ui = self.form, self.ui
        form.connectSignal(ui.volumeSelector, "currentNodeChanged(vtkMRMLNode*)", self._handleVolumeSelection)
        form.connectSignal(ui.ageEdit, "editingFinished()", self._applyGrowthReference)
        form.connectSignal(ui.chartBox, "currentIndexChanged(int)", self._applyGrowthReference)
        form.connectClick(
            ui.loadButton, lambda: self._loadScan(qt.QFileDialog.getOpenFileName(form.widget, "Load a scan"))
        )
        form.connectClick(ui.loadSeriesButton, lambda: self._loadScan(form.promptForDirectory("Load a DICOM series")))
        form.connectClick(ui.sampleButton, self.loadSample)
        form.connectClick(ui.applyButton, self.runPipeline)
        form.connectClick(ui.cancelButton, getTaskRunner().cancelTasks)
        form.connectClick(ui.stopPickingButton, self.picker.stop)
        form.connectClick(ui.chooseModelsButton, self._selectModelDirectory)
        form.connectClick(ui.shippedModelsButton, lambda: settings.setModelDirectory(None))

    def _loadScan(self, path: str) -> None:
        if path:
            call = partial(workerTasks.load_scan, Path(path))
            logic.startAddScan("Reading the file", call, Path(path).name, self.selectVolume)

    def _handleVolumeSelection(self) -> None:
        if slicer.mrmlScene.IsBatchProcessing():
            return
        volumeNode = self.volumeNode
        self.picker.stop()
        self._volumeObservers.removeAll()
        if volumeNode:
            self._volumeObservers.add(volumeNode, "ModifiedEvent", lambda _: self._refreshTimer.start(0))
        self._refreshTimer.start(0)
        self.logic.getParameterNode().SetNodeReferenceID(SELECTED_VOLUME_REFERENCE, volumeNode and volumeNode.GetID())
        if self.isActive and not (self.case and self.case is getSliceViews().case):
            getSliceViews().showCase(self.case, volumeNode)

    def _applyGrowthReference(self) -> None:
        """Apply the entered age and chart. An invalid age clears the centiles, so none remains from a previous age."""
        case, gaDays, chartName = self.case, None, self.chartName
        try:
            gaDays = self.gaDays
        finally:
            if case and (gaDays, chartName) != (case.result.biometry.ga_days, case.result.biometry.chart_name):
                case.applyToHistory(partial(set_growth_reference, ga_days=gaDays, chart_name=chartName))

    def _selectModelDirectory(self) -> None:
        if directory := self.form.promptForDirectory("Select a model directory"):
            if not any(Path(directory).glob(f"*/{MANIFEST_FILE_NAME}")):
                raise InputError(
                    f"{directory}: not a model directory, since no subdirectory has a {MANIFEST_FILE_NAME}"
                )
            settings.setModelDirectory(directory)

    def _refreshAge(self) -> None:
        """Load the age of a new result, and clear it for another scan, to which it must never carry over."""
        ui, case = self.ui, self.case
        if self.volumeNode is not self._ageVolumeNode or (case and case.automaticResult is not self._ageResult):
            gaDays = case.result.biometry.ga_days if case else None
            ui.ageEdit.text = "" if gaDays is None else format_age(gaDays)
            if case:
                ui.chartBox.currentIndex = ui.chartBox.findData(case.result.biometry.chart_name)
        self._ageVolumeNode, self._ageResult = self.volumeNode, case and case.automaticResult

    def _refreshRunWidgets(self) -> None:
        ui, case, task = self.ui, self.case, getTaskRunner().foregroundTask
        ui.applyButton.enabled = self.volumeNode is not None and task is None
        ui.applyButton.toolTip = "" if self.volumeNode else "Load or select a scan first."
        ui.loadRow.enabled, ui.progressRow.visible = task is None, task is not None
        if task:
            completedCount, totalCount = getTaskRunner().progress or (0, 0)
            ui.progressLabel.text = task.title
            ui.progressBar.setRange(0, totalCount)
            ui.progressBar.value = completedCount
        ui.messageLabel.text = (
            (case and case.editError) or self.form.errorMessage or getCaseRegistry().restoreError or ""
        )
        ui.messageLabel.visible = bool(ui.messageLabel.text)
        ui.pickLabel.text, ui.pickRow.visible = self.picker.hint, bool(self.picker.hint)
        ui.modelsEdit.text = settings.getModelDirectory() or ""

    def _restoreSelection(self) -> None:
        if self.isActive:
            storedVolumeNode = self.logic.getParameterNode().GetNodeReference(SELECTED_VOLUME_REFERENCE)
            self.selectVolume(storedVolumeNode or self.volumeNode)
            self.refresh()

    def _handleCaseChange(self, _case: Case | None) -> None:
        self.refresh()

    def _handleTaskChange(self, error: Exception | None) -> None:
        if error and self.isActive:
            self.form.errorMessage = str(error)
        self.refresh()
