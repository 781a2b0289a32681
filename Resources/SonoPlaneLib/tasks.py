"""Runs slow calls sequentially in a persistent worker process. Only the main thread accesses the scene."""

import logging
import shutil
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Any

import qt
import slicer

from sonoplane.core.errors import InputError
from sonoplane.interactive import tasks as workerTasks
from sonoplane.workers.worker import Worker, WorkerError

POLL_INTERVAL_MS = 10


@dataclass(eq=False)
class Task:
    """A call in the worker process, and its outcome.

    Attributes:
        title: The text beside the progress bar.
        call: A picklable function, which runs in the worker.
        onSuccess: Called in the main thread with the return value of `call`.
        key: A later task with an equal key supersedes this task. None never matches.
        volumeNode: The task is aborted if this node is deleted.
        isBackground: Whether the panel's buttons stay enabled while the task is pending.
        onCancel: Called if the user cancels the task.
        isFinished: Whether the task has completed, failed, or was aborted or superseded.
        value: The return value of `onSuccess`.
        error: The exception that `call` or `onSuccess` raised.
    """

    title: str
    call: Callable[[], Any]
    onSuccess: Callable[[Any], Any]
    key: Hashable = None
    volumeNode: Any = None
    isBackground: bool = False
    onCancel: Callable[[], Any] | None = None
    isFinished: bool = False
    value: Any = None
    error: Exception | None = None


class TaskRunner:
    """A task queue that a timer polls.

    Attributes:
        listeners: Called after each change of state, with the exception if a task failed.
        worker: The worker, or None before its first use and after it was stopped.
        progress: The running task's (completed, total) counts, if it reports them.
    """

    def __init__(self) -> None:
        self.listeners: list[Callable[[Exception | None], None]] = []
        self.worker: Worker | None = None
        self.progress: tuple[int, int] | None = None
        self._runningTask: Task | None = None
        self._queue: list[Task] = []
        self._timer = qt.QTimer()
        self._timer.interval = POLL_INTERVAL_MS
        self._timer.connect("timeout()", self._pollWorker)
        scene = slicer.mrmlScene
        scene.AddObserver(scene.StartCloseEvent, lambda *_: self._abortTasks(self.tasks))
        scene.AddObserver(scene.NodeRemovedEvent, self._handleNodeRemoval)

    @property
    def tasks(self) -> list[Task]:
        """The unfinished tasks, in order of execution."""
        return [task for task in (self._runningTask, *self._queue) if task and not task.isFinished]

    @property
    def foregroundTask(self) -> Task | None:
        """The first unfinished task that disables the panel's buttons."""
        return next((task for task in self.tasks if not task.isBackground), None)

    @property
    def isBusy(self) -> bool:
        return self.foregroundTask is not None

    def ensureWorker(self) -> Worker:
        """Return the worker, starting a process if there is none or it has exited.

        Raises:
            WorkerError: If `PythonSlicer` is not on the PATH.
        """
        if self.worker and not self.worker.is_alive and self._runningTask is None:
            self.stopWorker()
        if self.worker is None:
            executable = shutil.which("PythonSlicer")
            if executable is None:
                raise WorkerError("Slicer's PythonSlicer executable is not on the PATH.")
            self.worker = Worker(executable, slicer.app.temporaryPath, preload_module=workerTasks.__name__)
        return self.worker

    def submitTask(self, task: Task) -> Task:
        """Queue `task` and return it."""
        for previousTask in self.tasks:
            # A running task completes and its value is discarded, which is faster than starting a new process.
            previousTask.isFinished = task.key is not None and previousTask.key == task.key
        self._queue.append(task)
        self._timer.start()
        self._startNextTask()
        return task

    def waitForTask(self, task: Task) -> Any:
        """Block until `task` has finished, and return its `value` or raise its `error`."""
        while not task.isFinished:
            time.sleep(POLL_INTERVAL_MS / 2000)
            self._pollWorker()
        if task.error:
            raise task.error
        return task.value

    def cancelTasks(self) -> None:
        """Abort every unfinished task, and call its `onCancel`."""
        tasks = self.tasks
        self._abortTasks(tasks)
        for task in tasks:
            if task.onCancel:
                task.onCancel()

    def stopWorker(self) -> None:
        """Terminate the worker process. The next task starts another."""
        if self._runningTask:
            self._runningTask.isFinished = True
        if self.worker:
            self.worker.close()
        self.worker = self._runningTask = self.progress = None

    def _abortTasks(self, tasks: list[Task]) -> None:
        if self._runningTask in tasks and not self._runningTask.isBackground:
            self.stopWorker()
        for task in tasks:
            task.isFinished = True
        self._notifyListeners(None)

    def _handleNodeRemoval(self, *_: object) -> None:
        scene = slicer.mrmlScene
        if orphans := [task for task in self.tasks if task.volumeNode and not scene.IsNodePresent(task.volumeNode)]:
            self._abortTasks(orphans)

    def _pollWorker(self) -> None:
        if self._runningTask and self.worker and self.worker.is_finished:
            task, self._runningTask, self.progress = self._runningTask, None, None
            self._runStep(task, self._finishTask)
        elif self._runningTask and self.worker and (progress := self.worker.progress) != self.progress:
            self.progress = progress
            self._notifyListeners(None)
        self._startNextTask()

    def _startNextTask(self) -> None:
        while self._runningTask is None and self._queue:
            if not (task := self._queue.pop(0)).isFinished:
                self._runStep(task, self._startTask)
        if self._runningTask is None:
            self._timer.stop()

    def _startTask(self, task: Task) -> None:
        self.ensureWorker().start_call(task.call)
        self._runningTask = task

    def _finishTask(self, task: Task) -> None:
        assert self.worker is not None
        isDiscarded, task.isFinished = task.isFinished, True
        try:
            value = self.worker.read_result()
        except (InputError, WorkerError):
            if not isDiscarded:
                raise
        if not isDiscarded:
            task.value = task.onSuccess(value)

    def _runStep(self, task: Task, step: Callable[[Task], None]) -> None:
        """Call `step`, store any exception in `task`, and notify the listeners."""
        try:
            step(task)
        except Exception as error:
            task.isFinished, task.error = True, error
            if not isinstance(error, InputError):
                logging.exception("SonoPlane: %s failed", task.title)
        self._notifyListeners(task.error)

    def _notifyListeners(self, error: Exception | None) -> None:
        for listener in self.listeners:
            listener(error)


@cache
def getTaskRunner() -> TaskRunner:
    """Return the application's `TaskRunner`, creating it on first use."""
    return TaskRunner()
