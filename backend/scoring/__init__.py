"""Matching detections to labels, the figures that follow, and the HTML report."""
