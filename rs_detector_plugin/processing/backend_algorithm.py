"""An algorithm that runs the backend command of the same name."""

from __future__ import annotations

import sys
from abc import abstractmethod
from typing import Any

from qgis.core import QgsProcessingContext, QgsProcessingFeedback, QgsProcessingOutputString

from rs_detector_plugin.client.requests import run_command
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.processing import parameters as shared
from rs_detector_plugin.processing.algorithm import Algorithm, processing_errors
from rs_detector_plugin.processing.request import Request
from rs_detector_plugin.processing.shell import shell_line
from rs_detector_plugin.runtime import commands
from rs_detector_plugin.runtime.events import Event
from rs_detector_plugin.setup.interpreter import backend_python
from rs_detector_plugin.translation import tr

_MAX_WINDOWS_LINE = 32_000


class BackendAlgorithm(Algorithm):
    """A subclass declares its parameters, and turns them into arguments and the events into outputs."""

    @abstractmethod
    def inputs(self) -> list[shared.Parameter]:
        """Its parameters."""

    @abstractmethod
    def arguments(self, request: Request) -> list[str]:
        """The command's arguments. This may export layers, which takes time."""

    @abstractmethod
    def outputs(self, request: Request, events: dict[str, Event]) -> dict[str, Any]:
        """Its outputs, from the command's last event of each kind."""

    def needs_torch(self, request: Request) -> bool:
        """Whether PyTorch must be installed for this run."""
        return False

    def is_short(self, request: Request) -> bool:
        """Whether the long-lived process runs it, so that there is no process to start."""
        return False

    def private_options(self) -> list[str]:
        """Options for a run from QGIS that a copied command does not want."""
        return []

    def initAlgorithm(self, configuration: Any = None) -> None:
        for parameter in [*self.inputs(), shared.command_folder()]:
            self.addParameter(parameter)
        self.addOutput(QgsProcessingOutputString("COMMAND", tr("Shell command")))

    def prepareAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        self._context = context
        with processing_errors():
            self._request = Request(self, parameters, context)
        return True

    def processAlgorithm(
        self, parameters: dict[str, Any], context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> dict[str, Any]:
        if context is not self._context:
            # In a task QGIS passes a new context, whose layers to load then replace those of the first.
            context.setLayersToLoadOnCompletion(self._context.layersToLoadOnCompletion())
            self._context = context
        request = self._request
        request.feedback = feedback or QgsProcessingFeedback()
        try:
            with processing_errors():
                outputs = self._print_command(request) if request.command_folder else self._run(request)
        except BaseException:
            # A cancelled trainer goes on reading its files while it saves. QGIS clears them when it exits.
            if not (self.name() == "train" and request.feedback.isCanceled()):
                request.discard_files()
            raise
        if not request.command_folder:
            request.discard_files()
        return outputs

    def _print_command(self, request: Request) -> dict[str, Any]:
        line = shell_line(["rs-detector", self.name(), *self.arguments(request)])
        request.feedback.pushInfo(line)
        return {"COMMAND": line}

    def _run(self, request: Request) -> dict[str, Any]:
        python = backend_python(request.feedback, self.needs_torch(request))
        arguments = self.arguments(request)
        line = shell_line(["rs-detector", self.name(), *arguments])
        request.feedback.pushCommandInfo(line)
        arguments += self.private_options()
        if self.is_short(request):
            return self.outputs(request, run_command(self.name(), arguments, request.feedback))
        if sys.platform == "win32" and len(line) > _MAX_WINDOWS_LINE:
            raise PluginError(
                tr("These are too many file names for Windows. Choose their folder, or fewer layers.")
            )
        events = commands.run(python, self.name(), arguments, request.feedback)
        return self.outputs(request, events)
