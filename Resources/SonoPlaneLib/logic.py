"""The operations of the modules, without a GUI. Each `start` function returns a submitted `Task`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonoplane.biometry.growth.charts import get_chart
from sonoplane.core.anatomy_loading import load_anatomy
from sonoplane.core.errors import InputError
from sonoplane.core.geometry import Plane
from sonoplane.core.reasons import SEGMENTATION_SUBJECT
from sonoplane.core.segmentation import Segmentation
from sonoplane.export.html.case_report import write_report
from sonoplane.interactive import tasks as workerTasks
from sonoplane.pipelines.image import measure
from sonoplane.pipelines.refinement import refine
from sonoplane.pipelines.volume import locate
from sonoplane.readers.volume import read_volume
from sonoplane.results.edits import set_growth_reference
from sonoplane.results.examination import Examination
from sonoplane.results.image import ImageResult
from sonoplane.results.image_edits import create_empty_image_result
from sonoplane.results.schema import EditableResult
from sonoplane.results.volume import VolumeResult
from sonoplane.results.volume_edits import create_empty_volume_result, set_mask
from sonoplane.results.volume_updates import merge_refined_plane
from SonoPlaneLib import packages, settings
from SonoPlaneLib.remeasurement import getRemeasurementScheduler
from SonoPlaneLib.scene import scans, volumes
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.control_point_lock import getControlPointLock
from SonoPlaneLib.scene.fingerprint import VolumeFingerprint
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.tasks import Task, getTaskRunner


def initializeObservers() -> None:
    """Create the singletons that respond to changes of a case. Call this before a case is added; it is idempotent."""
    getSliceViews()
    getControlPointLock()
    getRemeasurementScheduler()


def restoreScene() -> None:
    """Restore the cases of a loaded scene, and track the case that the main view displays."""
    initializeObservers()
    getCaseRegistry().restoreCases()
    getSliceViews().trackBackgroundCase()


def startAddScan(
    title: str, call: Callable[[], workerTasks.Scan], nodeName: str, onAdded: Callable[[Any], Any]
) -> Task:
    """Read or simulate a scan with `call` in the worker, add it to the scene, and pass its node to `onAdded`."""
    return getTaskRunner().submitTask(Task(title, call, lambda scan: onAdded(scans.addScan(scan, nodeName))))


def startLocate(volumeNode: Any, anatomy: str, ga: str | int | None, chart: str, models: str | None = None) -> Task:
    """Run `sonoplane.locate`, with the selected model directory by default. The task's value is the case."""
    call = partial(locate, scans.readVolume(volumeNode), anatomy, ga=ga, models=models or settings.getModelDirectory())
    return _startPipeline("Finding the planes", volumeNode, call, chart)


def startMeasure(volumeNode: Any, mmPerPixel: float | Sequence[float] | None = None, **options: Any) -> Task:
    """Run `sonoplane.measure` with `options`, which must include `chart`. The task's value is the case."""
    image = scans.readImage(volumeNode)
    image = image if mmPerPixel is None else image.apply_scale(mmPerPixel)
    options["models"] = options.get("models") or settings.getModelDirectory()
    return _startPipeline("Measuring", volumeNode, partial(measure, image, **options), options["chart"])


def startRefine(case: Case, planeName: str, startPlane: Plane) -> Task:
    """Run the agent from `startPlane`, in the volume's LPS, and apply its plane as an undoable edit."""
    case.checkVolume()
    packages.ensureInstalled()
    volume, anatomyName = scans.readVolume(case.volumeNode), case.volumeResult.anatomy.name
    call = partial(refine, volume, planeName, startPlane.to_dict(), anatomyName, models=settings.getModelDirectory())

    def applyResult(refinedResult: VolumeResult) -> None:
        if case in getCaseRegistry():
            case.applyEdit(merge_refined_plane(case.volumeResult, planeName, refinedResult))

    task = Task(f"Refining {planeName}", call, applyResult, ("refine", case), case.volumeNode)
    return getTaskRunner().submitTask(task)


def startRecompute(case: Case) -> Task:
    """Derive the landmarks, planes and measurements from the segmentation node, as an undoable edit."""
    case.checkVolume()
    case.syncMask()
    result, revision = case.result, case.revision
    if not isinstance(result, VolumeResult) or result.mask is None:
        raise InputError("This result has no segmentation to recompute from.")
    packages.ensureInstalled()

    def applyResult(recomputedResult: VolumeResult) -> None:
        if case not in getCaseRegistry():
            return
        case.syncMask()
        if case.revision != revision:
            raise InputError("The result was edited while it was being recomputed. Press Recompute again.")
        case.applyEdit(recomputedResult)
        case.nodes[SEGMENTATION_SUBJECT].CreateClosedSurfaceRepresentation()  # importing a labelmap discards it

    volume = scans.readVolume(case.volumeNode)
    call = partial(workerTasks.recompute_from_mask, volume, result, settings.getModelDirectory())
    task = Task("Recomputing from the segmentation", call, applyResult, ("recompute", case), case.volumeNode)
    return getTaskRunner().submitTask(task)


