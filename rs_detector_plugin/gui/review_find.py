"""Find by example: suggestions that follow the review and the view, and the run on the whole area."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsProcessingUtils
from qgis.gui import QgsMessageBar
from qgis.PyQt.QtCore import QTimer

from rs_detector_plugin.client import models
from rs_detector_plugin.client.requests import ask
from rs_detector_plugin.errors import PluginError
from rs_detector_plugin.gui import messages, widgets
from rs_detector_plugin.gui.area_picker import AreaPicker
from rs_detector_plugin.gui.job import Job, LatestRequest
from rs_detector_plugin.gui.job_bar import JobBar
from rs_detector_plugin.gui.review_outlines import OutlineBox
from rs_detector_plugin.gui.review_session import Session
from rs_detector_plugin.gui.review_switch import Switch
from rs_detector_plugin.layers import results
from rs_detector_plugin.options import Geometry, geometries
from rs_detector_plugin.review.learner import Learner
from rs_detector_plugin.review.reviewer import Item, Reviewer
from rs_detector_plugin.translation import tr

_SETTLE_MS = 150
_ENOUGH_EXAMPLES = 5
"""Until there are this many, the hint asks for more."""
_NETWORK_EXAMPLES, _NETWORK_DECISIONS = 10, 20
"""The network is first trained at this many examples, and again after this many further decisions."""
_NO_ANSWER: dict[str, Any] = {
    "examples": 0,
    "rejected": 0,
    "learner": None,
    "is_partial": False,
    "warnings": [],
}


def first_example_hint(shape: Geometry) -> str:
    """How to begin."""
    if shape.has_angle:
        gesture = tr("Then drag along the length of one of them, and click at its side.")
    else:
        gesture = (
            tr("Then drag a box around one of them.") if shape.has_size else tr("Then click one of them.")
        )
    return f"{tr('Zoom in until you can see your objects clearly.')} {gesture}"


class FindBox(Switch):
    """While it is ticked, every edit and every move of the map asks for new suggestions."""

    def __init__(self, session: Session, bar: QgsMessageBar, outlines: OutlineBox) -> None:
        status, area, job_bar = widgets.note(), AreaPicker(session.canvas), JobBar(bar)
        question = widgets.button(
            tr("Show a doubtful one (S)"), self.ask_question, "/mActionZoomToSelected.svg"
        )
        find_all = widgets.button(tr("Find all"), self.find_all, "/mActionStart.svg")
        super().__init__(tr("Find by example"), status, question, widgets.row(area, find_all), job_bar)
        self.status, self.area, self.job_bar = status, area, job_bar
        self.question_button, self.find_all_button = question, find_all
        question.setToolTip(tr("Goes to the suggestion whose answer improves the others most."))
        find_all.setToolTip(tr("Saves the model, and runs it on this area. Your own edits stay as they are."))
        area.choose("image" if session.subject.first.pixel_size else "view")
        self.is_waiting = False
        self.answer = _NO_ANSWER
        self.found: int | None = None
        """How many objects the layer held after Find all, until the user goes on."""
        self._session, self._bar, self._outlines = session, bar, outlines
        self._learner: Learner | None = None
        self._questions: list[Item] = []
        self._asked_at, self._error, self._wants_question = -1, "", False
        self._owns_run = self._can_train = False
        self._training, self._is_training, self._training_error = LatestRequest(self), False, ""
        self._training.failed.connect(self._on_trained)
        self._trained_at = -_NETWORK_DECISIONS
        self._request, self._preparing = LatestRequest(self), LatestRequest(self)
        self._timer = QTimer(self, singleShot=True, interval=_SETTLE_MS)
        self._timer.timeout.connect(self._ask)
        self._request.failed.connect(self._on_failure)
        self.toggled.connect(self._on_toggle)
        job_bar.busy_changed.connect(self._show)
        session.canvas.extentsChanged.connect(self._ask_soon)
        session.changed.connect(self._on_change)

    def hint(self) -> str:
        """What to do next."""
        selection, examples = self._session.reviewer.selection, self.answer["examples"]
        if self._error:
            return self._error
        if self.job_bar.job is not None:
            return tr("Searching the whole area. You can go on working meanwhile.")
        if selection and not any(item.decision for item in selection):
            return tr("Is the selection right? Press A to accept it, or R to reject it.")
        if not self._has_examples():
            return first_example_hint(self._session.tool.shape)
        if examples < _ENOUGH_EXAMPLES:
            return tr(
                "Mark a few more objects that look different. Dashed outlines are suggestions: click one, "
                "and press A to accept it or R to reject it."
            )
        return tr(
            "Mark any objects that are missed. Press S to see a doubtful one, and answer with A or R. "
            "When the dashed suggestions look right, press Find all."
        )

    def _has_examples(self) -> bool:
        return self._session.reviewer.state["decisions"] > 0

    def stop(self) -> None:
        """Drop all work in progress, and let the backend free its memory."""
        self._pause()
        self._preparing.stop()
        self._session.canvas.extentsChanged.disconnect(self._ask_soon)
        if self.job_bar.job is not None:
            self.job_bar.job.blockSignals(True)
            self.job_bar.cancel()
        if self._learner is not None:
            Job(quiet=True).run_function(tr("Find by example"), self._learner.close)

    def _pause(self) -> None:
        self._timer.stop()
        self._request.stop()
        self.is_waiting = False
        self._stop_training()

    def _stop_training(self) -> None:
        if self._is_training:
            self._training.stop()
            self._is_training, self._trained_at = False, -_NETWORK_DECISIONS

    def _on_toggle(self, is_on: bool) -> None:
        def prepare(reviewer: Reviewer) -> None:
            reviewer.selection = [item for item in reviewer.selection if item not in reviewer.suggestions]
            reviewer.suggestions = []
            if is_on and self._learner is None:
                self._learner = Learner(reviewer.path, self._session.subject)
                self._preparing.start(lambda feedback: ask("live.prepare", feedback), self._on_prepared)

        self._pause()
        self._asked_at, self._error, self.found = -1, "", None
        if not self._session.act(prepare):
            self.setChecked(False)

    def _on_prepared(self, reply: dict[str, bool]) -> None:
        self._can_train = reply["can_train_network"]

    def _on_change(self) -> None:
        if self.isChecked() and self._asked_at != self._session.reviewer.edits:
            self._ask()
        self._show()

    def _ask_soon(self) -> None:
        if self.isChecked() and self._has_examples():
            self.is_waiting = True
            self._timer.start()

    def _ask(self) -> None:
        session, learner = self._session, self._learner
        self._timer.stop()
        self._request.stop()
        self._asked_at, self.is_waiting = session.reviewer.edits, self._has_examples()
        if learner is None or not self.is_waiting:
            self._take({**_NO_ANSWER, "suggestions": [], "questions": []})
            return
        view = session.tool.view().boundingBox()
        pixel = view.height() / session.canvas.height()
        self._request.start(lambda feedback: learner.suggest(view, pixel, feedback), self._take)
        self._show()

    def _take(self, answer: dict[str, Any]) -> None:
        reviewer = self._session.reviewer
        self.answer, self._error, self.is_waiting = answer, "", self._timer.isActive()
        reviewer.suggestions = [
            Item.of(v) for v in answer["suggestions"] if v["score"] >= answer["threshold"]
        ]
        self._questions = [Item.of(value) for value in answer["questions"]]
        self._train_if_due()
        self._session.show()
        if self._wants_question and not self.is_waiting:
            self.ask_question()

    def _on_failure(self, text: str) -> None:
        self.is_waiting, self._wants_question, self._error = False, False, text.strip().splitlines()[-1]
        self._session.reviewer.suggestions = self._questions = []
        self._session.show()

    def ask_question(self) -> None:
        """Go to the most informative suggestion, as soon as the learner has taken in the last answer."""
        self._wants_question = self.is_waiting
        if self.isChecked() and self._questions and not self.is_waiting:
            question, tool = self._questions[0], self._session.tool
            self._questions.append(self._questions.pop(0))
            tool.bring_into_view(question.geometry.boundingBox())
            self._session.act(lambda reviewer: reviewer.select([question]))

    def _train_if_due(self) -> None:
        decisions, is_busy = self._session.reviewer.state["decisions"], self._is_training
        is_due = (
            self.answer["examples"] >= _NETWORK_EXAMPLES
            and decisions >= self._trained_at + _NETWORK_DECISIONS
        )
        if self._learner is not None and self._can_train and is_due and not is_busy and not self.job_bar.job:
            self._trained_at, self._is_training, self._training_error = decisions, True, ""
            self._training.new_job(lambda _: self._on_trained("")).run_in_thread(self._learner.train_network)

    def _on_trained(self, error: str) -> None:
        self._is_training, self._training_error = False, error.strip().rpartition("\n")[2]
        self._ask_soon()

    def find_all(self) -> None:
        """Save the model in the profile, and run it on the chosen area into this result."""
        self._outlines.require_model(self._save_and_search)

    def _save_and_search(self) -> None:
        learner, session = self._learner, self._session
        try:
            results.refuse_if_edited(session.path)
            area = self.area.parameters()
            if learner is None or not self._may_replace_run():
                return
        except PluginError as error:
            messages.warn(self._bar, str(error))
            return
        self._stop_training()  # It would come too late for this search, and take half of its cores.
        imagery, name = session.subject.imagery, "-".join(session.classes[:3])
        common = {
            **imagery.parameters(),
            "BANDS": ",".join(map(str, learner.bands)),
            "OVERLAPPING": imagery.recall("overlapping") or "auto",
            "OUTPUT": str(session.path),
            "OVERWRITE": True,
        }

        def search(card: models.Card) -> None:
            detection = {**common, **area, "MODEL": card["path"]}
            if self._outlines.switch.isChecked() and not geometries()[card["geometry"]].has_outline:
                self._find_outlines(detection, {**common, "REGULARISE": self._outlines.square.isChecked()})
            else:
                self._find(detection)

        self.job_bar.new_job(search).run_function(
            tr("Find all"), lambda feedback: models.card_of(learner.save(name, feedback), feedback)
        )

    def _find(self, detection: dict[str, Any]) -> None:
        job = self.job_bar.new_job(lambda _: self._on_found(detection["MODEL"]))
        job.run_algorithm("detect", detection)

    def _find_outlines(self, detection: dict[str, Any], outlining: dict[str, Any]) -> None:
        """The boxes go to a file with no review, so that the user's own shapes are not outlined again."""

        def outline(boxes: dict[str, Any]) -> None:
            if boxes["COUNT"]:
                # Its warnings name rows of the temporary file.
                job = self.job_bar.new_job(report, warns=False)
                job.run_algorithm("outline", {**outlining, "OBJECTS": boxes["OUTPUT"]})
            else:  # An empty layer cannot be outlined, but must still replace the last run.
                self._find(detection)

        def report(outputs: dict[str, Any]) -> None:
            self._on_found(detection["MODEL"])
            if left := outputs["COUNT"] - outputs["OUTLINED"]:
                text = tr("Boxes in which no outline was found: {0:,}. They stay boxes, and have no area.")
                messages.warn(self._bar, text.format(left))

        temporary = QgsProcessingUtils.generateTempFilename("boxes.gpkg")
        self.job_bar.new_job(outline).run_algorithm("detect", {**detection, "OUTPUT": temporary})

    def _may_replace_run(self) -> bool:
        path = self._session.path
        if self._owns_run or not ask("result.holds_run", path=path):
            return True
        question = tr("Replace the detections in {0}? Your review and its other layers are kept.")
        return messages.confirm(self, question.format(path.name))

    def _on_found(self, model: str) -> None:
        self.setChecked(False)
        self._owns_run, self.found = True, sum(self._session.reviewer.state["counts"].values())
        text = tr("Objects found: {0:,}. The model is saved as {1}.").format(self.found, Path(model).stem)
        messages.succeed(self._bar, text)
        self._session.show()

    def _show(self) -> None:
        answer, is_ready = self.answer, self.answer["examples"] > 0 and not self._error
        self.question_button.setEnabled(is_ready and bool(self._questions))
        self.find_all_button.setEnabled(is_ready and self.job_bar.job is None)
        shown = len(self._session.reviewer.suggestions)
        failure = self._training_error
        widgets.say(
            self.status,
            tr("Examples: {0:,}. Rejected: {1:,}.").format(answer["examples"], answer["rejected"]),
            tr("Looking…") if self.is_waiting else tr("Suggestions in view: {0:,}.").format(shown),
            tr("Zoom in: only the middle of so large a view is searched.") if answer["is_partial"] else "",
            tr("The trained network now makes the suggestions.") if answer["learner"] == "network" else "",
            tr("A network is training in the background.") if self._is_training else "",
            tr("The network could not be trained: {0}").format(failure) if failure else "",
            *(f"⚠ {warning}" for warning in answer["warnings"]),
        )
