"""Rasters, their scale, bands, tile grids and vector files."""
