"""Writing layers of features so that only a finished file ever stands at the destination.

Features stream into a scratch GeoPackage. That is converted to the wanted format if need be, counted, and
only then moved into place.
"""

import os
import shutil
import sqlite3
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from backend.errors import RSDetectorError
from backend.files import check_writable, move_all, publish, write_failure
from backend.geo.vectors import pyogrio_path
from backend.geometry.kinds import GEOMETRIES
from backend.results.features import Features
from backend.results.geopackage import CREATION
from backend.results.parts import LayerWriter, Part, append_parts
from backend.results.record import CANDIDATES, DETECTIONS
from backend.results.runs import Run, Stored, check_run, finish_new, store_run
from backend.results.spreadsheet import write_csv

_BATCH = 10_000
_PROBE_BYTES = 2**13
# Nine decimals of a degree are 0.1 mm; the usual seven would move a corner by a drone image's whole pixel.
_GEOJSON: dict[str, Any] = {
    "driver": "GeoJSON",
    "layer_options": {"RFC7946": "YES", "COORDINATE_PRECISION": "9"},
}
_FORMATS: dict[str, dict[str, Any]] = {
    ".gpkg": CREATION,
    ".geojson": _GEOJSON,
    ".json": _GEOJSON,
    ".fgb": {"driver": "FlatGeobuf"},
    ".shp": {"driver": "ESRI Shapefile", "layer_options": {"ENCODING": "UTF-8", "2GB_LIMIT": "YES"}},
    ".csv": {},
}
_SHAPEFILE_PARTS = (".shp", ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx", ".qpj")


def output_path(out: Path) -> Path:
    """A name with no extension means a GeoPackage."""
    return out if out.suffix or os.path.isdir(out) else out.with_suffix(".gpkg")  # noqa: PTH112


def is_geopackage(path: Path) -> bool:
    """Only this format holds a whole result. The others hold `detections` alone."""
    return path.suffix.lower() == ".gpkg"


class VectorFile:
    """A destination. Making one checks it, and changes nothing on disk."""

    def __init__(self, path: Path, run: Run) -> None:
        self.path, self._run, crs = path, run, run.crs
        self._suffix = path.suffix.lower()
        self.writer = LayerWriter(GEOMETRIES[run.record.geometry].vector_type, crs, is_geopackage(path))
        check_writable(self.path)
        if self._suffix not in _FORMATS:
            raise RSDetectorError(
                f"Cannot write {self.path}: {self._suffix} is not a supported format. "
                f"Use {', '.join(_FORMATS)}."
            )
        if CANDIDATES in run.layers and not is_geopackage(path):
            raise RSDetectorError(
                f"{self.path} holds one layer only, so no candidates. Write to a .gpkg file."
            )
        if _FORMATS[self._suffix] is _GEOJSON and (crs is None or crs.geodetic_crs is None):
            raise RSDetectorError(
                f"Cannot write {self.path}: GeoJSON is in longitude and latitude, and the raster has no "
                "place on the globe. Write to a .gpkg file, or name the raster's CRS with --crs."
            )
        if self._is_existing_geopackage():
            check_run(path, run)
        self._check_no_file_is_lost()

    def _is_existing_geopackage(self) -> bool:
        return self._suffix == ".gpkg" and self.path.exists() and self.path.stat().st_size > 0

    def _shapefile_parts(self) -> list[Path]:
        names = (
            self.path.with_suffix(case) for suffix in _SHAPEFILE_PARTS for case in (suffix, suffix.upper())
        )
        return [path for path in names if path.exists()]

    def _check_no_file_is_lost(self) -> None:
        if not is_geopackage(self.path) and not self._run.overwrite:
            for path in self._shapefile_parts() if self._suffix == ".shp" else [self.path]:
                if path.exists():
                    raise RSDetectorError(
                        f"{path} already exists. Add --overwrite to replace it, or choose another --out."
                    )

    def write(
        self, layers: Mapping[str, Features], scratch: Path, parts: Iterable[Part] = ()
    ) -> Stored | None:
        """Write each of the run's layers. Those that are given empty are filled from the `parts`.

        `scratch` is a folder of our own, on the destination's volume. For a GeoPackage that was there
        before, this returns the state of the result with its review applied.
        """
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "finished").mkdir(parents=True)
            finished = scratch / "finished" / f"{DETECTIONS}{self._suffix}"
            staged = finished if is_geopackage(self.path) else scratch / "staged.gpkg"
            for layer in self._run.layers:
                self.writer.write(staged, layer, layers[layer])
            appended = append_parts(staged, parts)
            for layer in self._run.layers:
                if self._suffix == ".csv":
                    write_csv(staged, layer, finished, self._run.crs)
                    continue
                if staged != finished:
                    self._convert(staged, layer, finished)
                _check_complete(finished, layer, len(layers[layer]) + appended[layer])
            return self._publish(finished)
        except (OSError, DataSourceError, DataLayerError, sqlite3.OperationalError) as error:
            try:
                _check_room(scratch)
            except OSError as cause:  # The system knows the cause, which GDAL's message leaves out.
                raise write_failure(self.path, cause) from error
            raise write_failure(self.path, error) from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _convert(self, staged: Path, layer: str, finished: Path) -> None:
        reading = pyogrio.raw.open_arrow(
            pyogrio_path(staged), layer=layer, batch_size=_BATCH, use_pyarrow=False
        )
        with reading as (meta, stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write_arrow(
                stream,
                pyogrio_path(finished),
                layer=layer,
                geometry_name=meta["geometry_name"],
                geometry_type=self.writer.type_of(layer),
                crs=self._run.crs.to_wkt() if self._run.crs else None,
                **_FORMATS[self._suffix],
            )

    def _publish(self, finished: Path) -> Stored | None:
        if self._is_existing_geopackage():
            return store_run(self.path, finished, self._run)
        self._check_no_file_is_lost()
        if is_geopackage(self.path):
            finish_new(finished, self.path, self._run)
            # SQLite would replay the leftovers of a deleted file into the new one.
            for leftover in ("-wal", "-shm", "-journal"):
                with suppress(OSError):
                    self.path.with_name(self.path.name + leftover).unlink()
        if self._suffix == ".shp":
            self._publish_shapefile(finished)
        else:
            publish(finished, self.path)
        return None

    def _publish_shapefile(self, finished: Path) -> None:
        """The old .shp goes first and the new one comes last, so a mixed set of files never opens."""
        new = sorted(finished.parent.iterdir(), key=lambda part: part == finished)
        # Where letter case is ignored, each old part is listed twice.
        old = {part.resolve(): part for part in self._shapefile_parts()}.values()
        moves = [(part, finished.parent / f"old{n}") for n, part in enumerate(old)]
        move_all(
            moves
            + [(part, self.path if part == finished else self.path.with_suffix(part.suffix)) for part in new]
        )


def _check_room(folder: Path) -> None:
    """Raise `OSError` unless each file in a scratch folder can still grow."""
    for path in filter(Path.is_file, list(folder.rglob("*"))):
        size = path.stat().st_size
        with path.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
        os.truncate(path, size)


def _check_complete(finished: Path, layer: str, count: int) -> None:
    """Some of GDAL's writers do not report a disk that fills up while the file is being closed."""
    _check_room(finished.parent)
    if not count:
        return
    last = []
    with suppress(ValueError):  # There are fewer features than that.
        last = pyogrio.raw.read(pyogrio_path(finished), layer=layer, skip_features=count - 1)[2]
    if len(last) != 1 or last[0] is None:
        raise OSError("the file came out incomplete")
