"""The panel section that steps through the entries of a batch and saves a review decision for each."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import slicer

from sonoplane.batch.entries import Entry
from sonoplane.batch.layout import is_batch
from sonoplane.batch.overview import write_overview
from sonoplane.core.errors import InputError
from sonoplane.interactive import review
from sonoplane.interactive.tasks import Scan
from sonoplane.interactive.training_commands import format_training_commands
from sonoplane.results.image import ImageResult
from sonoplane.results.schema import EditableResult
from SonoPlaneLib import logic, packages, settings
from SonoPlaneLib.scene import scans, volumes
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.scene.slice_views import getSliceViews
from SonoPlaneLib.tasks import Task, getTaskRunner
from SonoPlaneLib.widgets.form import Form


class ReviewSection:
    """The review widgets of Review.ui. The scene contains a single entry at a time.

    Attributes:
        entries: The review queue, which is empty if no review is open.
        entryIndex: The index of the current entry.
        volumeNode: The scan of the current entry, or None while it is loading or if loading failed.
    """

    def __init__(
        self,
        form: Form,
        inputType: str,
        getSelectedCase: Callable[[], Case | None],
        getAnatomyName: Callable[[], str | None],
        selectVolume: Callable[[Any], None],
    ) -> None:
        self._form, self._inputType = form, inputType
        self._getSelectedCase, self._getAnatomyName, self._selectVolume = getSelectedCase, getAnatomyName, selectVolume
        self.entries: list[Entry] = []
        self.entryIndex = 0
        self.volumeNode: Any = None
        self._outputDirectory: Path | None = None
        self._decision: str | None = None
        self._savedResult: EditableResult | None = None
        self._loadedIjkToRas: list[list[float]] = []
        ui = form.ui
        form.connectClick(ui.openReviewButton, lambda: self.openReview(form.promptForDirectory("Review a batch")))
        form.connectClick(ui.closeReviewButton, lambda: self.closeReview() if self._confirmDiscard() else None)
        form.connectClick(ui.previousButton, partial(self._stepEntry, -1))
        form.connectClick(ui.nextButton, partial(self._stepEntry, 1))
        form.connectClick(ui.acceptButton, partial(self._saveDecision, isAccepted=True))
        form.connectClick(ui.rejectButton, partial(self._saveDecision, isAccepted=False))

    @property
    def case(self) -> Case | None:
        return getCaseRegistry().getCurrentCase(self.volumeNode)

    def openReview(self, directoryName: str) -> None:
        """Review the output directory of a batch. A directory of scans is first run as a batch."""
        if not directoryName or not self._confirmDiscard():
            return
        directory = Path(directoryName)
        packages.ensureInstalled()
        if is_batch(directory):
            self._loadQueue(directory)
            return
        outputDirectory = review.get_output_directory(directory)

        def loadPartialQueue() -> None:
            if is_batch(outputDirectory):
                self._form.runAction(partial(self._loadQueue, outputDirectory))

        call = partial(review.screen_scans, directory, self._getAnatomyName(), settings.getModelDirectory())
        task = Task("Running the batch", call, lambda _: self._loadQueue(outputDirectory), onCancel=loadPartialQueue)
        getTaskRunner().submitTask(task)

    def openEntry(self, entryIndex: int) -> None:
        """Remove the current entry from the scene, without confirmation, and start loading another."""
        self._unloadEntry()
        self.entryIndex, self._decision = entryIndex, None
        entry = self.entries[entryIndex]
        call = partial(review.load_case, entry, settings.getModelDirectory())
        getTaskRunner().submitTask(Task("Opening the case", call, partial(self._showEntry, entry), "review"))
        self._decision = review.read_decision(entry)

    def closeReview(self) -> None:
        """Write the decisions to the batch's table and index page, and clear the queue."""
        self._writeOverview()
        self._outputDirectory, self.entries, self.volumeNode = None, [], None

    def refresh(self) -> None:
        """Update the widgets from the current entry."""
        ui, case = self._form.ui, self.case
        ui.reviewBox.visible = ui.closeReviewButton.enabled = bool(self.entries)
        ui.openReviewButton.enabled = ui.reviewBox.enabled = not getTaskRunner().isBusy
        if not self.entries:
            return
        entry, entryNumber = self.entries[self.entryIndex], self.entryIndex + 1
        state = "unsaved changes" if self._hasUnsavedEdits() else self._decision or "not decided"
        ui.reviewLabel.text = f"{entryNumber} of {len(self.entries)}: {entry.source} ({state})"
        ui.previousButton.enabled, ui.nextButton.enabled = entryNumber > 1, entryNumber < len(self.entries)
        ui.acceptButton.enabled = ui.rejectButton.enabled = case is not None and case is self._getSelectedCase()
        shortcut = ui.acceptButton.shortcut  # setting a button's text clears it
        ui.acceptButton.text = "Save correction" if case and case.result.edits else "Accept"
        ui.acceptButton.shortcut = shortcut
        commands = format_training_commands(
            entry.label_path.parent, self._getAnatomyName(), settings.getModelDirectory()
        )
        if ui.trainingEdit.plainText != commands:
            ui.trainingEdit.plainText = commands

    def _stepEntry(self, offset: int) -> None:
        if self._confirmDiscard():
            self.openEntry(self.entryIndex + offset)

    def _saveDecision(self, *, isAccepted: bool) -> None:
        case, entry = self.case, self.entries[self.entryIndex]
        if case is None:
            return
        case.checkVolume()
        case.syncMask()
        if isAccepted:  # an empty mask cannot be recomputed, but its case can be rejected
            logic.updateMeasurements(case)
        if entry.input_type == "volume" and volumes.getIjkToRas(case.volumeNode).tolist() != self._loadedIjkToRas:
            raise InputError("The volume's geometry was changed, so a label would not match its file. Reopen the case.")
        review.save_decision(entry, case.result, is_accepted=isAccepted)
        self._decision, self._savedResult = review.read_decision(entry), case.result
        reportPath = entry.label_path.with_suffix(".html")
        reportPath.unlink(missing_ok=True)
        if isAccepted and case.result.edits:
            logic.exportReport(reportPath, [case])
        if self.entryIndex + 1 < len(self.entries):
            self.openEntry(self.entryIndex + 1)
        else:
            self._writeOverview()

    def _loadQueue(self, outputDirectory: Path) -> None:
        entries = review.read_review_queue(outputDirectory, self._inputType)
        self._writeOverview()  # of the previous review
        self._outputDirectory, self.entries = outputDirectory, entries
        self.openEntry(0)

    def _showEntry(self, entry: Entry, loaded: tuple[Scan, EditableResult, EditableResult]) -> None:
        scan, automaticResult, savedResult = loaded
        scan = savedResult.image if isinstance(savedResult, ImageResult) else scan  # with the saved scale
        self.volumeNode = scans.addScan(scan, entry.path.name)
        self._loadedIjkToRas, self._savedResult = volumes.getIjkToRas(self.volumeNode).tolist(), savedResult
        case = getCaseRegistry().addResult(self.volumeNode, automaticResult)
        case.restart(automaticResult, savedResult)
        self._selectVolume(self.volumeNode)
        getSliceViews().showCase(case, self.volumeNode)

    def _listEntryCases(self) -> list[Case]:
        return getCaseRegistry().listCases(self.volumeNode)

    def _hasUnsavedEdits(self) -> bool:
        cases = self._listEntryCases()
        return any(case.result is not self._savedResult and (case.result.edits or case.history) for case in cases)

    def _confirmDiscard(self) -> bool:
        """Return whether the current entry has no unsaved edits, or the user agrees to discard them."""
        for case in self._listEntryCases():
            case.syncMask()
        question = "This case has corrections that are not saved. Discard them?"
        return not self._hasUnsavedEdits() or slicer.util.confirmOkCancelDisplay(question, "SonoPlane")

    def _unloadEntry(self) -> None:
        for case in self._listEntryCases():
            getCaseRegistry().removeCase(case)
        if self.volumeNode and self.volumeNode.GetScene():
            slicer.mrmlScene.RemoveNode(self.volumeNode)
        self.volumeNode = None

    def _writeOverview(self) -> None:
        if self._outputDirectory and is_batch(self._outputDirectory):
            write_overview(self._outputDirectory)
