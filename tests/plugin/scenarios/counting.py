"""Steps of a desktop scenario: from "Check the count" in Review through to the report."""

from pathlib import Path

from qgis.core import QgsProject
from qgis.PyQt.QtWidgets import QDialogButtonBox

from tests.plugin import hands
from tests.plugin.waiting import wait_until


def check_the_count(stage, correct_cell):
    """With a result open in Review, check random cells until there is an estimate.

    `correct_cell()` makes the corrections in the cell on show, and leaves Cell done to this function.
    """
    panel = stage.desktop.review
    box = panel.count_box
    wait_until(lambda: box.state and box.job is None)
    raw = box.figure.text()
    hands.click(box.check_button)
    wait_until(lambda: box.job is None)
    while box.is_checking and box.state["total"] is None:
        correct_cell()
        hands.click(panel.editor.cells.buttons["done"])
        wait_until(lambda: box.job is None)
    stage.shoot("check-count")
    return {"raw": raw, "figure": box.figure.text(), **box.state}


def count_and_report(stage, zones):
    """Run Count from the toolbar with its own choice of outputs."""
    stage.click_tool("Count objects in zones")
    dialog = stage.desktop.count_dialog
    dialog.setParameters({"ZONES": zones.id()})
    stage.shoot("count", dialog)
    hands.click(dialog.findChild(QDialogButtonBox).button(QDialogButtonBox.StandardButton.Ok))
    outputs = wait_until(dialog.results)
    dialog.close()
    layers = QgsProject.instance().mapLayers().values()
    (counts,) = (layer for layer in layers if layer.source().split("|")[0] == outputs["OUTPUT"])
    (centres,) = QgsProject.instance().mapLayersByName("Centre points")
    stage.canvas.zoomToFeatureExtent(counts.extent())
    stage.shoot("count-map")
    return {
        "zones": [zone["n_all"] for zone in counts.getFeatures()],
        "centres": centres.featureCount(),
        "renderer": counts.renderer().type(),
        "is_labelled": counts.labelsEnabled(),
        "interval": [outputs[name] for name in ("LOW", "ESTIMATE", "HIGH")],
        "has_table": Path(outputs["TABLE"]).is_file(),
        "report_says": f"95% interval of {outputs['LOW']}"
        in Path(outputs["REPORT"]).read_text(encoding="utf-8"),
    }
