"""The Biometry panel: measurement, calibration and manual calipers."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from BiometryLib.chart import CHART_HEIGHT_PX, renderChartPixmap
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import transform_points
from sonoplane.core.image import Image
from sonoplane.core.views import ORGANS, QUANTITIES, VIEWS
from sonoplane.interactive import tasks as workerTasks
from sonoplane.interactive.handles import compute_endpoints_from_clicks
from sonoplane.quality.measurements import list_implausible_lengths
from sonoplane.results.image import ImageResult
from sonoplane.results.image_edits import apply_image_scale, compute_scale_from_ruler
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib import logic, packages
from SonoPlaneLib.scene import node_reader, scans, volumes
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.components import VOXEL_HALF_WIDTH, getComponentName
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.stored_names import SINGLE_FETUS_PARAMETER, TRUE_VALUE
from SonoPlaneLib.tasks import getTaskRunner
from SonoPlaneLib.widgets.form import setComboBoxItems
from SonoPlaneLib.widgets.panel import Panel

CIRCUMFERENCE_NAMES = {organ.circumference for organ in ORGANS.values()}
MAX_PLANE_DISTANCE_MM = 1.0  # of a clicked point from the plane of its measurement


class BiometryPanel(Panel):
    """The widgets of Biometry.ui."""

    inputType = "image"

    def __init__(self, uiPath: str, moduleLogic: Any) -> None:
        super().__init__(uiPath, moduleLogic)
        form, ui = self.form, self.ui
        self._cachedImage: Image | None = None
        self._cachedImageKey: tuple[Any, ...] = (None,)
        self._chartKey: tuple[Any, ...] = ()
        ui.resultExtras.layout().addWidget(ui.calipersBlock)
        ui.resultExtras.visible = True
        ui.chartLabel.setFixedHeight(CHART_HEIGHT_PX)
        ui.loadSeriesButton.visible = False
        setComboBoxItems(ui.viewBox, [("Automatic", ""), *((view.title, name) for name, view in VIEWS.items())])
        form.connectSignal(ui.frameBox, "valueChanged(int)", self._showFrame)
        form.connectClick(ui.pixelSpacingButton, lambda: self._applyScale(ui.pixelSpacingBox.value))
        form.connectClick(ui.calibrateButton, self.picker.stop)
        form.connectClick(ui.rulerButton, self._pickRuler)
        form.connectClick(ui.addButton, self._pickCaliper)
        form.connectClick(ui.deleteButton, self._deleteCaliper)
        form.connectClick(ui.singleFetusBox, self._storeSingleFetus)

    @property
    def requestedFrameIndex(self) -> int | None:
        """The frame that the user selected, or None for automatic selection."""
        return None if self.ui.frameBox.value < 0 else self.ui.frameBox.value

    @property
    def displayedFrameIndex(self) -> int:
        if self.requestedFrameIndex is not None:
            return self.requestedFrameIndex
        return self.case.result.frame if self.case and isinstance(self.case.result, ImageResult) else 0

    @property
    def volumeResult(self) -> VolumeResult | None:
        """The result of Plane Localizer, if the scan is a volume."""
        return self.case.result if self.case and isinstance(self.case.result, VolumeResult) else None

    @property
    def isSingleFetus(self) -> bool:
        """Whether all measured images are combined into an examination."""
        return bool(self.logic.getParameterNode().GetParameter(SINGLE_FETUS_PARAMETER))

    def listReportedCases(self) -> list[Case]:
        """Return the current case and, for a single fetus, the cases of the other measured images."""
        cases = super().listReportedCases()
        if not cases or self.volumeResult or not self.isSingleFetus:
            return cases
        return cases + [case for case in _listMeasuredImageCases() if case not in cases]

    def loadSample(self) -> None:
        """Start simulating an image of a fetal head."""
        logic.startAddScan("Simulating an image", workerTasks.simulate_image, "Simulated image", self.selectVolume)

    def runPipeline(self) -> None:
        """Start measuring the selected image."""
        view = self.ui.viewBox.currentData or None
        logic.startMeasure(
            self.volumeNode, ga=self.gaDays, frame=self.requestedFrameIndex, view=view, chart=self.chartName
        )

    def refreshModuleWidgets(self) -> None:
        """Update the view, scale, caliper and chart widgets."""
        ui, volumeResult, image = self.ui, self.volumeResult, self._getImage()
        ui.viewRow.visible = ui.applyButton.visible = volumeResult is None
        ui.frameBox.visible = bool(image and len(image.frames) > 1)
        ui.frameBox.maximum = len(image.frames) - 1 if image else 0
        ui.singleFetusBox.visible = not volumeResult and len(_listMeasuredImageCases()) > 1
        ui.singleFetusBox.checked = self.isSingleFetus
        self._refreshScaleWidgets(image)
        self._refreshCaliperWidgets(image)
        self._refreshChart()

    def _storeSingleFetus(self) -> None:
        value = TRUE_VALUE if self.ui.singleFetusBox.checked else ""
        self.logic.getParameterNode().SetParameter(SINGLE_FETUS_PARAMETER, value)

    def _showFrame(self) -> None:
        getSliceViews().showFrame(self.volumeNode, self.displayedFrameIndex)

    def _pickRuler(self) -> None:
        volumeNode, lengthMm = self.volumeNode, self.ui.rulerBox.value

        def applyRuler(pointsRas: np.ndarray) -> None:
            endpointsPx = transform_points(np.linalg.inv(volumes.getPixelToRas(volumeNode)), pointsRas)[:, :2]
            self._applyScale(compute_scale_from_ruler(scans.readImage(volumeNode), endpointsPx, lengthMm))

        self.pickPoints(2, f"Click two marks on the ruler that are {lengthMm:g} mm apart.", applyRuler)

    def _applyScale(self, mmPerPixel: float) -> None:
        image, case = scans.readImage(self.volumeNode).apply_scale(mmPerPixel), self.case
        if case is None or case.volumeError or not isinstance(case.result, ImageResult):
            scans.setScale(self.volumeNode, image)
        else:
            lengthsMm = apply_image_scale(case.result, image).biometry.mm
            if names := list_implausible_lengths(lengthsMm):
                raise InputError(
                    f"At {mmPerPixel:.4g} mm per pixel, {names[0]} would be {lengthsMm[names[0]]:.4g} mm, "
                    "which no fetus has."
                )
            case.setScale(image)
        getSliceViews().showCase(case, self.volumeNode)

    def _pickCaliper(self) -> None:
        name = self.ui.quantityBox.currentData
        if self.case and self.volumeResult:
            case = self.case
            case.checkVolume()
            getSliceViews().showPlane(self.volumeResult.anatomy.measurements[name])
        else:
            case = self.ensureEditableCase(None, self.displayedFrameIndex)
            getSliceViews().showCase(case, self.volumeNode)
        pointCount, hint = 2, f"Click both endpoints of {name}."
        if name in CIRCUMFERENCE_NAMES:
            pointCount, hint = (
                3,
                f"Click both endpoints of the long axis of {name}, then either endpoint of the short axis.",
            )
        self.pickPoints(pointCount, hint, partial(_placeCaliper, case, name))

    def _deleteCaliper(self) -> None:
        if self.case and (name := self.resultSection.table.selectedName):
            self.case.applyEdit(self.case.result.edited(name, None))

    def _refreshScaleWidgets(self, image: Image | None) -> None:
        ui = self.ui
        ui.scaleBlock.visible, ui.scaleBlock.enabled = image is not None, not getTaskRunner().isBusy
        if image:
            hasScale = any(region.mm_per_pixel for region in image.regions)
            ui.scaleLabel.text, ui.calibrateButton.visible = _formatScale(image), hasScale
            ui.rulerRow.visible = ui.pixelSpacingRow.visible = ui.calibrateButton.checked or not hasScale

    def _refreshCaliperWidgets(self, image: Image | None) -> None:
        ui, case, result, names = self.ui, self.case, self.volumeResult, list(QUANTITIES)
        if result:
            names = [name for name, planeName in result.anatomy.measurements.items() if planeName in result.planes]
        titles = [f"{name}, {QUANTITIES[name].title.lower()}" if name in QUANTITIES else name for name in names]
        setComboBoxItems(ui.quantityBox, zip(titles, names, strict=True))
        ui.addButton.enabled = bool((image or result) and names) and not getTaskRunner().isBusy
        ui.deleteButton.enabled = bool(case and self.resultSection.table.selectedName in case.result.measurements)

    def _refreshChart(self) -> None:
        """Chart the dragged measurement, or else the selected measurement, or else the first that the chart has."""
        biometry, label, nodes = self.resultSection.biometry, self.ui.chartLabel, self.case.nodes if self.case else None
        chartedNames = [name for name in biometry.mm if name in biometry.chart.range_weeks]
        draggedNames = (
            [getComponentName(role) for role, node in nodes.items() if node is nodes.draggedNode] if nodes else []
        )
        candidateNames = (*draggedNames, self.resultSection.table.selectedName, *chartedNames)
        name = next((name for name in candidateNames if name in chartedNames), None)
        label.visible = isVisible = name is not None and packages.isInstalled(packages.TEMPLATE_PACKAGE)
        if (
            isVisible
            and name
            and (key := (name, biometry.mm[name], biometry.ga_days, biometry.chart_name)) != self._chartKey
        ):
            label.setPixmap(renderChartPixmap(biometry, name))
            self._chartKey = key

    def _getImage(self) -> Image | None:
        """Return the selected scan if it is a 2D image or cine. It is cached until its node is modified."""
        volumeNode, case = self.volumeNode, self.case
        if self.volumeResult or volumeNode is None or volumeNode.GetImageData() is None:
            return None
        if self._cachedImageKey != _getImageKey(volumeNode):
            if self._cachedImageKey[0] is not volumeNode:
                self.ui.frameBox.value = -1
            self._cachedImage = None
            with suppress(InputError):  # Apply reports the error
                self._cachedImage = scans.readImage(volumeNode)
            self._cachedImageKey = _getImageKey(volumeNode)  # after reading, which may modify the node
        if case and not case.volumeError and isinstance(case.result, ImageResult):
            return case.result.image
        return self._cachedImage


def _getImageKey(volumeNode: Any) -> tuple[Any, ...]:
    return volumeNode, volumeNode.GetMTime(), volumeNode.GetImageData().GetMTime()


def _listMeasuredImageCases() -> list[Case]:
    registry = getCaseRegistry()
    cases = [
        case for case in registry.cases if case is registry.getCurrentCase(case.volumeNode) and not case.volumeError
    ]
    return [case for case in cases if isinstance(case.result, ImageResult) and case.result.measurements]


def _placeCaliper(case: Case, name: str, pointsRas: np.ndarray) -> None:
    """Apply the two clicks of a length or the three of a circumference, which must lie on its plane or frame."""
    geometry, result = case.geometry, case.result
    points = geometry.fromRas(pointsRas)
    if isinstance(result, VolumeResult):
        planeName = result.anatomy.measurements[name]
        plane = result.planes.get(planeName)
        if plane is None or np.abs(plane.compute_signed_distance(points)).max() > MAX_PLANE_DISTANCE_MM:
            raise InputError(f"{name} is measured on the {planeName} plane. Click in the view that displays it.")
    elif np.abs(transform_points(np.linalg.inv(geometry.resultToRas), pointsRas)[:, 2]).max() > VOXEL_HALF_WIDTH:
        raise InputError(f"This result is for frame {result.frame}. Click on that frame, or press Apply on another.")
    if len(points) == 3:  # in RAS, so that the axes are perpendicular in millimetres for any pixel aspect
        points = geometry.fromRas(compute_endpoints_from_clicks(geometry.toRas(points)))
    case.applyEdit(node_reader.setCaliper(geometry, name, points))


def _formatScale(image: Image) -> str:
    scales = dict.fromkeys(region.mm_per_pixel for region in image.regions if region.mm_per_pixel)
    if not scales:
        return "None that can be trusted. Enter a scale to get millimetres:"
    texts = (" \N{MULTIPLICATION SIGN} ".join(dict.fromkeys(f"{value:.4g}" for value in scale)) for scale in scales)
    return f"{' and '.join(texts)} mm per pixel ({image.scale_source})"
