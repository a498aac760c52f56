"""Outlines from boxes and clicks, with SAM 2.1 tiny. See docs/outlining.md."""
