"""Measurements of speed, memory and accuracy. Run each as `python -m benchmarks.NAME`."""

import backend  # noqa: F401 (it turns telemetry off, which must come before any import of onnxruntime)
