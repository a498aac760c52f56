"""Bands that are drafted apart give exactly the objects of one merger."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from backend.geo.surface import open_surface
from backend.geometry.kinds import POINT
from backend.geometry.objects import Objects
from backend.inference.bands import Band, merge_bands
from backend.inference.output import Output
from backend.inference.pipeline import MemoryStore, tile_surface
from backend.inference.selection import Selection
from backend.modelfile.card import Card
from backend.results.features import Schema
from backend.results.parts import LayerWriter
from tests.backend.geometry.perfect import scatter, scatter_outlines, visible
from tests.backend.rasters import backdrop, write_raster

SIZE = (150, 1180)
BANDS = [Band(0, range(top, top + 4)) for top in (0, 4, 8, 12)]


def finished_run(folder, truth, geometry, best_class=False):
    card = Card(
        name="m", classes=("a", "b"), tile_px=(96, 96), geometry=geometry, point_spacing_px=4, regularise=True
    )
    surface, rng = open_surface(write_raster(folder / "a.tif", backdrop(*SIZE))), np.random.default_rng(0)
    (image,) = tile_surface(surface, card, overlap_px=20)
    columns, rows = image.grid.spans()
    assert len(rows) == BANDS[-1].rows.stop
    seen = [visible(truth, (x1, y1, x2, y2), geometry) for y1, y2 in rows for x1, x2 in columns]
    tiles = [replace(objects, scores=rng.uniform(0.05, 1, len(objects))).to_bytes() for objects in seen]
    schema = Schema(card, [surface])
    writer = LayerWriter(card.kind.vector_type, schema.crs, True)
    output = Output(
        [replace(image, selection=Selection(best_class=best_class))], schema, writer, 0.2, 0.2, True
    )
    return output, MemoryStore((number, tile) for number, tile in enumerate(tiles) if tile)


def drafts_used(output, store):
    """Which bands' drafts are used, after checking the objects."""
    drafted = [pickle.loads(pickle.dumps(band.drafted(output, band.tiles(output, store)))) for band in BANDS]
    batches = list(merge_bands(output, [store], drafted))
    expected = Objects.concatenate(output.images[0].objects(store, output.lowest_score))
    assert len(expected)
    assert Objects.concatenate(batch.objects for batch in batches).to_bytes() == expected.to_bytes()
    assert sum(part.classes.total() for part in output.parts(batches)) == len(expected)
    return [any(batch is band.draft.merged for batch in batches) for band in drafted]


@pytest.mark.parametrize(
    ("geometry", "best_class"),
    [("box", False), ("box", True), ("oriented", False), ("point", False), ("outline", False)],
)
def test_all_the_drafts_of_small_objects_are_used(tmp_path, geometry, best_class):
    rng = np.random.default_rng(1)
    if geometry == "outline":
        truth = scatter_outlines(rng, SIZE, 120, (10, 30), apart=False)
    else:
        truth = scatter(rng, SIZE, 400, (5, 25), turned=geometry == "oriented", apart=False)
    truth = POINT.convert(truth) if geometry == "point" else truth
    assert all(drafts_used(*finished_run(tmp_path, truth, geometry, best_class)))


def test_only_a_band_that_a_long_object_enters_is_merged_again(tmp_path):
    truth = Objects.from_bounds([(10, 330, 40, 700), (100, 20, 120, 40), (100, 900, 120, 940)])
    assert drafts_used(*finished_run(tmp_path, truth, "box")) == [True, True, False, True]
