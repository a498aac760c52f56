"""Detection that averages over flips and shifts."""

import numpy as np
import pytest
import shapely
from distributed import LocalCluster

from backend.errors import RSDetectorError
from backend.geometry.kinds import BOX, ORIENTED, OUTLINE, POINT
from backend.geometry.objects import Objects
from backend.geometry.overlap import paired_iou, shape_iou
from backend.geometry.types import PAD_VALUE
from backend.geometry.voting import vote
from backend.inference.engines.onnx_runtime import OnnxEngine
from backend.inference.job import DetectOptions, estimate
from backend.inference.thorough import PASSES
from backend.reporting import Reporter
from backend.results.result_file import open_result
from tests.backend.commands import run_command
from tests.backend.detections import BOXES, Layer, assert_boxes, detect_layer, scene
from tests.backend.rasters import backdrop, write_raster
from tests.backend.toy_models import write_foreign, write_model

EVERYWHERE = np.array([-np.inf, -np.inf, np.inf, np.inf])
ELL = shapely.Polygon(
    [(10, 12), (50, 12), (50, 24), (24, 24), (24, 48), (10, 48)], [shapely.box(14, 16, 20, 30).exterior]
)


def vote_on(opinions, kind=BOX):
    return vote(opinions, np.tile(EVERYWHERE, (len(opinions), 1)), kind, spacing_px=5)


@pytest.mark.parametrize("each", PASSES)
def test_what_is_found_in_a_pass_goes_back_to_where_it_is(each):
    def fitted(pixels):
        rows, columns = np.nonzero(pixels[..., 0] == 255)
        return np.array([shapely.union_all(shapely.box(columns, rows, columns + 1, rows + 1))])

    ys, xs = np.mgrid[:64, :64] + 0.5
    slanted = ORIENTED.shapes(Objects.of([28, 35, 30, 8, 0.5]))[0]
    for kind, shape in ((OUTLINE, ELL), (ORIENTED, slanted)):
        tile = np.uint8(255 * shapely.contains_xy(shape, xs, ys))[..., None]
        shown = each.show(tile)
        back, expected = each.undo(kind.from_shapes(fitted(shown)), (64, 64)), kind.from_shapes(fitted(tile))
        assert shape_iou(kind.shapes(back), kind.shapes(expected)) > 0.999
        assert paired_iou(back, expected) > 0.999
        assert (shown == PAD_VALUE).sum() == 64**2 - np.prod(64 - np.abs(each.shift_px))


def test_scores_and_boxes_are_averaged_and_neighbours_stay_apart():
    found = vote_on(
        [
            Objects.from_bounds([(0, 0, 20, 20), (6, 0, 26, 20), (60, 60, 70, 70)], 0, [0.8, 0.5, 0.9]),
            Objects.from_bounds([(6, 2, 26, 22), (0, 2, 20, 22)], 0, [0.5, 0.8]),
            Objects.empty(),
            Objects.from_bounds([(0, 1, 20, 21)], 0, 0.4),
        ]
    )
    np.testing.assert_allclose(found.bounds(), [(0, 1, 20, 21), (6, 1, 26, 21), (60, 60, 70, 70)])
    np.testing.assert_allclose(found.scores, [0.5, 0.25, 0.225])


def test_an_object_of_disputed_class_keeps_its_score_and_takes_the_likelier_class():
    opinions = [Objects.from_bounds([(0, 0, 9, 9)], *seen) for seen in ((0, 0.9), (1, 0.6), (1, 0.6))]
    found = vote_on(opinions)
    assert (found.classes.tolist(), found.scores.tolist()) == ([1], [pytest.approx(0.7)])


def test_an_opinion_has_no_vote_on_what_its_window_cuts():
    opinions = [
        Objects.from_bounds([(0, 0, 20, 9)], 0, 0.8),
        Objects.from_bounds([(7, 0, 20, 9)], 0, 0.3),
        Objects.empty(),
    ]
    found = vote(opinions, np.array([EVERYWHERE, *[(7, -np.inf, np.inf, np.inf)] * 2]), BOX, 0)
    np.testing.assert_allclose([*found.bounds()[0], *found.scores], [0, 0, 20, 9, 0.8])


