"""Writing layers of features so that only a finished file ever stands at the destination.

Features stream into a scratch GeoPackage. That is converted to the wanted format, counted, and only then
moved into place.
"""

import shutil
import sqlite3
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from pyproj import CRS

from backend.errors import RSDetectorError
from backend.files import check_writable, publish, write_failure
from backend.results.features import Features, Schema
from backend.results.geopackage import replace_layers, table_kinds
from backend.results.spreadsheet import write_csv

DETECTIONS = "detections"
CANDIDATES = "candidates"

_BATCH = 10_000
# QGIS 3.22 warns about GeoPackage versions after 1.3.
_GEOPACKAGE: dict[str, Any] = {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}}
# Nine decimals of a degree are 0.1 mm; the usual seven would move a corner by a drone image's whole pixel.
_GEOJSON: dict[str, Any] = {
    "driver": "GeoJSON",
    "layer_options": {"RFC7946": "YES", "COORDINATE_PRECISION": "9"},
}
_FORMATS: dict[str, dict[str, Any]] = {
    ".gpkg": _GEOPACKAGE,
    ".geojson": _GEOJSON,
    ".json": _GEOJSON,
    ".fgb": {"driver": "FlatGeobuf"},
    ".shp": {"driver": "ESRI Shapefile", "layer_options": {"ENCODING": "UTF-8", "2GB_LIMIT": "YES"}},
    ".csv": {},
}
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")


