"""Find by example, through its requests."""

from dataclasses import replace

import numpy as np
import pytest
import shapely
from shapely import affinity

from backend.errors import RSDetectorError
from backend.geometry.objects import Objects
from backend.interactive import live, live_session, review
from backend.interactive.live_network import Network
from backend.interactive.result import Image
from backend.modelfile.load import load_model
from backend.reporting import SILENT, Reporter
from backend.training.instant.knowledge import REJECTED
from backend.training.job import read_labels, train
from backend.training.result import ENOUGH_STEPS
from tests.backend.rasters import NORTH_UP, UTM
from tests.backend.training.instant.scenes import SIDE, Scene
from tests.backend.training.scenes import scatter


class Panel:
    def __init__(self, scene, geometry="box"):
        self.scene, self.path = scene, scene.image.with_name("result.gpkg")
        self.place = {"path": self.path, "images": [Image(name="scene", source=str(scene.image))]}
        self.bounds = self.on_map(0, 0, SIDE, SIDE).bounds
        review.start(SILENT, **self.place, crs=UTM, extent=self.bounds, geometry=geometry)

    def on_map(self, *bounds_px):
        return self.scene.on_map(shapely.box(*bounds_px))

    def edit(self, **step):
        return review.edit(SILENT, self.path, [review.Step(**step)], self.bounds)

    def decide(self, rows, action="add"):
        for shape in self.scene.on_map(self.scene.shapes(rows)):
            given = {"wkb": shape.wkb_hex, "name": "hut"}
            self.edit(action=action, **(given if action == "add" else {"item": given}))

    def suggest(self, bounds=None, reporter=SILENT):
        return live.suggest(reporter, **self.place, bounds=bounds or self.bounds)

    def rows(self, items, least=0.5):
        """The objects that the suggestions stand for; -1 for a false one."""
        xy = [~NORTH_UP @ shapely.from_wkb(i["wkb"]).centroid.coords[0] for i in items if i["score"] >= least]
        return self.scene.rows_at(Objects.of(np.pad(np.reshape(xy, (-1, 2)), ((0, 0), (0, 3))))).tolist()


@pytest.fixture
def panel(tmp_path):
    panel = Panel(Scene.make(tmp_path, ("hut", "tent")))
    panel.huts, panel.tents = (np.flatnonzero(panel.scene.objects.classes == n).tolist() for n in (0, 1))
    yield panel
    live.close(SILENT, panel.path)


def test_suggestions_follow_the_review_and_never_touch_it(panel, tmp_path):
    assert panel.suggest()["learner"] is None
    with pytest.raises(RSDetectorError, match="no example yet"):
        live.save(SILENT, **panel.place, out=tmp_path / "huts.onnx")

    panel.decide(panel.huts[:1])
    reply = panel.suggest()
    assert reply["learner"] == "instant" and len(set(panel.rows(reply["suggestions"])) & set(panel.huts)) >= 8
    assert reply["questions"][0]["informativeness"] == max(s["informativeness"] for s in reply["suggestions"])

    panel.decide(panel.huts[1:3])
    panel.decide(panel.tents[:3], "reject")
    before, reply = panel.path.read_bytes(), panel.suggest()
    assert (reply["examples"], reply["rejected"]) == (3, 3)
    shown = panel.rows(reply["suggestions"])
    assert set(shown) <= set(panel.huts[3:]) and len(shown) >= len(panel.huts) - 5
    assert not set(panel.rows(reply["suggestions"], 0)) & {*panel.huts[:3], *panel.tents[:3]}

    left = panel.suggest(panel.on_map(0, 0, SIDE / 2, SIDE).bounds)["suggestions"]
    assert 0 < len(left) < len(reply["suggestions"]) and all(item in reply["suggestions"] for item in left)

    saved = live.save(SILENT, **panel.place, out=tmp_path / "huts.onnx")
    assert set(panel.scene.rows_at(panel.scene.detect(saved["model"]))) == {*shown, *panel.huts[:3]}
    with pytest.raises(RSDetectorError, match="already exists"):
        live.save(SILENT, **panel.place, out=tmp_path / "huts.onnx")
    assert panel.path.read_bytes() == before

    live.close(SILENT, panel.path)
    assert sorted(panel.rows(panel.suggest()["suggestions"])) == sorted(shown), "a restart loses nothing"


def test_a_checked_area_gets_no_suggestions_and_the_command_reads_it_too(panel):
    top = [row for row in panel.huts if panel.scene.objects.centres[row, 1] < SIDE / 2]
    panel.decide(top)
    panel.edit(action="check", bounds=panel.on_map(0, 0, SIDE, SIDE / 2).bounds)
    rows = panel.rows(panel.suggest()["suggestions"])
    assert rows and set(rows) <= set(panel.huts) - set(top)
    (scene,) = read_labels(panel.scene.options(panel.path)).scenes
    assert len(scene.shapes) == len(top) and scene.area.area == pytest.approx(SIDE**2 / 2)


def test_an_example_off_the_image_is_named_and_a_cancelled_fit_is_made_again(panel):
    panel.edit(action="add", wkb=panel.on_map(900, 900, 930, 930).wkb_hex, name="hut")
    with pytest.raises(RSDetectorError, match="1 example is not used: outside the raster"):
        panel.suggest()

    class Cancelling(Reporter):
        def progress(self, stage, done, total):
            if done:
                raise KeyboardInterrupt

    panel.decide(panel.huts[:1])
    with pytest.raises(KeyboardInterrupt):
        panel.suggest(reporter=Cancelling())
    reply = panel.suggest()
    assert reply["suggestions"] and reply["warnings"] == ["1 example is not used: outside the raster."]


