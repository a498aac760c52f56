"""What a detector does with its engine's candidates."""

import numpy as np
import pytest

from backend.inference.detector import Detector
from backend.modelfile.card import Card


@pytest.mark.parametrize(("box_voting", "x"), [(False, 30), (True, 30.4)])
def test_boxes_are_voted_on_only_if_the_card_says_so(box_voting, x):
    candidates = np.array([[30, 30, 20, 20, 0.8], [32, 30, 20, 20, 0.4]], np.float32).T
    card = Card(name="huts", classes=("hut",), tile_px=(64, 64), box_voting=box_voting)
    (found,) = Detector(card, lambda *_: [candidates])([np.zeros((64, 64, 3), np.uint8)], 0.05)
    np.testing.assert_allclose(found.xywha, [[x, 30, 20, 20, 0]], rtol=1e-6)
