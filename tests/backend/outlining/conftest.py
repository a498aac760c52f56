import pytest

from backend.interactive import outlining, outlining_session
from backend.outlining import job, weights
from backend.reporting import SILENT
from tests.backend.outlining.stand_in import BrightSam


@pytest.fixture(autouse=True)
def no_earlier_download(tmp_path_factory, monkeypatch):
    """The account's own copy of the model is out of sight."""
    home = tmp_path_factory.mktemp("home")
    for name in ("XDG_DATA_HOME", "APPDATA"):
        monkeypatch.setenv(name, str(home))
    monkeypatch.setattr("backend.modelfile.locations._application_data", lambda: home)
    monkeypatch.delenv("RS_DETECTOR_MODELS", raising=False)
    yield home
    outlining.close(SILENT)


@pytest.fixture
def sam(monkeypatch):
    stand_in = BrightSam()
    monkeypatch.setattr(weights, "find", lambda folder: weights.own_file())
    for module in (job, outlining_session):
        monkeypatch.setattr(module, "Sam", lambda _: stand_in)
    return stand_in
