"""The report's map and its histograms of sizes."""

import io
import math

import numpy as np
import shapely
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from backend.analysis.counts import CountResult
from backend.analysis.imagery import Imagery
from backend.analysis.shapes import aspect, metres_per_unit
from backend.analysis.subject import Subject
from backend.geometry.types import Floats, Shapes
from backend.scoring.report.charts import MAX_CLASSES, STYLE, new_axes, to_svg

OBJECT_COLOUR, CELL_COLOUR, SEARCHED_COLOUR = "#d7191c", "#ffb000", "#1d2127"
_MAP_PX, _DPI = 1400, 150
MAX_DOTS = 20_000
_MAX_NUMBERED_ZONES = 60


def draw_map(result: CountResult, subject: Subject, zones: Shapes, imagery: Imagery) -> bytes | None:
    """A JPEG of the zones by density, the objects and the checked cells. None if there is nothing to draw."""
    if subject.extent.is_empty:
        return None
    bounds = shapely.bounds(subject.extent)
    x_unit = aspect(subject.crs, bounds[1::2].mean())
    spans = (bounds[2:] - bounds[:2]) * (x_unit, 1)
    longest = spans.max() or 1.0
    spans = np.maximum(spans, longest * np.array([0.5, 0.3])) + longest * 0.08
    middle, half = (bounds[:2] + bounds[2:]) / 2, spans / (x_unit, 1) / 2
    bounds, size = np.append(middle - half, middle + half), (spans / spans.max() * _MAP_PX).astype(int)

    figure = Figure(figsize=(size[0] / _DPI + 1.2, size[1] / _DPI), dpi=_DPI, layout="constrained")
    axes = figure.subplots()
    if imagery.is_quick_to_draw:
        axes.imshow(
            imagery.draw(bounds, (int(size[0]), int(size[1]))),
            extent=tuple(bounds[[0, 2, 1, 3]]),
            alpha=0.5 if len(zones) else 0.8,
        )
    _draw_zones(figure, axes, result, zones, shapely.box(*bounds))
    xy = subject.objects.xy[:: math.ceil(len(subject.objects) / MAX_DOTS) or 1]
    dot = np.clip(8000 / max(len(xy), 1), 0.4, 12)
    axes.scatter(xy[:, 0], xy[:, 1], s=dot, c=OBJECT_COLOUR, linewidths=0, zorder=2)
    if subject.evidence:
        cells = [cell for each in subject.evidence.rounds for cell in each.cells[each.checked]]
        _add(axes, np.array([subject.extent]), facecolors="none", edgecolors=SEARCHED_COLOUR, linestyles="--")
        _add(axes, np.array(cells, object), facecolors="none", edgecolors=CELL_COLOUR, linewidths=1.5)
    _draw_scale(axes, subject, bounds, x_unit)
    axes.set(xlim=bounds[::2], ylim=bounds[1::2], xticks=[], yticks=[], aspect=1 / x_unit)
    data = io.BytesIO()
    figure.savefig(data, format="jpeg", pil_kwargs={"quality": 85, "subsampling": 0})
    return data.getvalue()


def _add(axes: Axes, areas: Shapes, **style: object) -> PathCollection:
    paths = [
        Path.make_compound_path(*(Path(shapely.get_coordinates(ring), closed=True) for ring in rings))
        for rings in map(shapely.get_rings, map(shapely.get_parts, shapely.orient_polygons(areas)))
    ]
    collection = PathCollection(paths, **style)  # type: ignore[arg-type]
    axes.add_collection(collection, autolim=False)
    return collection


def _draw_zones(
    figure: Figure, axes: Axes, result: CountResult, zones: Shapes, frame: shapely.Polygon
) -> None:
    shown = np.flatnonzero(shapely.intersects(frame, zones))
    if not len(shown):
        return
    densities = np.array([zone.per_ha for zone in result.zones], np.float64)[shown]
    colours = colormaps["Blues"].with_extremes(bad="#bbbbbb")
    scale = Normalize(0, np.nan_to_num(densities).max() or 1)
    shading = _add(axes, zones[shown], array=densities, cmap=colours, norm=scale, alpha=0.45)
    _add(
        axes,
        zones[shown],
        facecolors="none",
        edgecolors="#33383f",
        linewidths=np.clip(20 / len(shown), 0.3, 1.5),
    )
    if np.isfinite(densities).any():
        per = "hectare" if result.searched_ha is None else "searched hectare"
        figure.colorbar(shading, shrink=0.6, aspect=30, label=f"Objects on the map per {per}")
    for n in shown if len(shown) <= _MAX_NUMBERED_ZONES else ():
        spot = (zones[n] & frame).point_on_surface()
        label = {"boxstyle": "round", "facecolor": "white", "linewidth": 0.5}
        axes.text(spot.x, spot.y, str(n + 1), ha="center", va="center", bbox=label)


def _draw_scale(axes: Axes, subject: Subject, bounds: Floats, x_unit: float) -> None:
    """A bar of a round length, measured at the middle of the map."""
    if subject.crs is None:
        return
    width, unit_m = bounds[2] - bounds[0], metres_per_unit(subject.crs, shapely.box(*bounds)) * x_unit
    if math.isfinite(unit_m):
        metres = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, width * unit_m)[1]
        text = f"{metres / 1000:g} km" if metres >= 1000 else f"{metres:g} m"
        axes.add_artist(AnchoredSizeBar(axes.transData, metres / unit_m, text, "lower left", pad=0.4, sep=4))


def size_histograms(subject: Subject) -> dict[str, bytes]:
    """An SVG for each of the commonest classes, by its name. Points have no sizes, and so have none."""
    objects = subject.objects[np.isfinite(subject.objects.values)]
    counts, charts = np.bincount(objects.classes), {}
    for number in np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_CLASSES)]:
        lengths = objects.values[objects.classes == number]
        name = objects.names[number] if objects.names else "All objects"
        with rc_context(STYLE):
            axes = new_axes(f"Median {np.median(lengths):.3g} m", "Length in metres", "Objects", (4.4, 2.6))
            axes.hist(
                lengths,
                min(30, math.isqrt(len(lengths)) + 4),
                range=(0, lengths.max() * 1.05),
                color="#0b5cad",
                zorder=2,
            )
            axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
            charts[name] = to_svg(axes)
    return charts