def ensureSegmentation(case: Case) -> Any:
    """Return the case's segmentation node. A case that has none gets a node with empty segments."""
    case.syncMask()
    result = case.volumeResult
    structures = result.anatomy.structures
    if not structures:
        raise InputError(f"This result's anatomy is {result.anatomy.name}, which has no structures to segment.")
    if result.mask is None:
        gridSize = case.volumeNode.GetImageData().GetDimensions()
        indexToLps = volumes.RAS_LPS @ volumes.getIjkToRas(case.volumeNode)
        emptyMask = Segmentation(np.zeros((1, 1, 1), np.uint8), (0, 0, 0), gridSize, indexToLps, structures)
        case.applyEdit(set_mask(result, emptyMask))
    return case.nodes[SEGMENTATION_SUBJECT]


def ensureEditableCase(volumeNode: Any, anatomy: str | None, frameIndex: int = 0) -> Case:
    """Return the volume's current case or, if that has nothing to edit, a case with an empty result.

    Args:
        volumeNode: The scan.
        anatomy: The name of the anatomy of an empty result, or None for a 2D image.
        frameIndex: The frame of an empty result for a 2D image.
    """
    initializeObservers()
    case = getCaseRegistry().getCurrentCase(volumeNode)
    if case and not case.volumeError:
        result = case.result
        resultAnatomy = result.anatomy.name if isinstance(result, VolumeResult) else None
        if result.is_found or (result.edits and resultAnatomy == anatomy):
            return case
    if anatomy:
        volume = read_volume(scans.readVolume(volumeNode))
        result = create_empty_volume_result(volume, load_anatomy(anatomy, settings.getModelDirectory()))
    else:
        result = create_empty_image_result(scans.readImage(volumeNode), frameIndex)
    case = getCaseRegistry().addResult(volumeNode, result)
    getSliceViews().trackCase(case)
    return case


def updateMeasurements(case: Case) -> None:
    """Block until an edited mask is recomputed and all moved planes are remeasured."""
    case.checkVolume()
    case.syncMask()
    if isinstance(case.result, VolumeResult) and case.result.has_stale_mask:
        getTaskRunner().waitForTask(startRecompute(case))
    if task := getRemeasurementScheduler().startRemeasurement(case):
        getTaskRunner().waitForTask(task)


def buildExamination(cases: Sequence[Case], *, useNodeNames: bool = True) -> Examination:
    """Combine the image results of `cases`, with the age and chart of the first.

    Args:
        cases: The cases of a single fetus.
        useNodeNames: Whether the reasons identify each image by its node's name instead of its position.
    """
    biometry = cases[0].result.biometry
    images = [
        replace(case.result, source=case.volumeNode.GetName() if useNodeNames else None)
        for case in cases
        if isinstance(case.result, ImageResult)
    ]
    return Examination.from_images(
        [set_growth_reference(image, biometry.ga_days, biometry.chart_name) for image in images]
    )


def exportReport(path: Path, cases: Sequence[Case]) -> None:
    """Write the HTML report of a volume, or of one or more images. It omits node names, which may identify patients."""
    if not packages.isInstalled(packages.TEMPLATE_PACKAGE):
        packages.ensureInstalled()
    for case in cases:
        updateMeasurements(case)
    result = cases[0].result if len(cases) == 1 else buildExamination(cases, useNodeNames=False)
    volume = read_volume(scans.readVolume(cases[0].volumeNode)) if isinstance(result, VolumeResult) else None
    write_report(path, result, volume, is_corrected=any(case.result.edits for case in cases))


def _startPipeline(title: str, volumeNode: Any, call: Callable[[], Any], chart: str) -> Task:
    chartName, fingerprint = get_chart(chart).name, VolumeFingerprint(volumeNode)
    packages.ensureInstalled()
    initializeObservers()

    def addResult(result: EditableResult) -> Case:
        if message := fingerprint.describeMismatch():
            raise InputError(message)
        case = getCaseRegistry().addResult(volumeNode, set_growth_reference(result, result.biometry.ga_days, chartName))
        getSliceViews().showCase(case, volumeNode)
        return case

    return getTaskRunner().submitTask(Task(title, call, addResult, ("pipeline", volumeNode), volumeNode))
