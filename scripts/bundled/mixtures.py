"""What each stage of the bundled models trains on. All of them validate on people's labels alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import shapely

from backend.geo.surface import open_surface
from backend.geo.view import View
from backend.inference.detector import open_detector
from backend.inference.thorough import ThoroughDetector
from backend.labels.scene import LabelSet, Scene, centres_of
from backend.labels.split import split_scenes
from backend.modelfile.load import load_model
from scripts.bundled.open_data import DATA, PARTLY_LABELLED, WORK, banepa, crown_labels, treeless, urban_trees
from scripts.bundled.pasting import Nursery, cut_outs, paste_crowns, with_lawns
from scripts.bundled.pictures import Picture
from scripts.bundled.sea import generate_sea
from scripts.bundled.teaching import with_missing_crowns, with_sized_points

HELD_OUT_CITY = "santa_monica"
_REPEATS = {"OSBS": 16, "SOAP": 6, "YELL": 4, "SJER": 5, "HARV": 3, "TEAK": 4}
"""People's labels are shown more often than the others, and sites with few plots most often."""
_PASTED_ON = {"town": 56, "farmland": 14, "OSBS": 14, "SJER": 8, "TEAK": 6, "YELL": 4}
"""How many pictures of each ground."""
_SEAS = 70
_SIDE_PX = 640
_TOWN_ZOOM = 2.5
"""Shows NAIP's trees at the size of most other crowns. Their true scale would be mostly blur."""
_TAUGHT_TOWN_SPACING, _EMPTY_TOWN_SPACING = 3, 20
_GREEN = {"woodland": 2, "town": 7}
"""Less green than this is no foliage. A model that sees none of a site's bare ground takes it for trees."""


def _site(plot: Scene) -> str:
    return next(site for site in _REPEATS if site in plot.name)


def _is_partly_labelled(plot: Scene) -> bool:
    return plot.name.startswith(PARTLY_LABELLED)


def _picture(plot: Scene) -> Picture:
    picture = Picture.of(plot)
    if not _is_partly_labelled(plot):
        return picture
    bare = replace(picture, boxes=np.empty((0, 4)), known=picture.without_foliage(_GREEN["woodland"]))
    return bare.with_crowns(picture.boxes)


@cache
def _town() -> Picture:
    """The part of Banepa that models may train on. Its trees have no labels, so what is green is unknown."""
    picture = Picture.of(banepa()[0])
    top = replace(picture, pixels=picture.pixels[: int(picture.known.bounds[3])])
    return replace(top, known=top.without_foliage(_GREEN["town"]))


def _pasted(plots: Sequence[Scene], rng: np.random.Generator) -> Iterator[Picture]:
    # Yellowstone's second crop is left out, since a part of it is for validation.
    sites = {site: [_picture(p) for p in plots if _site(p) == site and p.area is None] for site in _REPEATS}
    sites["OSBS"] = [p for p in sites["OSBS"] if p.known.covers(p.frame)]
    canopy = [Picture.treeless(p.pixels) for p in sites["HARV"]]
    grass = [p for p in sites["SJER"] if len(p.boxes) <= 2]
    grass = [w for w in (p.window(120, rng) for p in grass * 8) if not len(w.boxes)]
    anywhere = Nursery(cut_outs([p for site in sites.values() for p in site]), canopy, 0.7)
    fields = View(open_surface(DATA / "scenes" / "turbines.tif"), (1, 2, 3))
    grounds = {
        "town": [_town()],
        "farmland": [Picture.treeless(fields.read(0, 0, fields.width, fields.height).pixels)],
    }
    for kind, count in _PASTED_ON.items():
        nursery = anywhere if kind in grounds else replace(anywhere, cut=cut_outs(sites[kind]), drawn_share=0)
        choices = (grounds | sites)[kind]
        for n in range(count):
            ground = choices[n % len(choices)].window(_SIDE_PX, rng)
            if kind == "town":
                ground = with_lawns(ground, grass, rng)
            tries = int(ground.frame.area / rng.uniform(*((3000, 9000) if kind in grounds else (500, 1500))))
            yield paste_crowns(ground, nursery, tries, rng)


@cache
def _generated() -> tuple[list[Scene], list[Scene]]:
    """The scenes with pasted crowns, and the seas."""
    rng = np.random.default_rng(0)
    pasted = [picture.scene(f"pasted-{n}") for n, picture in enumerate(_pasted(crown_labels().scenes, rng))]
    return pasted, [generate_sea(_town(), rng).scene(f"sea-{n}") for n in range(_SEAS)]


def urban_tree_mixture(left_out: str | None = None) -> LabelSet:
    """The trainer's own split of `train`, which leaves `val` untouched for the reported figures."""
    split = split_scenes(urban_trees("train"))
    training, held = (
        tuple(scene for scene in scenes if not (left_out and left_out in scene.name))
        for scenes in (split.train, split.validation)
    )
    pasted, seas = _generated()
    conifers = [plot for plot in crown_labels().scenes if _site(plot) in ("YELL", "SOAP")]
    points = [replace(s, shapes=shapely.points(centres_of(s.shapes))) for s in (*pasted, *conifers * 2)]
    return LabelSet((*training, *points, *seas * 4), ("tree",), "point", held)


def crown_mixture(teacher: str | None = None) -> LabelSet:
    """The NEON crowns, the pasted ones and empty areas and, if a stage is named, its labels too."""
    labelset, towns = crown_labels(), urban_trees("train")
    plots = {plot: _picture(plot) for plot in labelset.scenes if _is_partly_labelled(plot)}
    others = [treeless(town) for town in towns[::_EMPTY_TOWN_SPACING]]
    if teacher:
        plain = open_detector(load_model(WORK / f"{teacher}.onnx"))
        thorough = ThoroughDetector(plain)
        plots = {plot: with_missing_crowns(picture, thorough) for plot, picture in plots.items()}
        sized = (with_sized_points(Picture.of(t, _TOWN_ZOOM), plain) for t in towns[::_TAUGHT_TOWN_SPACING])
        others = [picture.scene(f"town-{n}") for n, picture in enumerate(sized)]
        others.append(with_missing_crowns(_town(), thorough).scene("banepa"))
    real = [
        scene
        for plot in labelset.scenes
        for scene in [plots[plot].scene(plot.name) if plot in plots else plot] * _REPEATS[_site(plot)]
    ]
    pasted, seas = _generated()
    return replace(labelset, scenes=(*real, *pasted, *seas * 2, *others))
