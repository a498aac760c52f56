"""`rsdetector:count`."""

import pytest
from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsProcessingException,
    QgsProcessingFeatureSourceDefinition,
    QgsProject,
    QgsVectorLayer,
)

from tests.plugin.scenes import CRS, SQUARES, box, labels_of, polygons, run, saved

# 50 m by 100 m: half a hectare. The line between the first two cuts the square at (60, 30) near its edge.
ZONES = [("west", box(0, 0, 62, 200)), ("east", box(62, 0, 138, 200)), ("empty", box(0, 200, 100, 200))]


def count(tmp_path, **parameters):
    outputs = run(
        "count", **parameters, OUTPUT=str(tmp_path / "counts.gpkg"), POINTS=str(tmp_path / "points.gpkg")
    )
    return list(QgsVectorLayer(outputs["OUTPUT"]).getFeatures()), outputs


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326", "EPSG:3857", "EPSG:2264"])
def test_counts_and_densities_are_the_same_in_any_crs(crs, tmp_path):
    systems = map(QgsCoordinateReferenceSystem, (CRS, crs))
    transform = QgsCoordinateTransform(*systems, QgsProject.instance())
    zones = polygons([(name, transform.transformBoundingBox(zone)) for name, zone in ZONES], crs, "name")
    rows, outputs = count(tmp_path, INPUT=labels_of(SQUARES), ZONES=zones)

    assert [(row["name"], row["n_all"], row["n_red"], row["n_blue"]) for row in rows] == [
        ("west", 2, 1, 1),
        ("east", 4, 3, 1),
        ("empty", 0, 0, 0),
    ]
    assert rows[2]["area_ha"] == pytest.approx(0.5, rel=0.07 if crs == "EPSG:2264" else 0.002)
    assert rows[1]["per_ha_red"] == pytest.approx(3 / rows[1]["area_ha"])
    assert outputs["TOTAL"] == len(SQUARES)
    points = [
        (row.geometry().asPoint(), row["class"]) for row in QgsVectorLayer(outputs["POINTS"]).getFeatures()
    ]
    assert points == [(box(column, row).center(), name) for column, row, _, name in SQUARES]


def test_awkward_class_names_and_a_selection(tmp_path):
    names = ["all", "it's", "it s", "Oak", "oak", "树", "unselected"]
    objects = polygons((name, box(10, 10)) for name in names)
    objects.selectByExpression("class != 'unselected'")
    zones = saved(polygons(ZONES[:1], field="area_ha"), tmp_path / "zones.gpkg")
    (row,), _ = count(tmp_path, INPUT=QgsProcessingFeatureSourceDefinition(objects.id(), True), ZONES=zones)

    assert [row[name] for name in row.fields().names() if name.startswith("n_")] == [6, 1, 1, 1, 1, 1, 1]
    assert row["area_ha"] == "west"


def test_a_field_of_ids_is_refused(tmp_path):
    objects = polygons((str(number), box(10, 10)) for number in range(300))
    with pytest.raises(QgsProcessingException, match="more than 200 values"):
        count(tmp_path, INPUT=objects, ZONES=polygons(ZONES))
