"""Overlap, suppression and seam merging, on numpy and shapely alone."""
