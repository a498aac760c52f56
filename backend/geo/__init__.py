"""Rasters, ground resolution, bands, tile grids and vector files."""
