"""Which weights a run really starts from."""

import subprocess
import sys

import pytest

from backend.labels.names import UNNAMED
from backend.modelfile.load import load_model
from backend.training.base_model import DEFAULT_BACKBONE, choose_initial_weights, match_classes
from tests.backend.training.scenes import STORED_MODEL


@pytest.mark.parametrize(
    ("requested", "classes", "expected"),
    [
        ("tree-crowns", ("Tree", "hut"), "tree-crowns"),
        ("tree-crowns", (UNNAMED,), "tree-crowns"),
        ("tree-crowns", ("hut",), DEFAULT_BACKBONE),
        (STORED_MODEL, ("tent",), load_model(STORED_MODEL).card.name),
    ],
)
def test_only_a_specialised_model_gives_way_to_the_backbone_for_other_classes(requested, classes, expected):
    chosen = choose_initial_weights(requested, classes)
    assert chosen.requested.card == load_model(requested).card
    answer = chosen.as_json()
    assert answer["used"] == expected
    assert expected in answer["text"]
    assert answer["uses_requested"] == (expected != DEFAULT_BACKBONE) == ("not used" not in answer["text"])


@pytest.mark.parametrize(
    ("requested", "arch", "backbone", "expected"),
    [
        (None, None, None, ("sasam-quick-wide", "convnext_pico.d1_in1k")),
        (None, "arfca-quick", None, ("arfca-quick", "convnext_pico.d1_in1k")),
        (None, None, "resnet18", ("sasam-quick-wide", "resnet18")),
        ("tree-crowns", None, None, ("sasam-quick-wide", "convnext_pico.d1_in1k")),
        (STORED_MODEL, None, None, ("sasam-tiny", None)),
    ],
)
def test_the_accurate_recipe_has_its_own_network_unless_another_is_used(requested, arch, backbone, expected):
    chosen = choose_initial_weights(requested, ["hut"], arch, backbone, "accurate")
    assert (chosen.arch, chosen.backbone) == expected


def test_the_answer_needs_no_torch():
    code = "import sys; sys.modules['torch'] = None; from backend.training import base_model; "
    code += "print(base_model.choose_initial_weights('tree-crowns', ['hut']).name)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == DEFAULT_BACKBONE


def test_classes_are_matched_as_labels_are_and_single_classes_whatever_their_names():
    assert match_classes(["Ship", "car"], ["bus", " CAR ", "ship"]) == {1: 1, 2: 0}
    assert match_classes(["caf\u00e9", "car"], ["cafe\u0301", "car\\"]) == {0: 0, 1: 1}
    assert match_classes(["tree"], ["palm"]) == {0: 0}
    assert match_classes(["tree"], ["palm", "hut"]) == {}
