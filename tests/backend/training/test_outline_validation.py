"""What a run on outlines is validated by, and what lets it be resumed."""

import pytest
import shapely
import torch

from backend.labels.load import load_pairs
from backend.labels.split import Split
from backend.networks.network import Network
from backend.reporting import SILENT
from backend.training.options import TrainOptions
from backend.training.plan import make_plan
from backend.training.validation import Validator
from tests.backend.labels.label_files import write_image, write_layer

DISCS = shapely.buffer(shapely.points([(x, y) for x in range(20, 200, 40) for y in (25, 75)]), 14)


def plan_for(folder, shapes):
    image, layer = write_image(folder / "a.tif"), write_layer(folder / "a.gpkg", shapes)
    labelset = load_pairs([image], [layer], geometry="outline", infer_area=False)
    options = TrainOptions(folder / "m.onnx", arch="sasam-tiny", steps=1)
    return make_plan(options, labelset, Split(labelset.scenes, labelset.scenes, {}, ""))


@pytest.mark.parametrize(("outlined", "geometry"), [(8, "outline"), (2, "box")])
def test_outlines_are_validated_as_boxes_where_most_labels_are_boxes(tmp_path, outlined, geometry):
    plan = plan_for(tmp_path, [*DISCS[:outlined], *shapely.envelope(DISCS[outlined:])])
    assert Validator(plan, torch.device("cpu"), SILENT).score(Network(plan.architecture)).geometry == geometry


def test_a_run_is_not_resumed_on_other_outlines_within_the_same_boxes(tmp_path):
    rings = shapely.difference(DISCS, shapely.buffer(DISCS, -10))
    first, again, other = (
        plan_for(tmp_path, shapes).identity()["labels"] for shapes in (DISCS, DISCS, rings)
    )
    assert first == again != other
