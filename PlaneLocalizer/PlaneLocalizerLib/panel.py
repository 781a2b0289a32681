"""The Plane Localizer panel: locating planes, and correcting them by mask, landmarks, dragging or refinement."""

from functools import partial
from typing import Any

import numpy as np

from sonoplane.core.anatomy import DEFAULT_ANATOMY, Anatomy
from sonoplane.core.anatomy_loading import list_anatomies, load_anatomy
from sonoplane.core.geometry import Plane
from sonoplane.core.search import SearchTrace
from sonoplane.interactive import tasks as workerTasks
from sonoplane.results.volume import VolumeResult
from sonoplane.results.volume_edits import exclude_key, set_plane
from SonoPlaneLib import logic, settings
from SonoPlaneLib.scene import node_reader, scans, segmentations
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.stored_names import ANATOMY_PARAMETER
from SonoPlaneLib.tasks import getTaskRunner
from SonoPlaneLib.widgets.form import setComboBoxItems
from SonoPlaneLib.widgets.panel import Panel


class PlaneLocalizerPanel(Panel):
    """The widgets of PlaneLocalizer.ui."""

    inputType = "volume"

    def __init__(self, uiPath: str, moduleLogic: Any) -> None:
        super().__init__(uiPath, moduleLogic)
        form, ui = self.form, self.ui
        # The user also sets the slider and the spacing boxes, so they are rewritten only when their source changes.
        self._sliderPlane: Plane | None = None
        self._spacingSource: tuple[Any, Any] | None = None
        self._spacingBoxes = [ui.spacingIBox, ui.spacingJBox, ui.spacingKBox]
        self._refreshAnatomies()
        form.connectSignal(ui.anatomyBox, "activated(int)", self._storeAnatomy)
        form.connectSignal(ui.landmarkBox, "activated(int)", self.picker.stop)
        form.connectSignal(ui.planeBox, "activated(int)", lambda: getSliceViews().showPlane(self.planeName))
        form.connectSignal(ui.stepSlider, "valueChanged(int)", self._previewStep)
        form.connectClick(ui.spacingButton, self._applySpacing)
        form.connectClick(
            ui.alignedBox, lambda: self.case.nodes.setAligned(ui.alignedBox.checked) if self.case else None
        )
        form.connectClick(ui.editMaskButton, self._openSegmentEditor)
        form.connectClick(ui.recomputeButton, lambda: logic.startRecompute(self.case) if self.case else None)
        form.connectClick(ui.placeButton, self._pickLandmark)
        form.connectClick(ui.deleteLandmarkButton, self._deleteLandmark)
        form.connectClick(ui.moveButton, self._togglePlaneHandles)
        form.connectClick(ui.fromViewButton, self._copyPlaneFromView)
        form.connectClick(ui.refineButton, self._refinePlane)
        form.connectClick(ui.keepButton, self._applyStep)

    @property
    def anatomyName(self) -> str:
        return self.ui.anatomyBox.currentData

    @property
    def planeName(self) -> str:
        return self.ui.planeBox.currentData

    @property
    def landmarkName(self) -> str:
        return self.ui.landmarkBox.currentData

    @property
    def result(self) -> VolumeResult | None:
        """The current result, if it is a volume's and is valid for that volume."""
        case = self.case
        return case.result if case and not case.volumeError and isinstance(case.result, VolumeResult) else None

    @property
    def anatomy(self) -> Anatomy:
        """The anatomy that corrections apply to: that of a detected result, otherwise the selected anatomy."""
        if self.result and self.result.is_found:
            return self.result.anatomy
        return load_anatomy(self.anatomyName, settings.getModelDirectory())

    @property
    def search(self) -> SearchTrace | None:
        return self.result.searches.get(self.planeName) if self.result else None

    def loadSample(self) -> None:
        """Start simulating a volume of the selected anatomy."""
        call = partial(workerTasks.simulate_volume, self.anatomyName)
        logic.startAddScan("Simulating a scan", call, "Simulated scan", self.selectVolume)

    def runPipeline(self) -> None:
        """Start locating the planes of the selected volume."""
        logic.startLocate(self.volumeNode, self.anatomyName, self.gaDays, self.chartName)

    def refreshModuleWidgets(self) -> None:
        """Update the anatomy, spacing, alignment and correction widgets."""
        self._refreshAnatomies()
        ui, result, case, anatomy = self.ui, self.result, self.case, self.anatomy
        ui.alignedBox.visible = bool(result and result.atlas_to_volume is not None)
        ui.alignedBox.checked = bool(case and case.nodes.isAligned)
        ui.correctContents.enabled = self.volumeNode is not None and not getTaskRunner().isBusy
        self._refreshLandmarkWidgets(anatomy)
        self._refreshPlaneWidgets(anatomy)
        self._refreshMaskWidgets(anatomy)
        self._refreshSpacingWidgets()
        self._refreshSearchWidgets()

    def _storeAnatomy(self) -> None:
        self.logic.getParameterNode().SetParameter(ANATOMY_PARAMETER, self.anatomyName)

    def _applySpacing(self) -> None:
        scans.setSpacing(self.volumeNode, [box.value for box in self._spacingBoxes])
        self.runPipeline()

    def _openSegmentEditor(self) -> None:
        case = self.ensureEditableCase(self.anatomy.name)
        segmentations.openEditor(logic.ensureSegmentation(case), case.volumeNode, self.anatomy.structures)

    def _pickLandmark(self) -> None:
        name, case = self.landmarkName, self.ensureEditableCase(self.anatomy.name)
        hint = f"Click the {name.replace('_', ' ')}. {self.anatomy.hints[name]}"
        self.pickPoints(1, hint, partial(self._placeLandmark, case, name))

    def _placeLandmark(self, case: Case, name: str, pointsRas: np.ndarray) -> None:
        """Apply the picked position, and start picking the next missing landmark."""
        landmarks = case.volumeResult.landmarks | {name: case.geometry.fromRas(pointsRas)[0]}
        case.applyEdit(node_reader.setLandmarks(case.geometry, landmarks))
        if missingNames := case.volumeResult.missing_landmarks:
            self.ui.landmarkBox.currentIndex = self.ui.landmarkBox.findData(missingNames[0])
            self._pickLandmark()

    def _deleteLandmark(self) -> None:
        if self.case and self.result:
            landmarks = exclude_key(self.result.landmarks, self.landmarkName)
            self.case.applyEdit(node_reader.setLandmarks(self.case.geometry, landmarks))

    def _togglePlaneHandles(self) -> None:
        getSliceViews().setMovablePlane(self.planeName if self.ui.moveButton.checked else None)

    def _copyPlaneFromView(self) -> None:
        name, plane = self.planeName, getSliceViews().getMainViewPlane(self.volumeNode)
        case = self.ensureEditableCase(self.anatomy.name)
        if (pose := case.volumeResult.atlas_to_volume) is not None:
            plane = plane.center_on(pose[:3, 3])
        case.applyEdit(set_plane(case.volumeResult, name, plane))
        getSliceViews().showPlane(name)

    def _refinePlane(self) -> None:
        name, planes = self.planeName, self.result.planes if self.result else {}
        startPlane = planes.get(name) or getSliceViews().getMainViewPlane(self.volumeNode)
        logic.startRefine(self.ensureEditableCase(self.anatomy.name), name, startPlane)
        getSliceViews().showPlane(name)

    def _previewStep(self) -> None:
        if self.search:
            getSliceViews().previewPlane(self.search.planes[self.ui.stepSlider.value])

    def _applyStep(self) -> None:
        if self.case and self.result and self.search:
            self.case.applyEdit(set_plane(self.result, self.planeName, self.search.planes[self.ui.stepSlider.value]))
            getSliceViews().showPlane(self.planeName)

    def _refreshAnatomies(self) -> None:
        """List the anatomies of the selected model directory, which may define more than the shipped ones."""
        box, names = self.ui.anatomyBox, list_anatomies(settings.getModelDirectory())
        setComboBoxItems(box, ((name.replace("-", " ").capitalize(), name) for name in names))
        storedName = self.logic.getParameterNode().GetParameter(ANATOMY_PARAMETER)
        candidateNames = storedName, self.result and self.result.anatomy.name, DEFAULT_ANATOMY
        box.currentIndex = box.findData(next(name for name in candidateNames if name in names))

    def _refreshLandmarkWidgets(self, anatomy: Anatomy) -> None:
        ui = self.ui
        setComboBoxItems(ui.landmarkBox, ((name.replace("_", " ").capitalize(), name) for name in anatomy.landmarks))
        ui.hintLabel.text = anatomy.hints[self.landmarkName]
        ui.deleteLandmarkButton.visible = self.landmarkName in anatomy.optional_landmarks
        ui.deleteLandmarkButton.enabled = bool(self.result and self.landmarkName in self.result.landmarks)

    def _refreshPlaneWidgets(self, anatomy: Anatomy) -> None:
        ui, views = self.ui, getSliceViews()
        setComboBoxItems(ui.planeBox, ((f"{name}, {title.lower()}", name) for name, title in anatomy.titles.items()))
        ui.planeBox.currentIndex = max(0, ui.planeBox.findData(views.selectedPlaneName or ""))
        ui.moveButton.enabled = bool(self.result and self.planeName in self.result.planes)
        if views.movablePlaneName not in (None, self.planeName):
            views.setMovablePlane(self.planeName)
        ui.moveButton.checked = views.movablePlaneName is not None

    def _refreshMaskWidgets(self, anatomy: Anatomy) -> None:
        ui, userNames = self.ui, self.case.nodes.userSegmentNames if self.case and self.result else []
        ui.maskRow.visible = bool(anatomy.structures)
        ui.recomputeButton.enabled = bool(self.result and self.result.mask)
        ui.maskLabel.visible = bool(userNames)
        ui.maskLabel.text = f"Measured: {', '.join(anatomy.structures)}. Not measured: {', '.join(userNames)}."

    def _refreshSpacingWidgets(self) -> None:
        volumeNode, result = self.volumeNode, self.result
        spacingMm = volumeNode and volumeNode.GetSpacing()
        isUncalibrated = result and result.is_found and not result.is_calibrated
        isEditable = bool(
            spacingMm and (isUncalibrated or np.allclose(spacingMm, 1) or scans.hasUserSpacing(volumeNode))
        )
        self.ui.spacingRow.visible = isEditable and volumeNode is not self.reviewSection.volumeNode
        self.ui.spacingRow.enabled = not getTaskRunner().isBusy
        if spacingMm and (volumeNode, spacingMm) != self._spacingSource:
            for box, value in zip(self._spacingBoxes, spacingMm, strict=True):
                box.value = value
        self._spacingSource = volumeNode, spacingMm

    def _refreshSearchWidgets(self) -> None:
        ui, search = self.ui, self.search
        ui.replayRow.visible = ui.stepLabel.visible = search is not None
        if search is None or self.result is None:
            return
        plane, lastIndex = self.result.planes[self.planeName], len(search.planes) - 1
        appliedIndex = _findStepIndex(search, plane)
        if self._sliderPlane is not plane or not getSliceViews().isPreviewing:
            ui.stepSlider.maximum = lastIndex
            ui.stepSlider.value = search.chosen_index if appliedIndex is None else appliedIndex
        self._sliderPlane, stepIndex = plane, ui.stepSlider.value
        ui.keepButton.enabled = stepIndex != appliedIndex
        ui.stepLabel.text = (
            f"Step {stepIndex}{', the start' if stepIndex == 0 else ''}. "
            f"ADT stopped the search at step {lastIndex} and chose step {search.chosen_index}."
        )


def _findStepIndex(search: SearchTrace, plane: Plane) -> int | None:
    """Return the index of a step with the normal and centre of `plane`, preferring the chosen step."""
    indices = [
        index
        for index, step in enumerate(search.planes)
        if np.allclose(step.to_frame()[:, 2:], plane.to_frame()[:, 2:])
    ]
    return search.chosen_index if search.chosen_index in indices else next(iter(indices), None)
