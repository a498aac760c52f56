import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.backend.toy_models import write_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[2]
collect_ignore = [] if sys.platform == "win32" else ["test_windows.py"]


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads or fills the user's cache."""
    os.environ["RS_DETECTOR_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real imagery, which is not part of the repository."""
    folder = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("RS_DETECTOR_REQUIRE_DATA") == "1" else pytest.skip
        stop(f"no real imagery at {folder}; set RS_DETECTOR_DATA")
    return folder.resolve()


@pytest.fixture(scope="session")
def squares_model(tmp_path_factory):
    """A model of no particular resolution that finds bright rectangles exactly."""
    return write_model(tmp_path_factory.mktemp("model") / "squares.onnx")
