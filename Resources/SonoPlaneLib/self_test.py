"""The base class of the modules' self-tests."""

from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest


class PhantomTest(ScriptedLoadableModuleTest):
    """Runs the shipped networks on a simulated scan, and compares the result with its ground truth."""

    def setUp(self) -> None:
        """Clear the scene."""
        slicer.mrmlScene.Clear()

    def runTest(self) -> None:
        """Run every test method, each in an empty scene."""
        for name in (name for name in dir(self) if name.startswith("test")):
            self.setUp()
            getattr(self, name)()
        self.delayDisplay("Test passed")

    def createPhantom(self) -> Any:
        """Return the `Phantom` of a fetal head that the test runs on."""
        from sonoplane.simulation.phantom import simulate_demo_phantom

        return simulate_demo_phantom("fetal-brain")
