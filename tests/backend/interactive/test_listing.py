"""What the panels ask about a folder of images."""

from backend.interactive import folders, listing, result
from backend.reporting import SILENT
from tests.backend.detections import Recorder
from tests.backend.rasters import backdrop, write_raster


def test_a_folder_is_opened_once_until_a_file_in_it_changes(tmp_path, monkeypatch):
    folder, opened, open_rasters = tmp_path / "survey", [], listing.open_rasters
    monkeypatch.setattr(listing, "open_rasters", lambda *args: opened.append(1) or open_rasters(*args))
    for name in ("east", "masks"):
        (folder / name).mkdir(parents=True)
    write_raster(folder / "a.tif", backdrop(8, 8))
    images = [result.Image(name="survey", source=str(folder))]

    assert result.for_images(SILENT, images, [], tmp_path / "new.gpkg") == str(tmp_path / "new.gpkg")
    assert not opened, "there is no earlier result to compare it with"
    for reporter in (Recorder(), Recorder()):
        assert len(folders.describe(reporter, folder)["sources"]) == 1
        assert "masks" in reporter.warnings[0]
    assert len(result.imagery_of(images, tmp_path / "new.gpkg")) == len(opened) == 1

    write_raster(folder / "east" / "b.tif", backdrop(8, 8))
    assert len(folders.describe(SILENT, folder)["sources"]) == 2
