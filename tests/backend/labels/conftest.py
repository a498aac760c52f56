import pytest

from tests.backend.labels.label_files import write_image


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "plot.tif")
