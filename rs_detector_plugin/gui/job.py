"""Work in QGIS's task manager, so that the window stays responsive."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any

from qgis.core import (
    Qgis,
    QgsApplication,
    QgsMessageLog,
    QgsProcessingAlgRunnerTask,
    QgsProcessingContext,
    QgsProject,
    QgsTask,
)
from qgis.PyQt.QtCore import QObject, QThread, QTimer, pyqtSignal, pyqtSlot

from rs_detector_plugin.errors import Cancelled, PluginError
from rs_detector_plugin.runtime.events import LOG_TAG
from rs_detector_plugin.runtime.feedback import JobFeedback
from rs_detector_plugin.setup import interpreter
from rs_detector_plugin.setup.installation import Status
from rs_detector_plugin.translation import tr

_active: set[Job] = set()


def _flags(quiet: bool) -> list[Any]:
    """QGIS 3.22 cannot hide a task, and its algorithm runner takes no flags."""
    return (
        [
            QgsTask.Flag.CanCancel
            | QgsTask.Flag.CancelWithoutPrompt
            | QgsTask.Flag.Hidden
            | QgsTask.Flag.Silent
        ]
        if quiet and Qgis.QGIS_VERSION_INT >= 32600
        else []
    )


def _attempt(work: Callable[[JobFeedback], Any], feedback: JobFeedback) -> tuple[bool, Any]:
    """Whether the work succeeded, and its result. An error goes to `feedback`."""
    try:
        return True, work(feedback)
    except Cancelled:
        pass
    except PluginError as error:
        feedback.reportError(str(error))
    except Exception:
        feedback.reportError(traceback.format_exc())
    return False, None


class _Thread(QThread):
    """It has the methods of a task that `Job` uses."""

    executed = pyqtSignal(bool, object)

    def __init__(self, work: Callable[[JobFeedback], Any], feedback: JobFeedback) -> None:
        super().__init__()
        self._work, self._feedback = work, feedback
        self._outcome: tuple[bool, Any] = (False, None)
        self.finished.connect(self._report)

    def run(self) -> None:
        self._outcome = _attempt(self._work, self._feedback)

    @pyqtSlot()
    def _report(self) -> None:
        self.wait()  # `finished` comes a moment early, and Qt aborts if a running thread is deleted.
        self.executed.emit(*self._outcome)

    def cancel(self) -> None:
        self._feedback.cancel()

    def waitForFinished(self, milliseconds: int) -> None:
        self.wait(milliseconds)


class _FunctionTask(QgsTask):
    executed = pyqtSignal(bool, object)

    def __init__(
        self, title: str, work: Callable[[JobFeedback], Any], feedback: JobFeedback, quiet: bool
    ) -> None:
        super().__init__(title, *_flags(quiet))
        self._work, self._feedback, self._result = work, feedback, None
        feedback.progressChanged.connect(self._show_progress)

    def _show_progress(self, percent: float) -> None:
        self.setProgress(percent)

    def run(self) -> bool:
        succeeded, self._result = _attempt(self._work, self._feedback)
        return succeeded

    def cancel(self) -> None:
        self._feedback.cancel()
        super().cancel()

    def finished(self, succeeded: bool) -> None:
        self.executed.emit(succeeded, self._result)


class Job(QObject):
    """Connect to its signals, then call one of the `run_` methods, once. `ended` comes first, and always."""

    ended = pyqtSignal()
    succeeded = pyqtSignal(object)
    failed = pyqtSignal(str)

    def __init__(self, quiet: bool = False) -> None:
        """A quiet job is one that the user did not ask for. It stays out of the log and the task list."""
        super().__init__()
        self.feedback = JobFeedback()
        self._quiet = quiet
        self._task: QgsTask | _Thread | None = None

    def run_algorithm(self, name: str, parameters: dict[str, Any]) -> None:
        self._context = QgsProcessingContext()
        self._context.setProject(QgsProject.instance())
        self._context.setTransformContext(QgsProject.instance().transformContext())
        algorithm = QgsApplication.processingRegistry().algorithmById(f"rsdetector:{name}")
        self._start(
            QgsProcessingAlgRunnerTask(
                algorithm, parameters, self._context, self.feedback, *_flags(self._quiet)
            )
        )

    def run_function(self, title: str, work: Callable[[JobFeedback], Any]) -> None:
        self._start(_FunctionTask(title, work, self.feedback, self._quiet))

    def run_in_thread(self, work: Callable[[JobFeedback], Any]) -> None:
        """For work beside the map. A task would hold, or wait for, one of the few threads that draw it."""
        _active.add(self)
        self._task = thread = _Thread(work, self.feedback)
        thread.executed.connect(self._end)
        thread.start()

    def _start(self, task: QgsTask) -> None:
        _active.add(self)
        if task.isCanceled():  # The algorithm refused its parameters.
            QTimer.singleShot(0, lambda: self._end(False, None))
            return
        self._task = task
        task.executed.connect(self._end)
        QgsApplication.taskManager().addTask(task)

    def cancel(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _end(self, succeeded: bool, result: Any) -> None:
        was_cancelled = self._task is not None and self.feedback.isCanceled()
        self._task = None
        QTimer.singleShot(0, lambda: _active.discard(self))
        if self.feedback.log and not self._quiet:
            QgsMessageLog.logMessage("\n".join(self.feedback.log), LOG_TAG, Qgis.MessageLevel.Info, False)
        self.ended.emit()
        if succeeded and not self.feedback.errors:
            self.succeeded.emit(result)
        elif not was_cancelled:
            self.failed.emit(self.feedback.errors[0] if self.feedback.errors else tr("See the log."))


class LatestRequest(QObject):
    """Work that follows a form in the background. Only the answer to the latest request is passed on."""

    failed = pyqtSignal(str)

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._job: Job | None = None
        self._then: Callable[[Any], None] | None = None

    def new_job(self, then: Callable[[Any], None]) -> Job:
        """Drop the last job, and make one whose result goes to `then`."""
        self.stop()
        self._job, self._then = Job(quiet=True), then
        self._job.succeeded.connect(self._answer)
        self._job.failed.connect(self.failed)
        return self._job

    def start(self, work: Callable[[JobFeedback], Any], then: Callable[[Any], None]) -> None:
        """Run `work` and pass its result to `then`. Nothing runs until the backend is set up."""
        if interpreter.status() is Status.READY:
            self.new_job(then).run_function("RS Detector", work)

    def stop(self) -> None:
        """Drop the job in progress."""
        if self._job is not None:
            self._job.blockSignals(True)
            self._job.cancel()
            self._job = None

    @pyqtSlot(object)
    def _answer(self, result: Any) -> None:
        if self._then is not None:
            self._then(result)


def abandon_all() -> None:
    """Cancel every job and wait for it, telling no one: the panels are about to be deleted."""
    for job in list(_active):
        job.blockSignals(True)
        job.cancel()
    for job in list(_active):
        if job._task is not None:
            job._task.waitForFinished(5000)
