"""Objects and their geometries: overlap, matching, non-maximum suppression (NMS) and seam merging."""