def test_a_view_that_is_too_large_is_searched_in_its_middle(panel, monkeypatch):
    monkeypatch.setattr(live_session, "_MAX_VIEW_TILES", 1)
    panel.edit(action="add", wkb=panel.on_map(100, 100, 114, 114).wkb_hex, name="hut")
    assert panel.suggest()["is_partial"]
    assert not panel.suggest(panel.on_map(0, 0, 50, 50).bounds)["is_partial"]


def sizes_of(items):
    return np.sqrt(shapely.area(shapely.from_wkb([item["wkb"] for item in items if item["score"] >= 0.5])))


def test_accepting_boxes_that_are_too_small_does_not_shrink_the_suggestions(panel):
    panel.decide(panel.huts[:3])
    before = np.median(sizes_of(panel.suggest()["suggestions"]))
    for shape in panel.scene.on_map(panel.scene.shapes(panel.huts[3:8])):
        panel.edit(action="accept", item={"wkb": affinity.scale(shape, 0.5, 0.5).wkb_hex, "name": "hut"})
    assert np.median(sizes_of(panel.suggest()["suggestions"])) > 0.8 * before


def test_a_review_of_outlines_gets_boxes(tmp_path):
    scene = Scene.make(tmp_path)
    panel = Panel(scene, "outline")
    for shape in scene.on_map(shapely.buffer(scene.shapes(range(3)), -5)):
        rounded = shape.buffer(5 * NORTH_UP.a)
        panel.edit(action="add", wkb=shapely.MultiPolygon([rounded]).wkb_hex, name="hut")
    items = panel.suggest()["suggestions"]
    assert len(set(panel.rows(items)) - {-1}) >= len(scene.objects) - 6
    shapes = shapely.from_wkb([item["wkb"] for item in items])
    assert shapely.equals(shapes, shapely.envelope(shapes)).all()
    panel.edit(action="accept", item={key: items[0][key] for key in ("wkb", "name", "score")})
    assert panel.suggest()["examples"] == 4
    saved = live.save(SILENT, **panel.place, out=tmp_path / "huts.onnx")
    assert load_model(saved["model"]).card.geometry == "box"
    live.close(SILENT, panel.path)


def judge_with(panel, score_of):
    """Gives the instant learner these left-out scores, so that a test decides how often it is right."""
    learner = live._sessions[panel.path]._learner

    def fit(*arguments, **options):
        made = type(learner).fit(learner, *arguments, **options)
        return replace(made, left_out={mark: score_of(mark) for mark in made.left_out})

    learner.fit = fit


@pytest.mark.slow
def test_a_network_from_the_background_takes_over_and_gives_way_again(tmp_path):
    scene = Scene.make(tmp_path, objects=scatter(SIDE, 1, size=(30, 36)))
    panel, rows = Panel(scene), list(range(len(scene.objects)))
    panel.decide(rows[:6])
    assert live.train_network(SILENT, **panel.place, steps=ENOUGH_STEPS)["has_learned"]
    assert panel.suggest()["learner"] == "instant"

    judge_with(panel, lambda mark: 0.0)
    panel.decide(rows[6:14])
    reply = panel.suggest()
    assert reply["learner"] == "network" and reply["questions"]
    shown = panel.rows(reply["suggestions"])
    assert set(shown) <= set(rows[14:]) and len(shown) >= 0.8 * len(rows[14:])
    model = live.save(SILENT, **panel.place, out=tmp_path / "huts.onnx")["model"]
    assert load_model(model).card.architecture and scene.f1(scene.detect(model)) >= 0.85

    judge_with(panel, lambda mark: float(mark.label != REJECTED))
    panel.decide(shown[:5], "reject")
    assert panel.suggest()["learner"] == "instant"
    live.close(SILENT, panel.path)


@pytest.mark.slow
@pytest.mark.parametrize("knows", ["the new decisions", "other objects"])
def test_a_network_takes_over_only_if_it_does_better_on_decisions_that_it_has_not_seen(tmp_path, knows):
    scene = Scene.make(tmp_path, ("hut", "tent"))
    panel, (huts, tents) = Panel(scene), (np.flatnonzero(scene.objects.classes == n).tolist() for n in (0, 1))
    panel.decide(huts[:2])
    panel.suggest()
    session = live._sessions[panel.path]
    wanted, unwanted = (huts, tents) if knows == "the new decisions" else (tents, huts)
    examples = scene.examples(wanted, unwanted)
    examples.write_text(examples.read_text().replace('"tent"', '"hut"'))
    network = Network(train(scene.options(examples)).model, session.reader.read(), None)
    session.offer(network)
    assert panel.suggest()["learner"] == "instant"

    panel.decide(huts[2:7])
    panel.decide(tents[:5], "reject")
    judge_with(panel, lambda mark: 0.0)  # It is then right about the rejections alone.
    reply, expected = panel.suggest(), "network" if wanted is huts else "instant"
    assert reply["learner"] == expected and set(panel.rows(reply["suggestions"])) <= set(huts[7:])
    saved = live.save(SILENT, **panel.place, out=tmp_path / "best.onnx")
    assert saved["learner"] == expected and load_model(saved["model"]).card.name == "best"
    live.close(SILENT, panel.path)


@pytest.mark.slow
def test_a_background_training_that_learns_nothing_or_fails_says_so(panel):
    panel.decide(panel.huts[:5])
    assert live.train_network(SILENT, **panel.place, minutes=0.01) == {"examples": 5, "has_learned": False}
    assert panel.suggest()["learner"] == "instant"
    with pytest.raises(RSDetectorError, match="not a positive number"):
        live.train_network(SILENT, **panel.place, minutes=-1)
