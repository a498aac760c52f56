import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real imagery, which is not part of the repository."""
    folder = Path(os.environ.get("RS_DETECTOR_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        stop = pytest.fail if os.environ.get("RS_DETECTOR_REQUIRE_DATA") == "1" else pytest.skip
        stop(f"no real imagery at {folder}; set RS_DETECTOR_DATA")
    return folder.resolve()