def test_oriented_boxes_are_averaged_however_they_are_written_and_points_by_distance():
    ways = [(9, 9, 30, 8, 1.5), (9, 9, 30, 8, 1.6 - np.pi), (9, 9, 8, 30, 1.55 - np.pi / 2)]
    found = vote_on([Objects.of(way) for way in ways], ORIENTED)
    assert paired_iou(found, Objects.of([9, 9, 30, 8, 1.55])).tolist() == [pytest.approx(1)]
    points = vote_on([Objects.of([x, 0, 0, 0, 0]) for x in (10, 13, 30)], POINT)
    np.testing.assert_allclose([*points.centres[:, 0], *points.scores], [11.5, 30, 2 / 3, 1 / 3])


def test_an_outline_is_the_area_that_most_opinions_cover():
    flaws = [shapely.Point(xy).buffer(6) for xy in ((50, 18), (17, 48), (35, 12), (24, 36), (10, 40))]
    flawed = [ELL - flaw if n % 2 else ELL | flaw for n, flaw in enumerate(flaws)]
    found = vote_on([OUTLINE.from_shapes(np.array([shape])) for shape in flawed], OUTLINE)
    assert shape_iou(np.array(flawed), np.array([ELL] * 5)).max() < 0.95
    assert shape_iou(found.outlines, np.array([ELL])) > 0.97
    np.testing.assert_allclose(found.bounds(), shapely.bounds(found.outlines))
    lone = vote_on([OUTLINE.from_shapes(np.array([ELL])), Objects.empty()], OUTLINE)
    assert lone.outlines[0].equals(ELL)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_model(path, tile_px=(96, 64)),
        lambda path: write_model(path, geometry="oriented"),
        lambda path: write_foreign(path, "end to end", batch=2),
    ],
    ids=["oblong tiles", "oriented", "foreign"],
)
def test_a_perfect_model_stays_perfect_on_seams_and_borders(tmp_path, write):
    raster, model = write_raster(tmp_path / "a.tif", scene()), write(tmp_path / "m.onnx")
    found, plain = (detect_layer(raster, model, tmp_path, thorough=on) for on in (True, False))
    assert_boxes(found.bounds_px(), BOXES)
    np.testing.assert_allclose(np.sort(found["score"]), np.sort(plain["score"]), atol=1e-3)


def write_lopsided(path):
    """The toy model's score is a rectangle's top left pixel, which is the brightest only unflipped."""
    pixels = backdrop(64, 64)
    pixels[20:34, 20:40], pixels[20, 20] = 170, 250
    return write_raster(path, pixels)


LOPSIDED_SCORE = (250 + 3 * 170) / 4 / 255


def test_the_command_averages_and_records_that_it_did(tmp_path, squares_model):
    raster, out = write_lopsided(tmp_path / "a.tif"), tmp_path / "o.gpkg"
    process = run_command("detect", raster, "--model", squares_model, "--out", out, "--thorough")
    assert process.returncode == 0, process.stderr
    assert Layer(out)["score"] == pytest.approx([LOPSIDED_SCORE], abs=1e-3)
    with open_result(out) as result:
        assert result.record.options["thorough"] is True


@pytest.mark.slow
def test_a_cluster_averages_too(tmp_path, squares_model):
    with LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", scheduler_port=0, dashboard_address="127.0.0.1:0"
    ) as cluster:
        options = {"thorough": True, "scheduler": cluster.scheduler_address}
        found = detect_layer(write_lopsided(tmp_path / "a.tif"), squares_model, tmp_path, **options)
    assert found["score"] == pytest.approx([LOPSIDED_SCORE], abs=1e-3)


def test_a_dry_run_times_all_the_passes(tmp_path, squares_model, monkeypatch):
    calls, call = [], OnnxEngine.__call__
    monkeypatch.setattr(OnnxEngine, "__call__", lambda *arguments: calls.append(1) or call(*arguments))
    monkeypatch.setattr("backend.inference.plan.time.perf_counter", lambda: len(calls))
    rasters = [write_raster(tmp_path / "a.tif", scene())]
    plain, thorough = (estimate(DetectOptions(rasters, squares_model, thorough=on)) for on in (False, True))
    assert thorough == len(PASSES) * plain > 0


def test_a_thorough_run_is_resumed_only_as_one(tmp_path, squares_model):
    class Interrupter(Reporter):
        def progress(self, stage, done, total):
            if done == 3:
                raise KeyboardInterrupt

    arguments = (write_raster(tmp_path / "a.tif", scene()), squares_model, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        detect_layer(*arguments, Interrupter(), thorough=True)
    with pytest.raises(RSDetectorError, match="--thorough changed"):
        detect_layer(*arguments, resume=True)
    assert_boxes(detect_layer(*arguments, resume=True, thorough=True).bounds_px(), BOXES)
