"""Remeasures the planes of a case in the background after they have moved."""

from functools import cache, partial

from sonoplane.interactive import tasks as workerTasks
from sonoplane.results.volume import VolumeResult
from SonoPlaneLib import packages, settings
from SonoPlaneLib.scene import scans
from SonoPlaneLib.scene.case import Case
from SonoPlaneLib.scene.case_registry import getCaseRegistry
from SonoPlaneLib.tasks import Task, getTaskRunner


class RemeasurementScheduler:
    """Submits a task once for each result that has stale planes, so that a failed task is not retried in a loop."""

    def __init__(self) -> None:
        self._submissions: dict[Case, tuple[VolumeResult, Task]] = {}
        getCaseRegistry().listeners.append(self._handleCaseChange)

    def startRemeasurement(self, case: Case) -> Task | None:
        """Return the task that remeasures the case's result, or None if nothing can be remeasured."""
        result = case.result
        if not isinstance(result, VolumeResult) or not result.measurable_subjects or packages.listMissingRequirements():
            return None
        if (task := self._findTask(case)) and not task.isFinished:
            return task
        call = partial(
            workerTasks.remeasure_volume, scans.readVolume(case.volumeNode), result, settings.getModelDirectory()
        )
        onSuccess, key = partial(self._applyResult, case, result), ("remeasure", case)
        task = Task("Measuring the moved planes", call, onSuccess, key, case.volumeNode, isBackground=True)
        self._submissions[case] = result, task
        return getTaskRunner().submitTask(task)

    def _findTask(self, case: Case) -> Task | None:
        """Return the task that was submitted for the case's current result."""
        result, task = self._submissions.get(case, (None, None))
        return task if result is case.result else None

    def _applyResult(self, case: Case, submittedResult: VolumeResult, remeasuredResult: VolumeResult) -> None:
        if case not in getCaseRegistry():
            return
        case.syncMask()
        if case.result is submittedResult and not case.nodes.draggedNode:
            case.applyRemeasurement(remeasuredResult)
        else:
            self._submissions.pop(case, None)

    def _handleCaseChange(self, case: Case | None) -> None:
        for removedCase in self._submissions.keys() - getCaseRegistry().cases:
            del self._submissions[removedCase]
        if case and not case.nodes.draggedNode and not case.volumeError and not self._findTask(case):
            self.startRemeasurement(case)


@cache
def getRemeasurementScheduler() -> RemeasurementScheduler:
    """Return the application's `RemeasurementScheduler`, creating it on first use."""
    return RemeasurementScheduler()
