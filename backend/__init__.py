"""Training and detection for RS Detector. Runs in its own Python environment, never inside QGIS."""

import os

from backend.cancelling import exit_on_signals_if_command

exit_on_signals_if_command()

# These libraries decide on telemetry at import. Every way in, a Dask worker's too, passes here first.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