class VectorFile:
    """A destination. Making one checks it, and changes nothing on disk."""

    def __init__(self, path: Path, layers: Sequence[str], crs: CRS | None, overwrite: bool) -> None:
        self.path = path if path.suffix or path.is_dir() else path.with_suffix(".gpkg")
        self.layers = layers
        self._suffix = self.path.suffix.lower()
        self._overwrite = overwrite
        check_writable(self.path)
        if self._suffix not in _FORMATS:
            raise RSDetectorError(
                f"Cannot write {self.path}: {self._suffix} is not a supported format. "
                f"Use {', '.join(_FORMATS)}."
            )
        if len(layers) > 1 and self._suffix != ".gpkg":
            raise RSDetectorError(
                f"{self.path} holds one layer only, so no candidates. Write to a .gpkg file."
            )
        if _FORMATS[self._suffix] is _GEOJSON and (crs is None or crs.geodetic_crs is None):
            raise RSDetectorError(
                f"Cannot write {self.path}: GeoJSON is in longitude and latitude, and the raster has no "
                "place on "
                "the globe. Write to a .gpkg file, or name the raster's CRS with --crs."
            )
        self._check_nothing_is_lost()

    def _is_existing_geopackage(self) -> bool:
        return self._suffix == ".gpkg" and self.path.exists() and self.path.stat().st_size > 0

    def _shapefile_parts(self) -> list[Path]:
        names = (
            self.path.with_suffix(case) for suffix in _SHAPEFILE_PARTS for case in (suffix, suffix.upper())
        )
        return [path for path in names if path.exists()]

    def _check_nothing_is_lost(self) -> None:
        remedy = "Add --overwrite to replace it, or choose another --out."
        if self._is_existing_geopackage():
            kinds = table_kinds(self.path)
            for layer in self.layers:
                if kinds.get(layer, "features") != "features":
                    raise RSDetectorError(
                        f"{self.path} has a table {layer} that is not a vector layer. Choose another --out."
                    )
                if layer in kinds and not self._overwrite:
                    raise RSDetectorError(f"{self.path} already has the layer {layer}. {remedy}")
        elif self._suffix != ".gpkg" and not self._overwrite:
            for path in self._shapefile_parts() if self._suffix == ".shp" else [self.path]:
                if path.exists():
                    raise RSDetectorError(f"{path} already exists. {remedy}")

    def write(self, batches: Iterable[Mapping[str, Features]], schema: Schema, scratch: Path) -> None:
        """Each batch holds features for every layer, and there is at least one batch.

        `scratch` is a folder of our own, on the destination's volume.
        """
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "finished").mkdir(parents=True)
            staged, finished = scratch / "staged.gpkg", scratch / "finished" / f"{DETECTIONS}{self._suffix}"
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "'crs' was not provided")
                counts = self._stage(batches, schema, staged)
                for layer in self.layers:
                    self._convert(staged, layer, finished, schema, counts[layer])
            self._check_nothing_is_lost()
            self._publish(finished)
        except (OSError, sqlite3.Error, DataSourceError, DataLayerError) as error:
            raise write_failure(self.path, error) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _stage(
        self, batches: Iterable[Mapping[str, Features]], schema: Schema, staged: Path
    ) -> dict[str, int]:
        counts: dict[str, int] = {}
        held: dict[str, list[Features]] = {layer: [] for layer in self.layers}

        def flush(layer: str) -> None:
            features = Features.concatenate(held[layer])
            held[layer].clear()
            pyogrio.raw.write(
                staged,
                shapely.to_wkb(features.shapes),
                list(features.fields.values()),
                list(features.fields),
                layer=layer,
                geometry_type=schema.geometry_type,
                crs=schema.crs.to_wkt() if schema.crs else None,
                append=layer in counts,
                layer_options={"SPATIAL_INDEX": "NO"},
                **_GEOPACKAGE,
            )
            counts[layer] = counts.get(layer, 0) + len(features)

        for batch in batches:
            for layer, features in batch.items():
                held[layer].append(features)
                if sum(map(len, held[layer])) >= _BATCH or len(held[layer]) >= 1000:
                    flush(layer)
        for layer in self.layers:
            if held[layer]:
                flush(layer)
        return counts

    def _convert(self, staged: Path, layer: str, finished: Path, schema: Schema, count: int) -> None:
        if self._suffix == ".csv":
            write_csv(staged, layer, finished, schema.crs)
            return
        with pyogrio.raw.open_arrow(staged, layer=layer, batch_size=_BATCH, use_pyarrow=False) as (
            meta,
            stream,
        ):
            pyogrio.raw.write_arrow(
                stream,
                finished,
                layer=layer,
                geometry_name=meta["geometry_name"],
                geometry_type=schema.geometry_type,
                crs=schema.crs.to_wkt() if schema.crs else None,
                **_FORMATS[self._suffix],
            )
        # Some of GDAL's writers do not report a disk that fills up while the file is being closed.
        if count:
            last = pyogrio.raw.read(finished, layer=layer, skip_features=count - 1)[2]
            if len(last) != 1 or last[0] is None:
                raise OSError("the file came out incomplete")

    def _publish(self, finished: Path) -> None:
        if self._is_existing_geopackage():
            replace_layers(self.path, finished, self.layers)
            return
        if self._suffix == ".gpkg":
            # SQLite would replay the leftovers of a deleted file into the new one.
            for leftover in ("-wal", "-shm", "-journal"):
                self.path.with_name(self.path.name + leftover).unlink(missing_ok=True)
        elif self._suffix == ".shp":
            self._publish_shapefile(finished)
            return
        publish(finished, self.path)

    def _publish_shapefile(self, finished: Path) -> None:
        """The old .shp goes first and the new one comes last, so a mixed set of files never opens."""
        new = sorted(finished.parent.iterdir(), key=lambda part: part == finished)
        moves = [(old, finished.parent / f"old{old.suffix}") for old in self._shapefile_parts()]
        moves += [
            (part, self.path if part == finished else self.path.with_suffix(part.suffix)) for part in new
        ]
        made = []
        try:
            for source, target in moves:
                if source.exists():  # where letter case is ignored, each old part is listed twice
                    publish(source, target)
                    made.append((source, target))
        except BaseException:
            for source, target in reversed(made):
                target.replace(source)
            raise
