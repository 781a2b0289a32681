"""The Slicer module that finds standard planes in a 3D scan."""

import sys
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModule, ScriptedLoadableModuleLogic

# A checkout has the engine and SonoPlaneLib in other directories. An installation has them beside this file.
_ROOT = Path(__file__).resolve().parents[1]
if (_ROOT / "sonoplane").is_dir():
    sys.path[:0] = [str(_ROOT), str(_ROOT / "Resources")]

from SonoPlaneLib.self_test import PhantomTest
from SonoPlaneLib.startup import observeScene, registerModule
from SonoPlaneLib.widgets.module_widget import PanelWidget


class PlaneLocalizer(ScriptedLoadableModule):
    """The module's metadata."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        helpText = _(
            "Finds the standard planes of a 3D ultrasound scan and measures them. Choose a scan, or press Sample, "
            "and press Apply. Drag a landmark, a plane or a caliper to correct the result; Refine lets the agent "
            "search again from a plane that you placed. After you edit a segmentation, Recompute derives the result "
            "from it. For research, not diagnosis. The uterus models are licensed CC BY-NC-SA 4.0 (non-commercial)."
        )
        registerModule(self, _("Plane Localizer"), helpText, "SimulatedHead3D")


class PlaneLocalizerLogic(ScriptedLoadableModuleLogic):
    """The scripting interface, which needs no GUI. Results are in the volume's LPS mm, without parent transforms."""

    def locate(
        self,
        volumeNode: Any,
        anatomy: str = "fetal-brain",
        ga: str | int | None = None,
        chart: str = "intergrowth",
        models: str | None = None,
    ) -> Any:
        """Run `sonoplane.locate` with these arguments, add the nodes of its result to the scene, and return the result.

        Raises:
            InputError: If `volumeNode` is a 2D image or is under a non-rigid transform, or an argument is invalid.
        """
        from SonoPlaneLib import logic
        from SonoPlaneLib.tasks import getTaskRunner

        observeScene()
        return getTaskRunner().waitForTask(logic.startLocate(volumeNode, anatomy, ga, chart, models)).result

    def refine(self, volumeNode: Any, plane: str, start: dict[str, Any], anatomy: str = "fetal-brain") -> Any:
        """Run the agent for `plane` from `start`, as `sonoplane.refine` does, and return the volume's whole result."""
        from sonoplane.core.label_parsing import parse_plane
        from SonoPlaneLib import logic
        from SonoPlaneLib.tasks import getTaskRunner

        observeScene()
        case = logic.ensureEditableCase(volumeNode, anatomy)
        getTaskRunner().waitForTask(logic.startRefine(case, plane, parse_plane(start, plane)))
        logic.updateMeasurements(case)
        return case.result

    def getSegmentationNode(self, volumeNode: Any) -> Any:
        """Return the vtkMRMLSegmentationNode of the volume's current result, or None if it has none."""
        from sonoplane.core.reasons import SEGMENTATION_SUBJECT
        from SonoPlaneLib.scene.case_registry import getCaseRegistry

        observeScene()
        case = getCaseRegistry().getCurrentCase(volumeNode)
        return case.nodes.get(SEGMENTATION_SUBJECT) if case else None

    def recompute(self, volumeNode: Any) -> Any:
        """Derive the landmarks, planes and measurements from the segmentation node, and return the result.

        Raises:
            InputError: If `volumeNode` has no result with a segmentation, or its mask is empty or degenerate.
        """
        from sonoplane.core.errors import InputError
        from SonoPlaneLib import logic
        from SonoPlaneLib.scene.case_registry import getCaseRegistry
        from SonoPlaneLib.tasks import getTaskRunner

        observeScene()
        case = getCaseRegistry().getCurrentCase(volumeNode)
        if case is None:
            raise InputError("volumeNode has no result yet. Call locate first.")
        getTaskRunner().waitForTask(logic.startRecompute(case))
        return case.result


class PlaneLocalizerWidget(PanelWidget):
    """The module's widget."""

    logicClass = PlaneLocalizerLogic


class PlaneLocalizerTest(PhantomTest):
    """The module's self-test."""

    def testLocatesPlanesOfSimulatedHead(self) -> None:
        """Check that every plane is within 15 degrees of the ground truth."""
        from sonoplane.core.label_parsing import parse_plane
        from sonoplane.core.plane_errors import compute_angle_deg
        from SonoPlaneLib.scene.scans import addScan

        phantom = self.createPhantom()
        planes = PlaneLocalizerLogic().locate(addScan(phantom.volume, "Simulated")).planes
        for name, fields in phantom.ground_truth["planes"].items():
            self.assertLess(compute_angle_deg(planes[name], parse_plane(fields, name)), 15, name)
