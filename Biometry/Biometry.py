"""The Slicer module that places calipers on a 2D image, a cine or a volume's planes."""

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


class Biometry(ScriptedLoadableModule):
    """The module's metadata."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        helpText = _(
            "Recognises a fetal ultrasound view and places its calipers. Load an image or a cine, or press Sample, and "
            "press Apply. Values, age, centiles and weight follow as you drag. An image with no scale gets no "
            "millimetres until you enter it. For research, not diagnosis."
        )
        registerModule(self, _("Biometry"), helpText, "SimulatedHead2D")


class BiometryLogic(ScriptedLoadableModuleLogic):
    """The scripting interface, which needs no GUI."""

    def measure(self, volumeNode: Any, mmPerPixel: Any = None, chart: str = "intergrowth", **options: Any) -> Any:
        """Run `sonoplane.measure`, add the nodes of its result to the scene, and return the result.

        Args:
            volumeNode: A 2D image or a cine.
            mmPerPixel: The pixel spacing, as a number or (column, row). By default, that of the file or the node.
            chart: The name of the growth chart.
            **options: Other arguments of `sonoplane.measure`, such as `view`, `ga` and `frame`.

        Raises:
            InputError: If `volumeNode` is a 3D volume, or an argument is invalid.
        """
        from SonoPlaneLib import logic
        from SonoPlaneLib.tasks import getTaskRunner

        observeScene()
        return getTaskRunner().waitForTask(logic.startMeasure(volumeNode, mmPerPixel, chart=chart, **options)).result


class BiometryWidget(PanelWidget):
    """The module's widget."""

    logicClass = BiometryLogic


class BiometryTest(PhantomTest):
    """The module's self-test."""

    def testMeasuresSimulatedHead(self) -> None:
        """Check that HC is within 5 % of the ground truth."""
        from sonoplane.interactive.tasks import simulate_image
        from SonoPlaneLib.scene.scans import addScan

        phantom = self.createPhantom()
        result = BiometryLogic().measure(addScan(simulate_image(phantom, "TT"), "Simulated"))
        expectedMm = phantom.ground_truth["measurements"]["HC"]["mm"]
        self.assertAlmostEqual(result.biometry.mm["HC"], expectedMm, delta=0.05 * expectedMm)
