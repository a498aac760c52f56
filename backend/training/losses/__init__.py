"""Assigning labels to a head's cells, and the losses that follow."""
