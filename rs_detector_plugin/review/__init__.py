"""Reviewing detections and labelling, apart from any widget."""
