"""Detections as features, in each vector format and as a picture."""
