"""Engines and the streaming detection pipeline."""
