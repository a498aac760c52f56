"""The two detector families, built from torch and timm alone. docs/detectors.md describes them."""
