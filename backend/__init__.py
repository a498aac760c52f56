"""Training and detection for RS Detector. Runs in its own Python environment, never inside QGIS."""
