"""Module registration at application startup. The engine is not imported until it is needed."""

from functools import cache
from pathlib import Path
from typing import Any

import slicer

from SonoPlaneLib.scene.records import listRecordNodes

ACKNOWLEDGEMENT = "For research, not diagnosis. The methods follow Yang et al. 2021 and Zhou et al. 2023."


def registerModule(module: Any, title: str, helpText: str, sampleName: str) -> None:
    """Set the metadata of a scripted `module`, and register its simulated scan under Sample Data as `sampleName`."""
    parent = module.parent
    parent.title, parent.helpText, parent.acknowledgementText = title, helpText, ACKNOWLEDGEMENT
    parent.categories, parent.contributors = ["Ultrasound"], ["SonoPlane contributors"]
    parent.dependencies = ["Markups", "SampleData", "Segmentations"]
    thumbnailPath = str(Path(parent.path).parent / "Resources" / "Icons" / f"{module.moduleName}Sample.png")

    def simulateSample(_source: Any) -> None:
        slicer.util.selectModule(module.moduleName)
        slicer.util.getModuleWidget(module.moduleName).panel.loadSample()

    def registerSample() -> None:
        import SampleData

        observeScene()
        SampleData.SampleDataLogic.registerCustomSampleDataSource(
            category="SonoPlane",
            sampleName=sampleName,
            uris="",
            fileNames=sampleName,
            nodeNames=sampleName,
            thumbnailFileName=thumbnailPath,
            customDownloader=simulateSample,
        )

    slicer.app.connect("startupCompleted()", registerSample)


@cache
def observeScene() -> None:
    """Restore the cases of every loaded scene, so that they track edits whether or not a panel is open."""

    def restoreCases(*_: object) -> None:
        if listRecordNodes():
            from SonoPlaneLib.logic import restoreScene

            restoreScene()

    slicer.mrmlScene.AddObserver(slicer.mrmlScene.EndBatchProcessEvent, restoreCases)
    restoreCases()
